//! The one parameter list. Command-line flags, Python signatures and the reference derive from it.

mod constraints;
mod ranges;
mod scoring;
mod value_metrics;
mod values;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stumpwise_model::{CostMatrix, Error, Model, Result};

use crate::loss::{Loss, LossSettings};
pub use constraints::{InteractionConstraints, Monotonic, MonotonicConstraints};
pub use scoring::Scoring;
pub(crate) use value_metrics::value_metrics;
pub use values::{
    Algorithm, Calibration, CategoricalFeatures, ClassWeight, ColumnRef, Criterion, Init,
    MaxFeatures, RowCount, WeightBounds,
};

/// Everything that decides which model a fit gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// The most rounds to boost.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().n_estimators))]
    pub n_estimators: usize,
    /// Shrinks each round's contribution to the model.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().learning_rate))]
    pub learning_rate: f64,
    /// The variant of boosting. The default is SAMME for classes and R2 for regression.
    #[cfg_attr(feature = "clap", arg(long))]
    pub algorithm: Option<Algorithm>,
    /// For R2: linear (the default), square or exponential. For gradient and gbm with classes:
    /// log_loss (the default) or exponential. For those two in regression: squared_error (the
    /// default), huber, poisson, gamma or tweedie, and for gbm also absolute_error or quantile.
    /// There linear, the default of scikit-learn's AdaBoost, stands for squared_error.
    #[cfg_attr(feature = "clap", arg(long))]
    pub loss: Option<Loss>,
    /// The quantile that the quantile loss predicts, or the share of the rows for which the huber
    /// loss is squared error.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().alpha))]
    pub alpha: f64,
    /// For the tweedie loss, the power of the mean to which the target's variance is proportional.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().power))]
    pub power: f64,
    /// For gbm, zero starts all scores at 0. The default is the best constant for the loss.
    #[cfg_attr(feature = "clap", arg(long))]
    pub init: Option<Init>,

    /// The most levels of splits in a tree. The default is 1 for classes and 3 for regression,
    /// or no limit if max_leaf_nodes is set.
    #[cfg_attr(feature = "clap", arg(long))]
    pub max_depth: Option<usize>,
    /// The most leaves in a tree, which then grows best split first.
    #[cfg_attr(feature = "clap", arg(long))]
    pub max_leaf_nodes: Option<usize>,
    /// What a split minimises: gini (the default), entropy or error. R2, gradient and gbm
    /// always minimise squared_error.
    #[cfg_attr(feature = "clap", arg(long))]
    pub criterion: Option<Criterion>,
    /// The fewest rows in a node that is split, or a fraction of all rows.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().min_samples_split))]
    pub min_samples_split: RowCount,
    /// The fewest rows in a leaf, or a fraction of all rows.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().min_samples_leaf))]
    pub min_samples_leaf: RowCount,
    /// The least share of a round's weight in a leaf. For gradient, it is a share of the Hessians.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().min_weight_fraction_leaf))]
    pub min_weight_fraction_leaf: f64,
    /// The least by which a split must lower the tree's weighted impurity.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().min_impurity_decrease))]
    pub min_impurity_decrease: f64,
    /// How many randomly chosen features each split may choose from: a count, a fraction, sqrt
    /// or log2. The default is all of them.
    #[cfg_attr(feature = "clap", arg(long))]
    pub max_features: Option<MaxFeatures>,
    /// Trees leave alone any feature with more categories than this, unless monotonic_cst orders
    /// them. Only gradient smooths such features, and the other algorithms can memorise them.
    #[cfg_attr(feature = "clap", arg(long))]
    pub max_categories: Option<usize>,
    /// -1, 0 or 1 for each feature, in a list or by name. With 1, a higher value never lowers the
    /// prediction, or the probability of the second class. For categories, a list of them by
    /// rising prediction may stand in place of the number.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "COLUMN=1|-1|LOW<HIGH,...", allow_hyphen_values = true)
    )]
    pub monotonic_cst: Option<MonotonicConstraints>,
    /// Which features may meet on a path through a tree: pairwise, no_interactions, or groups of
    /// names or positions. The features that no group has make one more.
    #[cfg_attr(feature = "clap", arg(long, value_name = "pairwise|no_interactions|A:B,..."))]
    pub interaction_cst: Option<InteractionConstraints>,

    /// Factors on the starting weights: balanced gives every class the same total, and a
    /// mapping gives a factor for each label that it names.
    #[cfg_attr(feature = "clap", arg(long, value_name = "balanced|LABEL=FACTOR,..."))]
    pub class_weight: Option<ClassWeight>,
    /// Round t, counted from 0, uses learning_rate times this factor to the power t.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().learning_rate_decay))]
    pub learning_rate_decay: f64,
    /// The lowest and highest multiple of its starting weight that a row may hold, so that wrong
    /// labels cannot take over.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LOW,HIGH"))]
    pub weight_bounds: Option<WeightBounds>,
    /// The share of the rows, sampled afresh each round, that a tree is fitted to.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().subsample))]
    pub subsample: f64,
    /// Fit each tree to a fresh sample in which every class is about as small as the smallest
    /// (RUSBoost). The classes then count equally, as with balanced class weights.
    #[cfg_attr(feature = "clap", arg(long))]
    pub undersample: bool,
    /// Fit each tree without the lightest rows that together hold this share of the weight.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().weight_trimming))]
    pub weight_trimming: f64,

    /// Stop when the loss on validation rows stops falling, and go back to the best round.
    #[cfg_attr(feature = "clap", arg(long))]
    pub early_stopping: bool,
    /// The share of the rows that early stopping holds out, up to 100,000 rows, unless
    /// validation rows are given.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().validation_fraction))]
    pub validation_fraction: f64,
    /// What early stopping watches: the loss, or a metric such as roc_auc or
    /// neg_mean_absolute_error. A search maximises it too.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().scoring))]
    pub scoring: Scoring,
    /// How many rounds early stopping waits for a better validation loss: 30, unless given. For
    /// gbm, giving it without early_stopping stops as scikit-learn does, and keeps every round.
    #[cfg_attr(feature = "clap", arg(long))]
    pub n_iter_no_change: Option<usize>,
    /// The share by which the validation loss must fall to count as better. Where gbm stops as
    /// scikit-learn does, it is an amount and not a share.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().tol))]
    pub tol: f64,
    /// Early stopping also stops once the validation loss is this many times the best so far.
    #[cfg_attr(feature = "clap", arg(long))]
    pub early_stopping_ratio: Option<f64>,

    /// The rows are in time order, oldest first. Early stopping, calibration and a search then hold
    /// out the latest rows, in place of random ones.
    #[cfg_attr(feature = "clap", arg(long))]
    pub time_ordered: bool,
    /// How scores become probabilities: auto is a softmax with temperature scaling, none is a plain
    /// softmax, and sklearn is scikit-learn's formula. The trees are the same for all.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Params::default().calibration))]
    pub calibration: Calibration,
    /// The cost of predicting each class, in a row for each true class, both in the order of the
    /// sorted labels. The model then predicts the class of least expected cost. Its trees and
    /// probabilities stay the same.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B;C,D", allow_hyphen_values = true))]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<Vec<Vec<f64>>>"))]
    pub cost_matrix: Option<CostMatrix>,
    /// Text, boolean and category columns are always split by category. This names more
    /// columns, by name or position, whose numbers are only codes.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN,...", default_value = "auto"))]
    pub categorical_features: CategoricalFeatures,
    /// The seed of every random choice. The default is a fixed seed, so fits repeat.
    #[cfg_attr(feature = "clap", arg(long))]
    pub random_state: Option<u64>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            n_estimators: 50,
            learning_rate: 1.0,
            algorithm: None,
            loss: None,
            alpha: 0.9,
            power: 1.5,
            init: None,
            max_depth: None,
            max_leaf_nodes: None,
            criterion: None,
            min_samples_split: RowCount::Count(2),
            min_samples_leaf: RowCount::Count(1),
            min_weight_fraction_leaf: 0.0,
            min_impurity_decrease: 0.0,
            max_features: None,
            max_categories: None,
            monotonic_cst: None,
            interaction_cst: None,
            class_weight: None,
            learning_rate_decay: 1.0,
            weight_bounds: None,
            subsample: 1.0,
            undersample: false,
            weight_trimming: 0.0,
            early_stopping: false,
            validation_fraction: 0.1,
            scoring: Scoring::Loss,
            n_iter_no_change: None,
            tol: 1e-4,
            early_stopping_ratio: None,
            time_ordered: false,
            calibration: Calibration::Auto,
            cost_matrix: None,
            categorical_features: CategoricalFeatures::default(),
            random_state: None,
        }
    }
}

