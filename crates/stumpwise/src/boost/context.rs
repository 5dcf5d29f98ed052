//! The beginning of a fit: which rows and classes take part, and with what weights.
//!
//! A row of the largest sample weight starts with a weight of one *weight unit*, which is a large
//! power of two, so that weights can be summed as whole numbers.

use stumpwise_model::{Dataset, Error, Label, Model, ModelSpec, Result, Task, Threads};

use super::CheckedParams;
use super::quantile::QuantileRows;
use crate::backend::quantize::quantize_weight;
use crate::backend::{Channels, Client, INACTIVE, NodeCounts, ROOT, RootCounts, StartFit};
use crate::holdout::Groups;
use crate::params::ClassWeight;
use crate::params::Criterion;
use crate::plan::RoundedPlan;
use crate::prepare::PreparedData;
use crate::random::{self, Purpose};
use crate::tree::{Constraints, NodeStats};

/// The weights of all rows start below this, which leaves room in 64 bits for them to grow and for
/// a sample to repeat rows.
const MAX_STARTING_TOTAL: u64 = 1 << 58;

/// No class weight is a smaller share of the largest than this, so that products of weights stay
/// normal numbers.
const MIN_CLASS_FACTOR: f64 = 1e-100;

/// The smoothing of real AdaBoost is at least this share of the mean row's weight, so that one very
/// light row cannot make a pure leaf's vote huge.
const MIN_SMOOTHING_ROWS: f64 = 0.01;

/// What is to be fitted.
#[derive(Clone, Copy)]
pub struct FitSpec<'a> {
    pub params: &'a CheckedParams,
    pub prepared: &'a PreparedData,
    /// The numbers of the rows that are not trained on, ascending.
    pub held_out: &'a [u64],
    pub validation: ValidationRows<'a>,
    pub groups: Option<&'a Groups>,
    pub warm_start: Option<&'a Model>,
    /// Whether the fit only serves to calibrate another.
    pub is_calibration_fold: bool,
    pub threads: Threads,
}

/// The rows on which a fit is measured as it goes.
#[derive(Clone, Copy)]
pub enum ValidationRows<'a> {
    None,
    /// The caller's own.
    Given(&'a Dataset<'a>),
    /// Some of those that are held out, by number.
    HeldOut(&'a [u64]),
}

impl FitSpec<'_> {
    /// The number of rounds that a warm start brings along.
    pub fn old_rounds(&self) -> usize {
        self.warm_start.map_or(0, |earlier| earlier.round_count())
    }

    /// Whether the back end shares its steps out among threads. A table that it finds too small for
    /// that is too small for the search over its histograms too.
    pub fn shares_steps(&self, client: &mut Client) -> bool {
        !(self.prepared.plan.is_in_one_part() && client.feature_block_count() == 1)
    }

    /// Whether its trees are likely to be grown from rounded sums, in subtrees that are worth a thread.
    pub fn shares_subtrees(&self) -> bool {
        let (params, shape) = (self.params, &self.prepared.shape);
        let channels = params.algorithm.channels(params, self.prepared.schema.labels().len());
        let plan = RoundedPlan::if_quickest(shape, params.workload(), Criterion::Gini, channels);
        plan.is_some_and(|plan| plan.is_worth_sharing(shape.rows as usize, params.max_depth))
    }

    pub fn trains_on(&self, row: u64) -> bool {
        self.held_out.binary_search(&row).is_err()
    }

    /// The numbers of about `count` training rows, which follow from the seed.
    pub fn sample_training_rows(&self, count: usize) -> Vec<u64> {
        let key = Purpose::Sample.key(self.params.seed);
        let mut rows = random::sample(self.prepared.rows, count, key);
        rows.retain(|&row| self.trains_on(row));
        rows
    }
}

