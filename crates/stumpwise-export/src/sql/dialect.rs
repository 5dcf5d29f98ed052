//! What differs from one database to the next: literals, casts and a few functions.

use std::str::FromStr;

use stumpwise_model::text::quoted;
use stumpwise_model::{Error, Label, Result};

use super::FORMAT;
use crate::join;
use crate::lowering::{Feature, Input, refusal};

/// The most operands of one sum or function. Databases limit both.
const GROUP: usize = 100;

/// The database that a query is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// DuckDB.
    #[default]
    DuckDb,
    /// SQLite 3.35 or later, with its mathematical functions.
    Sqlite,
    /// PostgreSQL.
    PostgreSql,
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "duckdb" => Ok(Self::DuckDb),
            "sqlite" => Ok(Self::Sqlite),
            "postgresql" => Ok(Self::PostgreSql),
            _ => Err(Error::Parameter {
                name: "dialect",
                expected: "duckdb, sqlite or postgresql".into(),
                value: quoted(name),
            }),
        }
    }
}

/// Combines any number of operands, at most [`GROUP`] at a time.
fn grouped(mut operands: Vec<String>, combine: &dyn Fn(&[String]) -> String) -> String {
    let some = |group: &[String]| if let [only] = group { only.clone() } else { combine(group) };
    while operands.len() > 1 {
        operands = operands.chunks(GROUP).map(some).collect();
    }
    operands.concat()
}

fn without_nul(text: &str) -> Result<&str> {
    match text.contains('\0') {
        true => {
            Err(refusal(FORMAT, format_args!("{} has a NUL, which ends a query", quoted(text))))
        }
        false => Ok(text),
    }
}

/// The name of a table or a column.
pub(super) fn identifier(name: &str) -> Result<String> {
    if name.is_empty() {
        return Err(refusal(FORMAT, "a table, a column or a class has an empty name"));
    }
    Ok(format!("\"{}\"", without_nul(name)?.replace('"', "\"\"")))
}

impl Dialect {
    /// The names that it is parsed from.
    pub const NAMES: [&str; 3] = ["duckdb", "sqlite", "postgresql"];

    fn text(self, text: &str) -> Result<String> {
        let text = without_nul(text)?.replace('\'', "''");
        // In PostgreSQL's plain strings, what a backslash means depends on a setting.
        Ok(match self == Self::PostgreSql && text.contains('\\') {
            true => format!("E'{}'", text.replace('\\', "\\\\")),
            false => format!("'{text}'"),
        })
    }

    pub(super) fn label(self, label: &Label) -> Result<String> {
        match *label {
            Label::Text(ref text) => self.text(text),
            Label::Float(value) => Ok(self.exact(value)),
            Label::Unsigned(value) if self == Self::Sqlite => Err(refusal(
                FORMAT,
                format_args!("SQLite's integers cannot hold the label {value}"),
            )),
            _ => Ok(label.to_string()),
        }
    }

    /// A double. SQLite may misread its last bit.
    pub(super) fn double(self, value: f64) -> String {
        let digits = format!("{value:?}");
        match self {
            Self::Sqlite => digits.replace("inf", "9e999"),
            _ if value.is_infinite() => format!("'{}'::float8", digits.replace("inf", "Infinity")),
            Self::PostgreSql => format!("'{digits}'::float8"),
            // Without an exponent, DuckDB reads a decimal.
            Self::DuckDb if digits.contains('e') => digits,
            Self::DuckDb => digits + "e0",
        }
    }

    /// A double that is read bit for bit. For SQLite, that is an integer times a power of two.
    pub(super) fn exact(self, value: f64) -> String {
        /// Powers of two up to this one are integers to SQLite.
        const MAX_SHIFT: u32 = 62;
        const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;
        if self != Self::Sqlite || value.is_infinite() {
            return self.double(value);
        }
        let (operator, step) = if value.fract() == 0.0 { ('*', 0.5) } else { ('/', 2.0) };
        let (mut whole, mut shift) = (value, 0);
        while whole.fract() != 0.0 || whole.abs() > EXACT_INTEGERS {
            (whole, shift) = (whole * step, shift + 1);
        }
        let mut text = format!("{} * 1.0", whole as i64);
        for done in (0..shift).step_by(MAX_SHIFT as usize) {
            text += &format!(" {operator} {}", 1_u64 << MAX_SHIFT.min(shift - done));
        }
        text
    }

