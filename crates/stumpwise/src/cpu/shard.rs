//! A run of rows on one thread, and the dispatch of its steps.
//!
//! A shard has two halves. [`ShardData`] is what no step of a fit changes: the table and its bins.
//! [`FitState`] is everything else. Each step is a method of the second that is lent the first.

use std::ops::Range;
use std::sync::Arc;

use stumpwise_model::{Column, Dataset, Result, Threads};

use super::batch::RowBatch;
use super::binned::{BinnedRows, FeatureGroup};
use super::buffer::BufferPool;
use super::refine::RefineScratch;
use super::state::FitState;
use crate::backend::{
    Backend, BinOccupancy, Binning, Done, LeafRows, Reply, RowStore, Step, Survivors, out_of_order,
};

/// Each is written by a thread of its own, so none shares a cache line with another.
#[repr(align(128))]
pub struct Shard<'a> {
    parts: ShardParts<'a>,
    /// `None` until a fit starts.
    state: Option<FitState>,
    batch: RowBatch,
    refine_scratch: RefineScratch,
}

/// What a [`ShardData`] borrows.
struct ShardParts<'a> {
    store: Arc<RowStore<'a>>,
    /// Its rows, counted from the store's first.
    rows: Range<usize>,
    binned: Arc<BinnedRows>,
    /// The feature groups that it keeps histograms of.
    groups: Range<usize>,
    binning: Arc<Binning>,
    pool: BufferPool,
}

impl ShardParts<'_> {
    fn data(&self) -> ShardData<'_> {
        ShardData {
            dataset: self.store.data(),
            offset: self.rows.start,
            rows: self.rows.len(),
            first_row_number: self.store.range().start + self.rows.start as u64,
            binned: &self.binned,
            binning: &self.binning,
            pool: &self.pool,
            groups: &self.binned.groups[self.groups.clone()],
            first_group: self.groups.start,
        }
    }
}

/// A clone shares the bins, and has no fit.
impl Clone for Shard<'_> {
    fn clone(&self) -> Self {
        let ShardParts { store, rows, binned, groups, binning, .. } = &self.parts;
        let mut clone = Self::of_binned(store.clone(), rows.clone(), binned.clone());
        (clone.parts.groups, clone.parts.binning) = (groups.clone(), binning.clone());
        clone
    }
}

impl<'a> Shard<'a> {
    /// Bins some rows, in feature groups that each lie within one of the blocks.
    pub fn new(
        store: Arc<RowStore<'a>>,
        rows: Range<usize>,
        binning: &Binning,
        blocks: &[Range<usize>],
        threads: Threads,
    ) -> Result<Self> {
        let binned = BinnedRows::new(store.data().table(), rows.clone(), binning, blocks, threads)?;
        Ok(Self::of_binned(store, rows, Arc::new(binned)))
    }

    fn of_binned(store: Arc<RowStore<'a>>, rows: Range<usize>, binned: Arc<BinnedRows>) -> Self {
        let (groups, binning, pool) =
            (0..binned.groups.len(), Arc::default(), BufferPool::default());
        Self {
            parts: ShardParts { store, rows, binned, groups, binning, pool },
            state: None,
            batch: RowBatch::default(),
            refine_scratch: RefineScratch::default(),
        }
    }

    /// A clone that keeps the histograms of these features only.
    pub fn for_features(&self, features: &Range<usize>) -> Self {
        let (groups, mut clone) = (&self.parts.binned.groups, self.clone());
        let group_at = |feature| groups.partition_point(|group| group.features.start < feature);
        clone.parts.groups = group_at(features.start)..group_at(features.end);
        clone
    }

    pub fn occupancy(&self) -> BinOccupancy {
        self.parts.binned.occupancy()
    }

    /// Its two halves, once a fit has started.
    pub fn halves(&self) -> Option<(&FitState, ShardData<'_>)> {
        Some((self.state.as_ref()?, self.parts.data()))
    }

    /// Its part of [`LocalRows::set_leaves`](crate::backend::LocalRows::set_leaves).
    pub fn set_leaves(&mut self, leaves: &[LeafRows], replaces_tree: bool) {
        let data = self.parts.data();
        self.state.iter_mut().for_each(|state| state.set_leaves(data, leaves, replaces_tree));
    }
}