impl Params {
    /// The rounds that early stopping waits, unless `n_iter_no_change` is given.
    const PATIENCE: usize = 30;

    /// Whether a fit watches validation rows and may stop by them.
    pub fn stops_early(&self) -> bool {
        self.early_stopping || self.stops_like_scikit_learn()
    }

    /// Whether it does so by the rule of scikit-learn's gradient boosting.
    pub(crate) fn stops_like_scikit_learn(&self) -> bool {
        self.algorithm == Some(Algorithm::Gbm)
            && !self.early_stopping
            && self.n_iter_no_change.is_some()
    }

    /// How many rounds early stopping waits.
    pub(crate) fn patience(&self) -> usize {
        self.n_iter_no_change.unwrap_or(Self::PATIENCE)
    }

    pub(crate) fn loss_settings(&self) -> LossSettings {
        LossSettings { alpha: self.alpha, power: self.power }
    }

    /// The parameters with which a model was fitted. Those that only a later release knows are
    /// left out, and a value that only a later release knows is an error.
    pub fn of(model: &Model) -> Result<Self> {
        let (known, mut stored) = (Self::default().to_record(), model.training().params.clone());
        stored.retain(|name, _| known.contains_key(name));
        serde_json::from_value(Value::Object(stored)).map_err(|error| {
            Error::Unsupported(format!(
                "this release cannot read the parameters that the model was fitted with ({error}). \
                 It can predict, but this needs a newer stumpwise"
            ))
        })
    }

