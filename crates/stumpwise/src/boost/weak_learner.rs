//! Fits the weak learner of a round: our own tree, or a custom learner of the caller's.
//!
//! A custom learner has no leaves that we can see, so each row stands for a leaf of its own. The
//! strategies then need no second way to evaluate it or to reweight its rows.

use stumpwise_model::{Error, Leaf, LeafValue, Node, Predictions, Result, Split, Tree};

use super::algorithm::{FittedLeaves, Round, RoundOutcome, RoundTarget, Strategy};
use super::sampler::{ClassifiedRows, RowSample, expected_leaf_sums};
use super::{CheckedParams, FitContext, Learner, TrainingSample};
use crate::backend::{Channels, Client, IsolateRows, NodeId, ReadRows, RowField, Step, SumLeaves};
use crate::plan::{RoundedPlan, ScanPlan};
use crate::random::{Purpose, mix};
use crate::tree::{
    LeafOrder, NodeStats, Objective, SubtreeMemory, TreeGrower, UncountedSplit, count_leaves,
    partition_by_tree,
};

pub enum WeakLearner<'a> {
    Tree(SubtreeMemory),
    Custom(CustomLearner<'a>),
}

pub struct CustomLearner<'a> {
    learner: &'a mut dyn Learner,
    /// Whether it gets a sample that is drawn by weight, in place of weights.
    needs_resample: bool,
    training_rows: ClassifiedRows,
    /// What it last said of every row of the caller's.
    values: Vec<LeafValue>,
}

/// A weak learner that is fitted, but not yet evaluated.
pub struct FittedLearner {
    /// A tree's nodes, depth first, with `None` for each leaf. A custom learner has none.
    splits: Vec<Option<Split>>,
    uncounted: Vec<UncountedSplit>,
    /// Their counts may be lacking until [`FittedLearner::count_leaves`].
    pub leaves: FittedLeaves,
}

/// What a weak learner is fitted to in one attempt at a round.
pub struct LearnerInput<'a> {
    pub round: Round<'a>,
    pub target: &'a RoundTarget,
    pub sample: RowSample,
    /// Gives a tree's leaves their values.
    pub strategy: &'a dyn Strategy,
}

impl<'a> WeakLearner<'a> {
    pub fn new(
        custom: Option<&'a mut dyn Learner>,
        client: &mut Client,
        context: &FitContext,
    ) -> Result<Self> {
        let Some(learner) = custom else { return Ok(Self::Tree(SubtreeMemory::default())) };
        Ok(Self::Custom(CustomLearner {
            needs_resample: !learner.takes_weights() || context.spec.params.resamples_by_weight(),
            learner,
            training_rows: ClassifiedRows::sample(client, context, usize::MAX)?,
            values: Vec::new(),
        }))
    }

    pub fn needs_resample(&self) -> bool {
        matches!(self, Self::Custom(custom) if custom.needs_resample)
    }

    /// What a custom learner last said of every row of the caller's. Trees give nothing.
    pub fn custom_values(&self) -> &[LeafValue] {
        match self {
            Self::Tree(_) => &[],
            Self::Custom(custom) => &custom.values,
        }
    }

    /// Fits a learner, and leaves the rows partitioned by its leaves.
    pub fn fit(&mut self, client: &mut Client, input: LearnerInput) -> Result<FittedLearner> {
        match self {
            Self::Tree(memory) => grow_tree(client, input, memory),
            Self::Custom(custom) => {
                let predictions = custom.fit(client, input.round, input.target)?;
                let leaves = custom.rows_as_leaves(client, input.round, &predictions)?;
                Ok(FittedLearner { splits: Vec::new(), uncounted: Vec::new(), leaves })
            }
        }
    }

    /// Partitions the rows by the leaves of a round of an earlier fit.
    pub fn recall(
        &mut self,
        client: &mut Client,
        round: Round,
        tree: &Tree,
    ) -> Result<FittedLeaves> {
        match self {
            Self::Tree(_) => {
                let stats = partition_by_tree(client, tree, round.context.root(Vec::new()))?;
                Ok(without_sums(stats, tree.leaves().map(|leaf| leaf.value.clone()).collect()))
            }
            Self::Custom(custom) => {
                let predictions = custom.learner.recall(round.index())?;
                custom.rows_as_leaves(client, round, &predictions)
            }
        }
    }
}

fn without_sums(stats: Vec<NodeStats>, values: Vec<LeafValue>) -> FittedLeaves {
    let order = LeafOrder::default();
    FittedLeaves { stats, values, order, sums_cover_all_rows: false, squared_errors: Vec::new() }
}