impl Backend for Shard<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        if let Step::SetBinning(step) = step {
            self.parts.binning = step.binning.clone();
            return Ok(Done.into());
        }
        let Self { parts, state, batch, refine_scratch } = self;
        let data = parts.data();
        if let Step::StartFit(step) = step {
            // The last fit's memory is freed before the new one's is taken.
            *state = None;
            let classes = parts.store.active_classes(step, parts.rows.clone());
            return Ok(state.insert(FitState::new(data, step, classes)?).root_counts().into());
        }
        let state = state.as_mut().ok_or_else(out_of_order)?;
        Ok(match step {
            Step::BuildHistograms(step) => state.build_histograms(data, step, batch)?.into(),
            Step::Refine(step) => state.refine(data, step, batch, refine_scratch)?.into(),
            // The host is as quick at this as a shard would be.
            Step::PruneCells(step) => Survivors(vec![None; step.requests.len()]).into(),
            Step::PartitionNodes(step) => state.partition_nodes(data, step).into(),
            Step::IsolateRows(_) => state.isolate_rows(data).into(),
            Step::SumLeaves(step) => state.sum_leaves(step, batch)?.into(),
            Step::MultiplyWeights(step) => state.multiply_weights(data, step, batch)?.into(),
            Step::ClipWeights(step) => state.clip_weights(data, step, batch)?.into(),
            Step::SampleRows(step) => state.sample_rows(data, step, batch)?.into(),
            Step::ReadRows(step) => state.read_rows(data, step)?.into(),
            Step::AddScores(step) => state.add_scores(data, step)?.into(),
            Step::ComputeGradients(step) => state.compute_gradients(data, step)?.into(),
            Step::ComputeOneVsRestWeights(step) => state.compute_one_vs_rest(data, step)?.into(),
            Step::BucketResiduals(step) => state.bucket_residuals(data, step).into(),
            Step::EvaluateLoss(step) => state.evaluate_loss(data, step)?.into(),
            Step::SumLeafTerms(step) => state.sum_leaf_terms(data, step)?.into(),
            Step::AddToOneScore(step) => state.add_to_one_score(step).into(),
            Step::AddRowScores(step) => state.add_row_scores(data, step).into(),
            Step::MaxAbsError(step) => state.max_abs_error(data, step).into(),
            Step::SumR2Loss(step) => state.sum_r2_loss(step).into(),
            Step::UpdateR2Weights(step) => state.update_r2_weights(step).into(),
            _ => return Err(out_of_order()),
        })
    }
}

/// What a shard's steps read but never change.
#[derive(Clone, Copy)]
pub struct ShardData<'s> {
    /// The rows of all shards of this back end.
    dataset: &'s Dataset<'s>,
    /// The position there of the shard's first row.
    offset: usize,
    /// How many rows the shard has.
    pub rows: usize,
    /// The first one's row number, which counts the rows of other back ends too.
    pub first_row_number: u64,
    pub binned: &'s BinnedRows,
    pub binning: &'s Binning,
    pub pool: &'s BufferPool,
    /// The feature groups that have histograms here, and the position of the first among all.
    pub groups: &'s [FeatureGroup],
    pub first_group: usize,
}

impl<'s> ShardData<'s> {
    /// A row's value of a feature.
    #[inline]
    pub fn value(&self, feature: usize, row: u32) -> f64 {
        self.dataset.table().columns()[feature].get(self.offset + row as usize)
    }

    /// Appends these rows' values of a feature.
    pub fn read_values(&self, feature: usize, rows: &[u32], values: &mut Vec<f64>) {
        let rows = rows.iter().map(|&row| self.offset + row as usize);
        match &self.dataset.table().columns()[feature] {
            Column::F32(column) => values.extend(rows.map(|row| f64::from(column[row]))),
            Column::F64(column) => values.extend(rows.map(|row| column[row])),
            column => values.extend(rows.map(|row| column.get(row))),
        }
    }

    /// The rows' sample weights, or `None` if all are 1.
    #[inline]
    pub fn sample_weights(&self) -> Option<&'s [f64]> {
        self.dataset.weights().map(|weights| &weights[self.offset..][..self.rows])
    }

    /// The rows' targets in regression, and otherwise nothing.
    pub fn targets(&self) -> &'s [f64] {
        let targets = self.dataset.target().values();
        targets.get(self.offset..self.offset + self.rows).unwrap_or_default()
    }
}
