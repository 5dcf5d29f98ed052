//! Refuses a step that would take a kernel out of bounds.
//!
//! The trainer never sends one, but steps are public and safe to build. This module checks rows,
//! features, bins and lengths. Nodes are checked where the tree is kept, in `fit/nodes.rs`.

use stumpwise::backend::{
    BinQuery, Channels, GradientSource, INACTIVE, LeafTerm, NodePartition, PrunedCost, StartFit,
    Step,
};
use stumpwise::{Result, SplitRule, limits};

use crate::cuda::failure;
use crate::fit::{DeviceFit, loss_kind};
use crate::kernels::LossKind;

/// A bin has 16 bits, so no shift or resolution is larger.
pub const MAX_SHIFT: u8 = 16;

pub fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(failure(format_args!("invalid step: {problem}"))) }
}

pub fn rows_exist(numbers: &[u64], rows: usize) -> Result<()> {
    require(numbers.iter().all(|&number| number < rows as u64), "a row is not in the table")
}

fn has_length<T>(list: &[T], length: usize) -> Result<()> {
    require(list.len() == length, "a list has the wrong length")
}

/// `classes` is the number of classes in the schema, which is 1 in regression.
pub fn start(step: &StartFit, rows: usize, classes: usize) -> Result<()> {
    rows_exist(&step.held_out, rows)?;
    has_length(&step.active_class_of, classes)?;
    let active = step.active_classes();
    let is_known = |&class: &u16| class == INACTIVE || usize::from(class) < active;
    let are_numbered = step.active_class_of.iter().all(is_known);
    require(are_numbered && (1..=limits::CLASSES).contains(&active), "a class is out of range")?;
    let suits = match step.channels {
        Channels::ClassWeights { classes, .. } | Channels::OneVsRest { classes } => {
            classes == active
        }
        Channels::Gradients { outputs } => outputs == 1 || outputs == active,
    };
    let has_tree_for_each =
        step.channels == Channels::Gradients { outputs: 1 } && step.scores_per_row == active;
    let suits =
        suits && (has_tree_for_each || step.scores_per_row == step.channels.scores_per_row());
    require(suits, "the channels do not suit the classes")
}

/// Checks a step that comes after the start of a fit.
pub fn step(step: &Step, fit: &DeviceFit) -> Result<()> {
    let classes = fit.state.active_classes as usize;
    let outputs = fit.state.outputs as usize;
    let has_gradients = matches!(fit.channels, Channels::Gradients { .. });
    let is_regression = has_gradients && outputs == 1 && fit.state.targets.len() > 0;
    let suits = |holds| require(holds, "it does not suit this fit");
    match step {
        Step::Refine(step) => {
            let mut queries = step.requests.iter().flat_map(|request| &request.queries);
            queries.try_for_each(|query| bin_query(query, fit))
        }
        Step::PruneCells(step) => {
            suits(has_gradients == matches!(step.cost, PrunedCost::Newton { .. }))?;
            step.requests.iter().try_for_each(|request| {
                has_length(&request.scales, fit.channels.width_without_count())?;
                request.features.iter().try_for_each(|&feature| feature_exists(feature, fit))
            })
        }
        Step::PartitionNodes(step) => step.partitions.iter().try_for_each(|own| split(own, fit)),
        Step::MultiplyWeights(step) => has_length(&step.factors, step.leaves.len() * classes),
        Step::ClipWeights(step) => {
            has_length(&step.low, classes).and(has_length(&step.high, classes))
        }
        Step::SampleRows(step) => {
            has_length(&step.rates, classes).and(has_length(&step.min_weights, classes))
        }
        Step::ReadRows(step) => rows_exist(&step.rows, fit.table.rows()),
        Step::AddScores(step) => has_length(&step.values, step.leaves.len() * outputs),
        Step::ComputeGradients(step) => {
            suits(has_gradients)?;
            has_length(&step.class_factors, classes)?;
            match &step.source {
                GradientSource::Kept { .. } => suits(fit.channels.scores_per_row() == 1),
                _ if outputs != fit.channels.scores_per_row() => suits(false),
                GradientSource::Loss { loss, .. } => suits(match loss_kind(*loss)? {
                    LossKind::SquaredError | LossKind::Huber => is_regression,
                    other => matches!(other, LossKind::LogLoss),
                }),
                GradientSource::Given { negative_gradients, hessians } => {
                    let length = fit.table.rows() * outputs;
                    has_length(negative_gradients, length).and(has_length(hessians, length))
                }
            }
        }
        Step::ComputeOneVsRestWeights(step) => {
            suits(matches!(fit.channels, Channels::OneVsRest { .. }))?;
            has_length(&step.class_factors, classes)
        }
        Step::BucketResiduals(step) => {
            suits(is_regression)?;
            let mut counts = step.queries.iter().map(|query| query.buckets);
            let total =
                counts.try_fold(0u32, |sum, count| sum.checked_add(count).filter(|_| count > 0));
            require(total.is_some(), "there are no buckets, or too many")
        }
        Step::EvaluateLoss(step) => {
            has_length(&step.class_factors, classes)?;
            suits(match loss_kind(step.loss)? {
                LossKind::LogLoss => has_gradients,
                LossKind::Exponential => has_gradients && outputs == 1,
                _ => is_regression,
            })
        }
        Step::SumLeafTerms(step) => {
            has_length(&step.class_factors, classes)?;
            match &step.term {
                LeafTerm::Hessian { .. } => Ok(()),
                LeafTerm::ClippedResidual { centres, .. } => {
                    suits(is_regression).and(has_length(centres, step.leaves.len()))
                }
            }
        }
        Step::AddToOneScore(step) => {
            suits(step.output < outputs).and(has_length(&step.values, step.leaves.len()))
        }
        Step::AddRowScores(step) => has_length(&step.values, fit.table.rows() * outputs),
        Step::MaxAbsError(step) => {
            suits(is_regression).and(has_length(&step.values, step.leaves.len()))
        }
        Step::SumR2Loss(_) | Step::UpdateR2Weights(_) => suits(is_regression),
        _ => Ok(()),
    }
}

fn feature_exists(feature: u32, fit: &DeviceFit) -> Result<()> {
    require((feature as usize) < fit.table.features(), "a feature is not in the table")
}

fn bin_query(query: &BinQuery, fit: &DeviceFit) -> Result<()> {
    feature_exists(query.feature, fit)?;
    let bins = fit.table.occupancy[query.feature as usize].bins;
    let is_in_range = query.first <= query.last && usize::from(query.last) < bins;
    require(is_in_range && query.shift <= Some(MAX_SHIFT), "a query's bins are out of range")
}

fn split(partition: &NodePartition, fit: &DeviceFit) -> Result<()> {
    let feature = partition.condition.feature;
    feature_exists(feature, fit)?;
    let has_categories = fit.layouts.binning.features[feature as usize].is_categorical;
    let is_threshold = matches!(partition.condition.rule, SplitRule::AtMost(_));
    require(has_categories || is_threshold, "a feature of numbers is split by category")
}
