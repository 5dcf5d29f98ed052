//! Writes one `SELECT`, as layers of subqueries.
//!
//! The innermost turns the table's columns into numbers, `x0`, `x1` and so on. The next adds up the
//! terms into scores, `s0`, `s1` and so on, and the rest turn those into the output. Users' names
//! appear only in the innermost and the outermost, so they cannot clash with ours.

mod dialect;
mod terms;

use std::collections::HashSet;

use stumpwise_model::text::quoted;
use stumpwise_model::{Label, Model, Result};

use crate::join;
use crate::lowering::{Feature, Lowered, Output, refusal};
pub use dialect::Dialect;
use dialect::identifier;

const FORMAT: &str = "SQL";
/// PostgreSQL fails where `exp` underflows, which is a little below this.
const LEAST_EXPONENT: &str = "-690";
/// It fails where a product does too, so the odds that multiply a cost are at least this.
const LEAST_ODDS: &str = "1e-150";

/// A query that gives, for each row of `table`, its `ids`, the prediction and any probabilities.
///
/// A dot in `table` separates a schema from the table's own name.
pub fn to_sql(model: &Model, table: &str, dialect: Dialect, ids: &[String]) -> Result<String> {
    let lowered = Lowered::new(model, FORMAT)?;
    let mut query = Query::new(dialect, table, ids, &lowered.features)?;
    let output = match &lowered.output {
        Output::Value => vec![format!("{} AS prediction", score(dialect, &lowered, 0))],
        Output::Exponential => {
            vec![format!("{} AS prediction", exp(dialect, score(dialect, &lowered, 0)))]
        }
        Output::Median { votes, half } => {
            vec![format!("{} AS prediction", median(dialect, &lowered, votes, *half))]
        }
        Output::Classes { labels, factor } => classes(&mut query, &lowered, labels, *factor)?,
    };
    let named = |(at, id): (usize, &String)| Ok(format!("id{at} AS {}", identifier(id)?));
    let ids = ids.iter().enumerate().map(named).collect::<Result<Vec<_>>>()?;
    Ok(select(ids.into_iter().chain(output), &query.source) + "\n")
}

fn select(columns: impl Iterator<Item = String>, source: &str) -> String {
    format!("SELECT\n  {}\nFROM {source}", join(columns, ",\n  "))
}

/// The layers so far.
struct Query {
    dialect: Dialect,
    /// The last of them, as it stands after `FROM`.
    source: String,
    /// How many id columns each passes on.
    ids: usize,
}

impl Query {
    fn new(dialect: Dialect, table: &str, ids: &[String], features: &[Feature]) -> Result<Self> {
        check_case(dialect, features)?;
        let table = table.split('.').map(identifier).collect::<Result<Vec<_>>>()?.join(".");
        // SQLite takes an unknown name in quotes for a string, unless its table is named too.
        let column = |name: &str| Ok(format!("source.{}", identifier(name)?)) as Result<String>;
        let mut columns = Vec::new();
        for (at, id) in ids.iter().enumerate() {
            columns.push(format!("{} AS id{at}", column(id)?));
        }
        for (at, feature) in features.iter().enumerate().filter(|(_, feature)| feature.is_used) {
            columns
                .push(format!("{} AS x{at}", dialect.feature(feature, &column(&feature.name)?)?));
        }
        if columns.is_empty() {
            columns.push("0 AS unused".into());
        }
        // The ids are among the columns of this first layer already.
        let mut query = Self { dialect, source: format!("{table} AS source"), ids: 0 };
        query.add_layer("features", columns);
        Ok(Self { ids: ids.len(), ..query })
    }

    fn add_layer(&mut self, name: &str, columns: impl IntoIterator<Item = String>) {
        let ids = (0..self.ids).map(|at| format!("id{at}"));
        let layer = select(ids.chain(columns), &self.source);
        self.source = format!("({layer}{}) AS {name}", self.dialect.fence());
    }
}

/// Refuses two features that the database would take for one column.
fn check_case(dialect: Dialect, features: &[Feature]) -> Result<()> {
    let mut seen = HashSet::new();
    match features.iter().find(|feature| !seen.insert(feature.name.to_ascii_lowercase())) {
        Some(Feature { name, .. }) if dialect != Dialect::PostgreSql => Err(refusal(
            FORMAT,
            format_args!(
                "the feature {} differs from another only by letter case, which this database \
                 ignores; rename it before training",
                quoted(name)
            ),
        )),
        _ => Ok(()),
    }
}

fn exp(dialect: Dialect, exponent: String) -> String {
    format!("exp({})", dialect.greatest(vec![exponent, LEAST_EXPONENT.into()]))
}