fn grow_tree(
    client: &mut Client,
    input: LearnerInput,
    memory: &SubtreeMemory,
) -> Result<FittedLearner> {
    let LearnerInput { round, target, sample, strategy } = input;
    let spec = round.context.spec;
    let (max_depth, &Objective { criterion, channels, .. }) =
        (spec.params.max_depth, &target.objective);
    let (constraints, plan) = (&round.context.constraints, spec.prepared.plan.for_depth(max_depth));
    let shape = &spec.prepared.shape;
    let grower = TreeGrower {
        params: &spec.params.tree,
        constraints,
        prepared: spec.prepared,
        // A device would prune by the cost of splits that the constraints rule out.
        plan: if constraints.is_monotonic() { plan } else { plan.for_cost(criterion, channels) },
        rounded_plan: RoundedPlan::if_quickest(shape, spec.params.workload(), criterion, channels),
        scan_plan: ScanPlan::new(shape).for_trees(max_depth, criterion, channels),
        objective: &target.objective,
        has_all_rows: sample.has_all_rows,
        threads: spec.threads,
        memory,
    };
    let key = mix(Purpose::Features.key(spec.params.seed), round.model.trees().len() as u64);
    let tree = grower.grow(client, round.context.root(sample.root_sums), key)?;
    let mut stats = tree.leaves;
    if grower.builds_histograms_early(client) {
        let settles_sums = step_that_settles_sums(spec.params, sample.has_all_rows);
        client.build_root_early(grower.root_histogram(round.context.training_rows()), settles_sums);
    }

    let is_undersampled = spec.params.undersample;
    let sums_again = !sample.has_all_rows
        && (is_undersampled || spec.params.properties.sets_leaves_from_all_rows);
    if sums_again {
        let leaves = stats.iter().map(|leaf| leaf.node).collect();
        let sums = match is_undersampled {
            true => expected_leaf_sums(client, round.context, target, leaves)?,
            false => client.send(SumLeaves { leaves })?.0,
        };
        let width = target.objective.channels.width_without_count();
        for (leaf, sums) in stats.iter_mut().zip(sums.chunks_exact(width)) {
            leaf.sums[..width].copy_from_slice(sums);
        }
    }
    let order = LeafOrder::new(constraints, &tree.splits);
    let leaves = FittedLeaves {
        values: leaf_values(&stats, &order, |sums| strategy.leaf_value(round, target, sums)),
        order,
        stats,
        sums_cover_all_rows: sample.has_all_rows || (sums_again && !is_undersampled),
        squared_errors: Vec::new(),
    };
    Ok(FittedLearner { splits: tree.splits, uncounted: tree.uncounted, leaves })
}

/// The value that each leaf has by its sums. Leaves that are out of order add theirs up.
fn leaf_values(
    leaves: &[NodeStats],
    order: &LeafOrder,
    value_of: impl Fn(&[u64]) -> LeafValue,
) -> Vec<LeafValue> {
    let mut values: Vec<_> = leaves.iter().map(|leaf| value_of(&leaf.sums)).collect();
    let new_pool = || {
        let (mut sums, value_of) = (vec![0; leaves[0].sums.len()], &value_of);
        move |leaf: usize| {
            sums.iter_mut().zip(&leaves[leaf].sums).for_each(|(sum, more)| *sum += more);
            value_of(&sums)
        }
    };
    order.enforce(&mut values, |value| value.only_score(1.0), new_pool);
    values
}

/// Recognises the step of each round after which the root's sums no longer change.
fn step_that_settles_sums(params: &CheckedParams, has_all_rows: bool) -> fn(&Step) -> bool {
    use Step::*;
    match (has_all_rows, params.weight_bounds) {
        (false, _) => |step| matches!(step, SampleRows(_)),
        (true, Some(_)) => |step| matches!(step, ClipWeights(_) | ComputeOneVsRestWeights(_)),
        (true, None) => |step| {
            matches!(step, MultiplyWeights(_) | ComputeGradients(_) | ComputeOneVsRestWeights(_))
        },
    }
}