    /// Each parameter by name, as a model stores it.
    pub(crate) fn to_record(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(record)) => record,
            _ => unreachable!("a struct with text keys is always a JSON object"),
        }
    }
}

/// How a fit is run. None of this changes the model, so none of it is saved with one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct RunOptions {
    /// The most threads to use; -1 is every core. The default is every core, or OMP_NUM_THREADS.
    #[cfg_attr(feature = "clap", arg(long, allow_negative_numbers = true))]
    pub n_jobs: Option<i64>,
    /// Where to train: cpu, cuda, or cuda:N for the GPU with that number.
    #[cfg_attr(feature = "clap", arg(long, default_value_t = RunOptions::default().device))]
    pub device: String,
    /// Above 0, print each round's error and vote.
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Count))]
    pub verbose: u8,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { n_jobs: None, device: "cpu".into(), verbose: 0 }
    }
}

/// Where a fit runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// On the processor.
    Cpu,
    /// On the NVIDIA GPU with this number.
    Cuda(u32),
}

impl RunOptions {
    /// What the field `device` names.
    pub fn device(&self) -> Result<Device> {
        let number = self.device.strip_prefix("cuda:").and_then(|number| number.parse().ok());
        match (self.device.as_str(), number) {
            ("cpu", _) => Ok(Device::Cpu),
            ("cuda", _) => Ok(Device::Cuda(0)),
            (_, Some(number)) => Ok(Device::Cuda(number)),
            (other, None) => Err(Error::Parameter {
                name: "device",
                expected: "cpu, cuda or cuda:N".into(),
                value: format!("{other:?}"),
            }),
        }
    }
}