    /// The number that the trees test for a feature, or NULL where it is missing.
    pub(super) fn feature(self, feature: &Feature, column: &str) -> Result<String> {
        let number = match (&feature.input, self) {
            (Input::Categories(_) | Input::Boolean, _) => return self.code(feature, column),
            // SQLite's dates are text. Its functions would round the fraction to milliseconds.
            (Input::Date, Self::Sqlite) => format!(
                "CASE WHEN typeof({column}) <> 'text' THEN {column} ELSE \
                 strftime('%s', substr({column}, 1, 19) || ltrim(substr({column}, 20), '.0123456789')) \
                 + CAST('0' || substr({column}, 20) AS REAL) END"
            ),
            // A file that SQLite imports keeps its gaps as text, which a cast would make zero.
            (_, Self::Sqlite) => format!(
                "CASE WHEN typeof({column}) <> 'text' OR {column} GLOB '*[0-9]*' \
                 THEN CAST({column} AS REAL) END"
            ),
            (Input::Number, _) => format!("NULLIF(CAST({column} AS float8), 'NaN')"),
            (_, Self::DuckDb) => format!("epoch({column})"),
            (_, Self::PostgreSql) => format!("CAST(EXTRACT(EPOCH FROM {column}) AS float8)"),
        };
        let mut markers = feature.markers.clone();
        if feature.input == Input::Number {
            // A column of float32 holds a marker rounded.
            markers.extend(feature.markers.iter().map(|&marker| f64::from(marker as f32)));
            markers.sort_by(f64::total_cmp);
            markers.dedup();
        }
        let unless = |number, &marker| format!("NULLIF({number}, {})", self.exact(marker));
        Ok(markers.iter().fold(number, unless))
    }

    fn code(self, feature: &Feature, column: &str) -> Result<String> {
        let arm =
            |(text, code): &(String, u32)| Ok(format!("WHEN {} THEN {code}", self.text(text)?));
        let arms = feature.spellings().iter().map(arm).collect::<Result<Vec<_>>>()?;
        // A column may have been declared to ignore letter case.
        let collation = if self == Self::Sqlite { "BINARY" } else { "\"C\"" };
        Ok(format!("CASE CAST({column} AS TEXT) COLLATE {collation} {} END", arms.join(" ")))
    }

    pub(super) fn is_one_of(self, column: &str, codes: &[u32]) -> String {
        match (codes, self) {
            ([code], _) => format!("{column} = {code}"),
            // DuckDB would turn each longer `IN` into a join, and is slow to plan lists.
            ([_, _, _, _, .., last], Self::DuckDb) => {
                let flags = (0..=*last).map(|code| u8::from(codes.binary_search(&code).is_ok()));
                format!("substr('{}', {column} + 1, 1) = '1'", join(flags, ""))
            }
            _ => format!("{column} IN ({})", join(codes, ", ")),
        }
    }

    pub(super) fn greatest(self, values: Vec<String>) -> String {
        let function = if self == Self::Sqlite { "max" } else { "GREATEST" };
        grouped(values, &|values| format!("{function}({})", values.join(", ")))
    }

    /// The sum of some doubles, from left to right unless they are very many.
    pub(super) fn sum(self, values: Vec<String>) -> String {
        match self {
            // DuckDB's planner reads all the earlier operands again at each `+`.
            Self::DuckDb => format!("list_sum([{}])", values.join(",\n    ")),
            _ => grouped(values, &|group| format!("({})", group.join("\n    + "))),
        }
    }

    /// The same expression, in a form that PostgreSQL does not compile to machine code if it is long.
    ///
    /// For 500 trees that would take minutes, on any table of over a thousand rows. It never
    /// compiles a list of `VALUES`, and prepares a row of one only once if that has a subquery.
    pub(super) fn uncompiled(self, expression: String) -> String {
        const LONG: usize = 2_000;
        if self != Self::PostgreSql || expression.len() < LONG {
            return expression;
        }
        format!(
            "(SELECT max(value) FROM (VALUES (CASE WHEN 1 IN (SELECT 1) THEN\n    {expression}\n    \
             END), (NULL)) AS uncompiled (value))"
        )
    }

    /// Ends a subquery whose columns must be computed once, and not pasted wherever they are used.
    pub(super) fn fence(self) -> &'static str {
        match self {
            Self::DuckDb => "",
            Self::Sqlite => " LIMIT -1 OFFSET 0",
            Self::PostgreSql => " OFFSET 0",
        }
    }
}