/// What stays the same through a fit.
pub struct FitContext<'a> {
    pub spec: FitSpec<'a>,
    pub constraints: Constraints,
    pub channels: Channels,
    pub trees_per_round: usize,
    /// For each class of the schema, its number among the active ones, or [`INACTIVE`].
    pub active_class_of: Vec<u16>,
    /// For each active class, its position in the schema.
    pub classes: Vec<usize>,
    /// Each active class's class weight, of which the largest is 1.
    pub class_factors: Vec<f64>,
    /// Each active class's sum of sample weights, in weight units.
    pub cover_by_class: Vec<u64>,
    /// The weight with which a row of the largest sample weight starts.
    pub weight_unit: f64,
    root_counts: NodeCounts,
}

impl<'a> FitContext<'a> {
    /// Puts the rows in their starting state.
    pub fn start(client: &mut Client<'a>, spec: FitSpec<'a>) -> Result<Self> {
        let constraints = Constraints::new(spec.params, &spec.prepared.schema)?;
        let class_weight = spec.params.class_weight.as_ref();
        let mut named_factors = named_class_factors(class_weight, spec.prepared.schema.labels())?;
        let has_tree_for_each = spec.params.properties.searches_lines && named_factors.len() > 2;
        let trees_per_round = if has_tree_for_each { named_factors.len() } else { 1 };
        // Which classes have any training rows is known only once a fit has started. If some have
        // none, it is started again without them.
        loop {
            let classes: Vec<usize> =
                (0..named_factors.len()).filter(|&class| named_factors[class] > 0.0).collect();
            if classes.is_empty() {
                let problem =
                    "no rows are left to train on: their weights or class weights are all zero";
                return Err(Error::Data(problem.into()));
            }
            let active = |class| classes.binary_search(&class).map_or(INACTIVE, |at| at as u16);
            let channels = spec.params.algorithm.channels(spec.params, classes.len());
            let step = StartFit {
                held_out: spec.held_out.to_vec(),
                active_class_of: (0..named_factors.len()).map(active).collect(),
                weight_unit: (MAX_STARTING_TOTAL / spec.prepared.rows.next_power_of_two()) as f64,
                channels,
                scores_per_row: if trees_per_round > 1 {
                    classes.len()
                } else {
                    channels.scores_per_row()
                },
            };
            let (weight_unit, active_class_of) = (step.weight_unit, step.active_class_of.clone());
            let RootCounts { rows_by_class, cover_by_class } =
                client.start_fit(step, &spec.prepared.binning)?;
            if rows_by_class.contains(&0) {
                for (&class, _) in
                    classes.iter().zip(&rows_by_class).filter(|(_, rows)| **rows == 0)
                {
                    named_factors[class] = 0.0;
                }
                continue;
            }
            let factors = match class_weight {
                Some(ClassWeight::Balanced) => {
                    cover_by_class.iter().map(|&cover| 1.0 / cover as f64).collect()
                }
                _ => classes.iter().map(|&class| named_factors[class]).collect(),
            };
            return Ok(Self {
                spec,
                constraints,
                channels,
                trees_per_round,
                active_class_of,
                classes,
                class_factors: relative_to_largest(factors),
                root_counts: NodeCounts { rows_by_class, cover: cover_by_class.iter().sum() },
                cover_by_class,
                weight_unit,
            });
        }
    }

    /// By active class, the weight with which a row of sample weight 1 starts.
    pub fn class_factors_in_units(&self) -> Vec<f64> {
        self.class_factors.iter().map(|factor| factor * self.weight_unit).collect()
    }

    /// By active class, the chance with which `undersample` keeps a row. It is 1 without that.
    pub fn undersampling_chances(&self) -> Vec<f64> {
        let fewest = self.rows_by_class().iter().min().map_or(0.0, |&rows| rows as f64);
        let chance =
            |&rows: &u64| if self.spec.params.undersample { fewest / rows as f64 } else { 1.0 };
        self.rows_by_class().iter().map(chance).collect()
    }

    /// By active class, what a row counts for in the loss that the fit minimises. A row that is
    /// seldom sampled counts for less, so errors, base scores and calibration must all say so.
    fn loss_factors(&self) -> Vec<f64> {
        let pairs = self.class_factors.iter().zip(self.undersampling_chances());
        pairs.map(|(factor, chance)| factor * chance).collect()
    }

