//! The file of format 1, which was JSON with one object for each node.
//!
//! It had no link, combination or importance rule. They followed from the parameters `algorithm`
//! and `calibration`, so this is the one place in the crate that knows algorithms by name.
//!
//! Its trees had the form that [`Tree`] itself has under serde. The files in
//! `tests/saved_models/format-1` hold that form fixed.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::validate::Checked;
use crate::{
    Combination, ImportanceRule, Link, Model, Schema, StopReason, Task, TrainingRecord, Tree,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Format1 {
    #[serde(rename = "format_version")]
    _format_version: u64,
    params: Map<String, Value>,
    schema: Schema,
    class_shares: Vec<f64>,
    base_scores: Vec<f64>,
    probability_factor: f64,
    stop_reason: StopReason,
    validation_loss: Vec<f64>,
    trees: Vec<Tree>,
}

impl Format1 {
    /// The model that the file stood for, which is yet to be validated.
    pub fn into_model(self) -> Checked<Model> {
        let (combination, importance_rule) = self.combination_and_importance_rule()?;
        Ok(Model {
            link: self.link()?,
            cost_matrix: None,
            combination,
            importance_rule,
            schema: self.schema,
            class_shares: self.class_shares,
            base_scores: self.base_scores,
            trees: self.trees,
            training: TrainingRecord {
                params: self.params,
                stop_reason: self.stop_reason,
                validation_loss: self.validation_loss,
                training_loss: Default::default(),
                rows_before_holdout: None,
                earlier_batches: Vec::new(),
                has_raw_scores: false,
                members: Vec::new(),
                other: Map::new(),
            },
            cache: Default::default(),
        })
    }

    fn combination_and_importance_rule(&self) -> Checked<(Combination, ImportanceRule)> {
        let default = if self.schema.task() == Task::Regression { "R2" } else { "SAMME" };
        let combination = match self.word("algorithm", default)? {
            "SAMME" => Combination::WeightedVote,
            "SAMME.R" => Combination::MeanLogProbability,
            "R2" => Combination::WeightedMedian,
            "real" | "gentle" => Combination::Sum,
            "gradient" | "logit" => return Ok((Combination::Sum, ImportanceRule::TotalGain)),
            _ => return Err(self.unknown("algorithm")),
        };
        Ok((combination, ImportanceRule::MeanOverTrees))
    }

    fn link(&self) -> Checked<Link> {
        match (self.word("calibration", "auto")?, self.schema.task()) {
            ("auto" | "none", Task::Regression) => Ok(Link::Identity),
            ("auto" | "none", _) => {
                Ok(Link::Softmax { inverse_temperature: self.probability_factor })
            }
            ("sklearn", _) => Ok(Link::ScikitLearn),
            _ => Err(self.unknown("calibration")),
        }
    }

    /// A parameter whose value is a word.
    fn word<'a>(&'a self, name: &str, default: &'a str) -> Checked<&'a str> {
        match self.params.get(name) {
            None | Some(Value::Null) => Ok(default),
            Some(value) => value.as_str().ok_or_else(|| self.unknown(name)),
        }
    }

    fn unknown(&self, name: &str) -> String {
        format!("format 1 has no {name} {}", self.params[name])
    }
}