impl CustomLearner<'_> {
    fn fit(
        &mut self,
        client: &mut Client,
        round: Round,
        target: &RoundTarget,
    ) -> Result<Predictions> {
        let ClassifiedRows { numbers, classes } = &self.training_rows;
        let read = |field| ReadRows { rows: numbers.clone(), field };
        let (counts, weights) =
            client.send_batch((read(RowField::SampleCount), read(RowField::Weight)))?;
        let (counts, weights) = (counts.into_values(), weights.into_values());

        let (mut rows, mut shares) = (Vec::new(), Vec::new());
        for (at, &number) in numbers.iter().enumerate() {
            // A row of an inactive class has no scale, and is left out.
            if let Some(scale) = target.weight_scales.get(usize::from(classes[at])) {
                let (share, copies) = ((weights[at] * scale).max(f64::MIN_POSITIVE), counts[at]);
                rows.extend(std::iter::repeat_n(
                    client.position_of(number) as u32,
                    copies as usize,
                ));
                shares.extend(std::iter::repeat_n(share, copies as usize));
            }
        }
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        shares.iter_mut().for_each(|share| *share /= mean);

        let spec = round.context.spec;
        self.learner.fit(TrainingSample {
            rows: &rows,
            weights: (!self.needs_resample).then_some(&shares),
            seed: mix(Purpose::Learner.key(spec.params.seed), round.index() as u64),
            round: (!spec.is_calibration_fold).then_some(round.index()),
        })
    }

    fn rows_as_leaves(
        &mut self,
        client: &mut Client,
        round: Round,
        predictions: &Predictions,
    ) -> Result<FittedLeaves> {
        let count = match predictions {
            Predictions::Classes(classes) => classes.len(),
            Predictions::Probabilities(shares) => shares.nrows(),
            Predictions::Values(values) => values.len(),
        };
        self.values = predictions.leaf_values(round.model, round.rate, count)?;
        client.send(IsolateRows)?;
        let numbers = 0..round.context.spec.prepared.rows;
        let value = |row: u64| self.values.get(client.position_of(row)).cloned();
        let Some(values) = numbers.clone().map(value).collect() else {
            return Err(Error::Data(format!(
                "the estimator made only {count} predictions, but every row needs one"
            )));
        };
        let leaf = |row: u64| NodeStats { node: row as NodeId + 1, ..NodeStats::default() };
        Ok(without_sums(numbers.map(leaf).collect(), values))
    }
}

impl FittedLearner {
    /// Completes a tree whose last partition was postponed.
    pub fn count_leaves(&mut self, client: &mut Client) -> Result<()> {
        let uncounted = std::mem::take(&mut self.uncounted);
        count_leaves(client, uncounted, &mut self.splits, &mut self.leaves.stats)
    }

    /// The round as the model keeps it, but for its normalizer. Its leaves must have been counted.
    pub fn into_tree(self, round: Round, target: &RoundTarget, outcome: &RoundOutcome) -> Tree {
        let (objective, leaves) = (&target.objective, &self.leaves);
        let stats = if self.splits.is_empty() { &[] } else { &leaves.stats[..] };
        let total_weight: f64 = stats.iter().map(|leaf| objective.weight(&leaf.sums)).sum();
        let total_cover = stats.iter().map(|leaf| leaf.counts.cover).sum::<u64>() as f64;
        let mut filled = stats.iter().enumerate().map(|(at, leaf)| Leaf {
            value: leaves.values[at].clone(),
            rows: leaf.sampled_rows(objective),
            cover: leaf.counts.cover as f64 / total_cover,
            weight: objective.weight(&leaf.sums) / total_weight,
            class_weights: class_weights(round, target, &leaf.sums, total_weight),
            squared_error: leaves.squared_errors.get(at).copied(),
        });
        let node = |split: Option<Split>| match split {
            Some(split) => Some(Node::Split(split)),
            None => filled.next().map(Node::Leaf),
        };
        Tree {
            vote: outcome.vote,
            rate: round.rate,
            error: outcome.error,
            log_normalizer: 0.0,
            nodes: self.splits.into_iter().filter_map(node).collect(),
        }
    }
}

/// Each class's part of a leaf's share of the weight. With a weight for each row and class,
/// that share is divided as the rows' weights for their own classes are.
fn class_weights(
    round: Round,
    target: &RoundTarget,
    sums: &[u64],
    total_weight: f64,
) -> Vec<(u32, f64)> {
    let objective = &target.objective;
    let own = |active: usize| match objective.channels {
        Channels::ClassWeights { .. } => sums[active] as f64 * objective.scales[active],
        Channels::OneVsRest { .. } => sums[2 * active + 1] as f64 * objective.scales[0],
        Channels::Gradients { .. } => 0.0,
    };
    let classes = &round.context.classes;
    let scale = objective.weight(sums) / (0..classes.len()).map(own).sum::<f64>() / total_weight;
    let present = classes.iter().enumerate().filter(|&(active, _)| own(active) > 0.0);
    present.map(|(active, &class)| (class as u32, own(active) * scale)).collect()
}
