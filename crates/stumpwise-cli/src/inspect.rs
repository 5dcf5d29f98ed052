//! `stumpwise inspect`: shows a model's parameters, feature importances and first rules.

use std::iter;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use stumpwise::{Kind, Member, Model, ModelDiagnostics, Tree, describe_member, describe_params};

use crate::input;
use crate::output::{self, abbreviated, counted, format_table, printable, some_of};

/// Without `--top`, the most features and rounds that are listed.
const DEFAULT_TOP: usize = 10;
/// Without `--top`, the most nodes whose rules are listed, so that the rest stays on the screen.
const DEFAULT_MAX_NODES: usize = 40;

#[derive(clap::Args)]
pub struct Inspect {
    /// The model file.
    model: PathBuf,
    /// How many features and rounds to list. The default is 10, or fewer rounds of large trees.
    #[arg(long, value_name = "COUNT", conflicts_with = "json")]
    top: Option<usize>,
    /// Write everything as JSON.
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let model = input::load_model(&self.model)?;
        if self.json {
            return output::print(as_json(&model));
        }
        let sections = [
            overview(&model),
            features(&model, self.top.unwrap_or(DEFAULT_TOP)),
            rounds(&model, self.top.unwrap_or_else(|| rounds_that_fit_a_screen(&model))),
        ];
        output::print(sections.join("\n\n"))
    }
}

fn overview(model: &Model) -> String {
    let schema = model.schema();
    let target = schema
        .target
        .as_ref()
        .map(|name| format!(" of {:?}", abbreviated(name)))
        .unwrap_or_default();
    let rounds = counted(model.round_count(), "round", "rounds");
    let params = match model.params() {
        Ok(params) => {
            let given = describe_params(&params);
            let given: Vec<_> = given.iter().map(|param| abbreviated(param)).collect();
            format!("{}; the rest are defaults", given.join(", "))
        }
        Err(_) => {
            let shown = |(name, value)| abbreviated(&format!("{name}={value}")).into_owned();
            model.training().params.iter().map(shown).collect::<Vec<_>>().join(", ")
        }
    };
    let algorithm = algorithm_name(model).unwrap_or_else(|| "an unknown algorithm".into());
    let mut lines = vec![
        format!("Task:        {}{target}", model.task()),
        format!(
            "Model:       {rounds} of {}; {}",
            printable(&abbreviated(&algorithm)),
            model.stop_reason()
        ),
        format!("Parameters:  {}", printable(&params)),
    ];
    let members = &model.training().members;
    if !members.is_empty() {
        lines.pop();
        lines.extend(members.iter().map(member_line));
    }
    if let Some(labels) = &schema.classes {
        lines.insert(1, format!("Classes:     {}", some_of(labels.iter())));
    }
    lines.join("\n")
}

fn member_line(member: &Member) -> String {
    let (share, given) = describe_member(member);
    let given = Vec::from_iter(given.iter().map(|param| abbreviated(param)));
    format!("Member:      {share} with {}", printable(&given.join(", ")))
}

/// A later release may have written parameters that this one cannot read, but can still show.
fn algorithm_name(model: &Model) -> Option<String> {
    match model.algorithm() {
        Ok(algorithm) => Some(algorithm.to_string()),
        Err(_) => Some(model.training().params.get("algorithm")?.as_str()?.into()),
    }
}

fn features(model: &Model, top: usize) -> String {
    let (importances, counts) = (model.feature_importances(), model.feature_counts());
    let mut used: Vec<usize> = (0..counts.len()).filter(|&feature| counts[feature] > 0).collect();
    used.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
    let row = |&feature: &usize| {
        let kind = match &model.schema().kinds[feature] {
            Kind::Categories(names) => counted(names.len(), "category", "categories"),
            kind => kind.plural().into(),
        };
        let importance = format!("{:.4}", importances[feature]);
        vec![model.schema().feature_name(feature), kind, importance, counts[feature].to_string()]
    };
    let header = ["feature", "holds", "importance", "splits"].map(String::from).to_vec();
    let rows: Vec<_> = iter::once(header).chain(used.iter().take(top).map(row)).collect();
    let all = counted(counts.len(), "feature", "features");
    format!("{} of {all} used:\n{}", used.len(), format_table(&rows))
}

fn rounds_that_fit_a_screen(model: &Model) -> usize {
    let mut nodes = 0;
    let fits = |trees: &&[Tree]| {
        nodes += trees.iter().map(|tree| tree.nodes.len()).sum::<usize>();
        nodes <= DEFAULT_MAX_NODES
    };
    model.rounds().take(DEFAULT_TOP).take_while(fits).count()
}

fn rounds(model: &Model, top: usize) -> String {
    let rules = model.rules(top);
    match model.round_count().saturating_sub(top) {
        0 => rules.trim_end().into(),
        _ if top == 0 => "--top 1 lists the rules of the first round.".into(),
        more => {
            // The last line is the legend, which stays last.
            let (rounds, legend) = rules.trim_end().rsplit_once('\n').unwrap_or_default();
            format!("{rounds}\nand {more} more (--top lists more)\n{legend}")
        }
    }
}

fn as_json(model: &Model) -> Value {
    let (schema, counts) = (model.schema(), model.feature_counts());
    let feature = |(at, importance): (usize, f64)| {
        let (name, kind) = (schema.feature_name(at), schema.kinds[at].plural());
        json!({"name": name, "holds": kind, "importance": importance, "splits": counts[at]})
    };
    let features = model.feature_importances().into_iter().enumerate().map(feature);
    let round = |trees: &[Tree]| {
        let leaves = trees.iter().flat_map(Tree::leaves).count();
        let rules = Vec::from_iter(trees.iter().map(|tree| model.tree_rules(tree))).join("\n");
        json!({"leaves": leaves, "error": trees[0].error, "vote": trees[0].vote, "rules": rules})
    };
    json!({
        "task": model.task(),
        "target": schema.target,
        "classes": schema.classes,
        "algorithm": algorithm_name(model),
        "rounds": model.round_count(),
        "stop_reason": model.stop_reason(),
        "params": model.training().params,
        "members": model.training().members,
        "features": features.collect::<Value>(),
        "history": model.rounds().map(round).collect::<Value>(),
        "validation_loss": model.validation_loss(),
    })
}