fn score(dialect: Dialect, lowered: &Lowered, score: usize) -> String {
    let terms = lowered.terms_of_score(score).map(|term| terms::expression(dialect, &term));
    let base = dialect.double(lowered.base[score]);
    dialect.uncompiled(dialect.sum(std::iter::once(base).chain(terms).collect()))
}

/// A subquery that makes a row of each tree, and finds their weighted median.
fn median(dialect: Dialect, lowered: &Lowered, votes: &[f64], half: f64) -> String {
    let arm = |(tree, term)| format!("\n    WHEN {tree} THEN {}", terms::expression(dialect, term));
    let arms: Vec<String> = lowered.terms.iter().enumerate().map(arm).collect();
    // A `CASE` tries its arms in turn, so a row finds its group of trees first.
    let size = arms.len().isqrt();
    let groups = arms.chunks(size).zip(1..).map(|(arms, group)| {
        format!("\n    WHEN column1 < {} THEN CASE column1{} END", group * size, arms.concat())
    });
    let rows =
        votes.iter().enumerate().map(|(tree, &vote)| format!("({tree}, {})", dialect.double(vote)));
    // SQLite has no way to name the columns of `VALUES`, and always calls them this.
    let names = if dialect == Dialect::Sqlite { "" } else { " (column1, column2)" };
    format!(
        "(SELECT min(value) FROM (\n    \
         SELECT value, sum(vote) OVER (ORDER BY value) AS votes FROM (\n    \
         SELECT column2 AS vote, {} AS value\n    \
         FROM (VALUES {}) AS trees{names}) AS leaves) AS sorted\n    \
         WHERE votes >= {})",
        dialect.uncompiled(format!("CASE{} END", join(groups, ""))),
        join(rows, ", "),
        dialect.double(half),
    )
}

/// Adds the layers of a softmax, and gives the columns of the output.
fn classes(
    query: &mut Query,
    lowered: &Lowered,
    labels: &[Label],
    factor: f64,
) -> Result<Vec<String>> {
    let dialect = query.dialect;
    let kind = |label: &Label| (matches!(label, Label::Text(_)), matches!(label, Label::Bool(_)));
    if labels.iter().any(|label| kind(label) != kind(&labels[0])) {
        return Err(refusal(FORMAT, "the labels are of mixed types"));
    }
    let present: Vec<usize> =
        (0..labels.len()).filter(|&at| lowered.base[at].is_finite()).collect();
    let scores = || present.iter().map(|class| format!("s{class}"));
    let odds =
        |class: usize| exp(dialect, format!("{} * (s{class} - top)", dialect.double(factor)));
    let named = |&class: &usize| format!("{} AS s{class}", score(dialect, lowered, class));
    query.add_layer("scores", present.iter().map(named));
    let top = format!("{} AS top", dialect.greatest(scores().collect()));
    query.add_layer("highest", scores().chain([top]));
    let total = format!("{} AS total", dialect.sum(present.iter().copied().map(odds).collect()));
    query.add_layer("totals", scores().chain(["top".into(), total]));

    // The class that is predicted has the highest of the columns with this prefix.
    let (mut prefix, mut highest) = ("s", "top".to_owned());
    if let Some(costs) = &lowered.costs {
        // The odds against the likeliest class rank the costs as the probabilities would.
        let gain = |&predicted: &usize| {
            let term = |&truth: &usize| {
                let odds = dialect.greatest(vec![odds(truth), LEAST_ODDS.into()]);
                format!("{} * {odds}", dialect.double(-costs.0[truth][predicted]))
            };
            format!("{} AS g{predicted}", dialect.sum(present.iter().map(term).collect()))
        };
        let kept = scores().chain(["top".into(), "total".into()]);
        query.add_layer("gains", kept.chain(present.iter().map(gain)));
        prefix = "g";
        highest = dialect.greatest(present.iter().map(|class| format!("g{class}")).collect());
    }
    let arm = |&class: &usize| {
        Ok(format!("WHEN {prefix}{class} THEN {}", dialect.label(&labels[class])?))
    };
    let arms = present.iter().map(arm).collect::<Result<Vec<_>>>()?;
    let mut columns = vec![format!("CASE {highest} {} END AS prediction", arms.join(" "))];
    for (class, label) in labels.iter().enumerate() {
        let is_present = lowered.base[class].is_finite();
        let probability = if is_present { odds(class) + " / total" } else { dialect.double(0.0) };
        let name = match label {
            Label::Float(value) => format!("{value:?}"),
            other => other.to_string(),
        };
        columns.push(format!("{probability} AS {}", identifier(&name)?));
    }
    Ok(columns)
}
