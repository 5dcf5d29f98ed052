//! Advice: a sentence, and the settings of the next fit.
//!
//! Settings are whole: put over the model's own parameters they are valid together, and nothing
//! else needs tuning for them to help. Most findings share one set, *slow boosting*: gradient
//! boosting in small steps, with trees of middling depth on random features. It is the remedy both
//! for too little capacity and for fitting noise, whereas a change to one parameter (deeper trees
//! at the same rate, say) helps some tables and harms others.
//!
//! `python -m benchmarks.advice` measures what these values do to the held-out loss.

use serde::Serialize;
use serde_json::{Map, Value, json};
use stumpwise_model::{Task, limits};

use super::Evidence;
use crate::loss::Loss;
use crate::params::{Algorithm, Calibration, MaxFeatures, Params};

/// With fewer training rows than this, the tenth that early stopping holds out is too few to stop
/// or calibrate by, and is missed in training.
const ROWS_FOR_EARLY_STOPPING: usize = 2_000;
/// Gradient boosting at this rate or less is slow boosting already.
const SLOW_RATE: f64 = 0.1;
/// The depth of slow boosting's trees.
const DEPTH: usize = 5;
/// The fewest rows in one of their leaves, so that no leaf is given to a wrong label or two.
const LEAF_ROWS: u64 = 5;
/// "More rounds" is this many times as many. A curve says little of what comes later than that.
const MORE_ROUNDS: usize = 2;
/// The same with early stopping, which ends the fit if the curve turns.
const MORE_ROUNDS_WATCHED: usize = 4;

/// What differs between slow boosting on small tables and on large ones.
struct Schedule {
    learning_rate: f64,
    n_estimators: usize,
    max_features: MaxFeatures,
}

/// A fixed number of rounds, too few to fit much noise.
const SMALL_TABLE: Schedule =
    Schedule { learning_rate: 0.02, n_estimators: 200, max_features: MaxFeatures::Sqrt };
/// More rounds than most tables need, since early stopping ends the fit.
const LARGE_TABLE: Schedule =
    Schedule { learning_rate: 0.05, n_estimators: 2_000, max_features: MaxFeatures::Fraction(0.3) };

/// Parameters by name, with their values as JSON.
type NamedValues = Map<String, Value>;

/// What to do about a finding.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// What to do, in words that name no parameter. It ends in a full stop.
    pub text: String,
    /// The parameters to fit again with, over the model's own. Empty if none would help.
    pub settings: Map<String, Value>,
}

/// How a reader types a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// As in Python: `max_depth=5, early_stopping=True`.
    #[default]
    Keywords,
    /// As on the command line: `--max-depth 5 --early-stopping`.
    Flags,
}

impl Advice {
    pub(super) fn new(text: impl Into<String>, settings: NamedValues) -> Self {
        Self { text: text.into(), settings }
    }

    pub(super) fn without_settings(text: impl Into<String>) -> Self {
        Self::new(text, Map::new())
    }

    /// The text, then the settings as they are typed.
    pub fn in_full(&self, spelling: Spelling) -> String {
        let settings = self.spelled_settings(spelling);
        if settings.is_empty() {
            return self.text.clone();
        }
        let instead = match (self.settings.get("algorithm"), spelling) {
            (None, _) => "",
            (_, Spelling::Flags) => " Small steps are also the default of the algorithm gbm.",
            (Some(name), _) if *name == json!(Algorithm::Logit) => {
                " Small steps are also the default of GradientBoostingClassifier."
            }
            _ => " Small steps are also the default of GradientBoostingRegressor.",
        };
        format!("{}{instead} Fit again with: {}", self.text, settings.join(" "))
    }

    /// The settings as they are typed, in pieces that a line should not be broken within.
    pub fn spelled_settings(&self, spelling: Spelling) -> Vec<String> {
        match spelling {
            Spelling::Keywords => {
                let keyword = |(position, (name, value)): (usize, (&String, &Value))| {
                    let comma = if position + 1 < self.settings.len() { "," } else { "" };
                    match value {
                        Value::Null => format!("{name}=None{comma}"),
                        Value::Bool(true) => format!("{name}=True{comma}"),
                        Value::Bool(false) => format!("{name}=False{comma}"),
                        value => format!("{name}={value}{comma}"),
                    }
                };
                self.settings.iter().enumerate().map(keyword).collect()
            }
            Spelling::Flags => {
                let (mut given, mut left_out) = (Vec::new(), Vec::new());
                for (name, value) in &self.settings {
                    let flag = format!("--{}", name.replace('_', "-"));
                    match value {
                        Value::Null | Value::Bool(false) => left_out.push(flag),
                        Value::Bool(true) => given.push(flag),
                        Value::String(word) => given.push(flag_with_word(&flag, word)),
                        value => given.push(format!("{flag} {value}")),
                    }
                }
                given.extend(left_out.iter().map(|flag| format!("(and no {flag})")));
                given
            }
        }
    }
}