    /// The same for each class of the schema, with 0 for one that is not active.
    pub fn factor_of_each_class(&self) -> Vec<f64> {
        let factors = self.loss_factors();
        let factor = |&active: &u16| factors.get(usize::from(active)).copied().unwrap_or(0.0);
        self.active_class_of.iter().map(factor).collect()
    }

    fn covers_times(&self, factors: &[f64]) -> Vec<f64> {
        self.cover_by_class
            .iter()
            .zip(factors)
            .map(|(&cover, factor)| cover as f64 * factor)
            .collect()
    }

    /// The weight with which all training rows start in the back end, in weight units.
    pub fn starting_weight(&self) -> f64 {
        self.covers_times(&self.class_factors).iter().sum()
    }

    /// Each active class's share of the loss before the first round.
    pub fn class_shares(&self) -> Vec<f64> {
        let weights = self.covers_times(&self.loss_factors());
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total).collect()
    }

    /// The root, with these sums.
    pub fn root(&self, sums: Vec<u64>) -> NodeStats {
        NodeStats { node: ROOT, sums, counts: self.root_counts.clone() }
    }

    /// The number of training rows of each active class.
    pub fn rows_by_class(&self) -> &[u64] {
        &self.root_counts.rows_by_class
    }

    pub fn training_rows(&self) -> u64 {
        self.root_counts.rows()
    }

    /// The training rows, for taking quantiles of their residuals.
    pub fn all_rows(&self) -> QuantileRows {
        let (rows, cover) = (self.training_rows(), self.root_counts.cover);
        let heaviest_weight = self.spec.prepared.heaviest_weight.unwrap_or(1.0);
        QuantileRows {
            node: ROOT,
            rows,
            cover,
            unit: quantize_weight(self.weight_unit),
            heaviest_weight,
        }
    }

    /// What real AdaBoost adds to both sides of its ratio, as a share of all weight: one row's.
    /// That is the lightest row's, so that a weight of 3 acts as three copies do.
    pub fn smoothing(&self) -> f64 {
        let lightest =
            self.spec.prepared.lightest_weight * self.weight_unit / self.root_counts.cover as f64;
        lightest.max(MIN_SMOOTHING_ROWS / self.training_rows() as f64)
    }

    /// The model before its first round.
    pub fn model_without_trees(&self) -> Model {
        let (schema, params) = ((*self.spec.prepared.schema).clone(), self.spec.params);
        let mut class_shares = vec![0.0; schema.labels().len()];
        if schema.task() == Task::Classification {
            for (&class, share) in self.classes.iter().zip(self.class_shares()) {
                class_shares[class] = share;
            }
        }
        Model::without_trees(ModelSpec {
            link: params.link(schema.task()),
            schema,
            class_shares,
            combination: params.properties.combination,
            importance_rule: params.properties.importance_rule,
            params: params.to_record(),
        })
    }
}

fn relative_to_largest(mut factors: Vec<f64>) -> Vec<f64> {
    let largest = factors.iter().fold(0.0, |a: f64, &b| a.max(b));
    factors.iter_mut().for_each(|factor| *factor = (*factor / largest).max(MIN_CLASS_FACTOR));
    factors
}

/// The factor that `class_weight` names for each class, or else 1. Regression has one class.
pub fn named_class_factors(
    class_weight: Option<&ClassWeight>,
    labels: &[Label],
) -> Result<Vec<f64>> {
    let mut factors = vec![1.0; labels.len().max(1)];
    let Some(ClassWeight::ByLabel(named)) = class_weight else { return Ok(factors) };
    for (name, &factor) in named {
        // Names are text, so `1.0` and `True` have to be read as values to find the label 1.
        let as_value = serde_json::from_str::<Label>(&name.to_lowercase())
            .ok()
            .filter(|label| !matches!(label, Label::Text(_)));
        let as_text = labels.iter().position(|label| label.to_string() == *name);
        let class = as_text.or_else(|| labels.binary_search(&as_value?).ok());
        let unknown = || Error::Parameter {
            name: "class_weight",
            expected: "a mapping from the target's labels".into(),
            value: format!("given the label {name:?}"),
        };
        factors[class.ok_or_else(unknown)?] = factor;
    }
    Ok(factors)
}