/// A word may be a column's name, which a shell must take as text, and the command as no flag.
fn flag_with_word(flag: &str, word: &str) -> String {
    let separator = if word.starts_with('-') { '=' } else { ' ' };
    // Only a NUL cannot be quoted, and no argument holds one.
    format!("{flag}{separator}{}", shlex::try_quote(word).unwrap_or_default())
}

impl Evidence<'_> {
    /// Whether the model is gradient boosting in small steps.
    pub(super) fn is_slow(&self) -> bool {
        !self.params.reweights() && self.params.learning_rate <= SLOW_RATE
    }

    /// Whether the model is a search's average, which no one fit can be advised to beat.
    pub(super) fn is_average(&self) -> bool {
        !self.model.training().members.is_empty()
    }

    /// Whether the table can spare rows for early stopping.
    pub(super) fn can_stop_early(&self) -> bool {
        self.training_rows() >= ROWS_FOR_EARLY_STOPPING
    }

    /// Slow boosting, for a model that fits noise, unless it is that already.
    pub(super) fn against_noise(&self) -> Option<NamedValues> {
        (!self.is_slow() && !self.is_average()).then(|| self.slow_boosting())
    }

    /// Slow boosting, for a model that learns too little, unless it is that with trees as large.
    pub(super) fn for_more_capacity(&self) -> Option<NamedValues> {
        let has_large_trees = self.params.max_leaves() >= (DEPTH as f64).exp2() / 2.0;
        let has_enough = self.is_average() || (self.is_slow() && has_large_trees);
        (!has_enough).then(|| self.slow_boosting())
    }

    /// More rounds of the same. If no held-out rows vouch for them, early stopping is added on a
    /// table that can spare some. Slow boosting does better without: it is slow to overfit.
    pub(super) fn more_rounds(&self) -> NamedValues {
        let adds_early_stopping = !self.params.early_stopping
            && !self.is_slow()
            && self.diagnosis.held_out().is_none()
            && self.can_stop_early();
        let is_watched = self.params.early_stopping || adds_early_stopping;
        let factor = if is_watched { MORE_ROUNDS_WATCHED } else { MORE_ROUNDS };
        let rounds = (factor * self.params.n_estimators).min(limits::ROUNDS);
        let mut settings = named(json!({ "n_estimators": rounds }));
        if adds_early_stopping {
            settings.insert("early_stopping".into(), true.into());
        }
        settings
    }

    fn slow_boosting(&self) -> NamedValues {
        let stops_early = self.can_stop_early();
        let schedule = if stops_early { LARGE_TABLE } else { SMALL_TABLE };
        let mut settings = Map::new();
        // A model that follows a gradient already keeps its loss, which the user may have chosen.
        if self.params.reweights() {
            settings = named(match self.model.task() {
                Task::Classification => json!({ "algorithm": Algorithm::Logit }),
                Task::Regression => {
                    json!({ "algorithm": Algorithm::Gradient, "loss": Loss::SquaredError })
                }
            });
        }
        settings.extend(named(json!({
            "n_estimators": schedule.n_estimators,
            "learning_rate": schedule.learning_rate,
            "max_depth": DEPTH,
            "min_samples_leaf": LEAF_ROWS,
            "max_features": schedule.max_features,
        })));
        if stops_early {
            settings.insert("early_stopping".into(), true.into());
        }
        let (own, defaults) = (json!(**self.params), json!(Params::default()));
        for name in self.in_the_way(stops_early) {
            if own[name] != defaults[name] && !settings.contains_key(name) {
                settings.insert(name.into(), defaults[name].clone());
            }
        }
        settings
    }

    /// The parameters that slow boosting refuses or is hampered by. They go back to their defaults.
    fn in_the_way(&self, stops_early: bool) -> Vec<&'static str> {
        let mut names = vec!["max_leaf_nodes", "learning_rate_decay"];
        if self.params.reweights() {
            names.extend(["loss", "criterion", "weight_bounds", "weight_trimming"]);
        }
        if self.params.calibration == Calibration::Sklearn {
            names.push("calibration");
        }
        // Small steps need the default patience.
        names.extend(["n_iter_no_change", "tol"]);
        if !stops_early {
            names.extend([
                "early_stopping",
                "validation_fraction",
                "early_stopping_ratio",
                "scoring",
            ]);
        }
        names
    }
}

/// The entries of a JSON object.
pub(super) fn named(object: Value) -> NamedValues {
    if let Value::Object(entries) = object { entries } else { Map::new() }
}
