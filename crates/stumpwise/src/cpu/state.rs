//! What a shard keeps during a fit: each row's class, weight, scores and sample count, and the
//! nodes of the tree being grown.
//!
//! # Invariants
//!
//! - A row that takes no part in the fit has the class [`INACTIVE`] and is in no node.
//! - The root always has all other rows. Any other node gives its rows up when it is partitioned.
//! - `weight_totals` is the sum of the quantized `weights` of each class, while the channels are
//!   class weights.
//! - If the root has a histogram, it is that of the current contributions and sample. A step that
//!   changes either must update it or release it.

use std::sync::OnceLock;

use stumpwise_model::Result;
use stumpwise_model::support::check_memory;

use super::buffer::AlignedBuffer;
use super::histogram::NodeHistogram;
use super::losses::KeptDerivatives;
use super::row_set::RowSet;
use super::shard::ShardData;
use crate::backend::quantize::{MIN_WEIGHT, quantize_weight};
use crate::backend::{
    Channels, ContributionPair, INACTIVE, NodeCounts, NodeId, ROOT, ReadRows, RootCounts, RowField,
    RowValues, ShardPiece, StartFit, rows_within,
};
use crate::bitmask::set_bit;

/// With up to this many classes, each has a mask of its rows, which selects them from a large node
/// 64 at a time. `benchmarks.grid --groups Classes` measures it.
const MAX_MASKED_CLASSES: usize = 32;

/// A shard's part of a node.
#[derive(Default)]
pub struct ShardNode {
    pub rows: RowSet,
    /// Those of them that are in the sample, once they were asked for.
    pub sampled_rows: OnceLock<RowSet>,
    pub counts: NodeCounts,
    pub histogram: NodeHistogram,
}

/// What a fit knows of each row and node.
pub struct FitState {
    pub channels: Channels,
    /// See [`StartFit::weight_unit`].
    pub weight_unit: f64,
    /// Each row's active class.
    pub classes: Vec<u16>,
    pub active_classes: usize,
    /// For each active class a mask of its rows, or nothing past [`MAX_MASKED_CLASSES`].
    pub class_masks: Vec<Vec<u64>>,
    pub weights: AlignedBuffer<f64>,
    /// The quantized weights, summed by class.
    pub weight_totals: Vec<u64>,
    /// For each row in turn, its [scores](StartFit::scores_per_row).
    pub scores: AlignedBuffer<f64>,
    pub scores_per_row: usize,
    /// Those of the last [`EvaluateLoss`](crate::backend::EvaluateLoss).
    pub derivatives: Option<KeptDerivatives>,
    /// For each row in turn, its contributions to each output. It stays empty for class weights,
    /// where the contribution follows from the weight.
    pub contributions: AlignedBuffer<ContributionPair>,
    /// How many times each row counts, or nothing if every row counts once.
    pub sample_counts: Vec<u32>,
    /// A mask of the rows that count, or nothing likewise.
    pub sample_mask: Vec<u64>,
    pub nodes: Vec<ShardNode>,
}

impl FitState {
    /// The state in which a fit starts, for rows of these active classes.
    pub fn new(data: ShardData, start: &StartFit, classes: Vec<u16>) -> Result<Self> {
        let (active_classes, sample_weights) = (start.active_classes(), data.sample_weights());
        let mut weights = AlignedBuffer::zeroed("the weights of all rows", data.rows)?;
        let mut root_mask = vec![0; data.rows.div_ceil(64)];
        let masked_classes = if active_classes <= MAX_MASKED_CLASSES { active_classes } else { 0 };
        let mut class_masks = vec![root_mask.clone(); masked_classes];
        let mut rows_by_class = vec![0; active_classes];
        let mut weight_totals = vec![0; active_classes];
        for (row, (&class, weight)) in classes.iter().zip(&mut *weights).enumerate() {
            if class == INACTIVE {
                continue;
            }
            let class = usize::from(class);
            let sample_weight = sample_weights.map_or(1.0, |weights| weights[row]);
            *weight = (sample_weight * start.weight_unit).max(MIN_WEIGHT);
            rows_by_class[class] += 1;
            weight_totals[class] += quantize_weight(*weight);
            set_bit(&mut root_mask, row as u32);
            if let Some(mask) = class_masks.get_mut(class) {
                set_bit(mask, row as u32);
            }
        }
        let counts = NodeCounts { rows_by_class, cover: weight_totals.iter().sum() };
        let rows = RowSet::Mask { words: root_mask, count: counts.rows() as usize };
        // Both are allocated now, so that a fit that lacks the memory fails before it does any work.
        let contributions = AlignedBuffer::zeroed(
            "the gradients or weights of all rows and classes",
            data.rows * start.channels.scores_per_row(),
        )?;
        let scores = AlignedBuffer::zeroed(
            "the scores of all rows and classes",
            data.rows * start.scores_per_row,
        )?;
        Ok(Self {
            channels: start.channels,
            weight_unit: start.weight_unit,
            classes,
            active_classes,
            class_masks,
            weights,
            weight_totals,
            scores,
            scores_per_row: start.scores_per_row,
            derivatives: None,
            contributions,
            sample_counts: Vec::new(),
            sample_mask: Vec::new(),
            nodes: vec![ShardNode { rows, counts, ..ShardNode::default() }],
        })
    }

    /// The reply to [`StartFit`], while the weights are still the sample weights.
    pub fn root_counts(&self) -> RootCounts {
        RootCounts {
            rows_by_class: self.nodes[ROOT as usize].counts.rows_by_class.clone(),
            cover_by_class: self.weight_totals.clone(),
        }
    }

    /// Whether a row's only contribution is its quantized weight.
    #[inline]
    pub fn sums_weights(&self) -> bool {
        matches!(self.channels, Channels::ClassWeights { .. })
    }

    /// A node, which is empty if this shard never had rows in it.
    pub fn node_mut(&mut self, node: NodeId) -> &mut ShardNode {
        if self.nodes.len() <= node as usize {
            self.nodes.resize_with(node as usize + 1, ShardNode::default);
        }
        &mut self.nodes[node as usize]
    }

    /// Those of a node's rows that are in the sample.
    pub fn sampled_rows(&self, id: NodeId) -> &RowSet {
        match self.nodes.get(id as usize) {
            Some(node) if !self.sample_mask.is_empty() => {
                node.sampled_rows.get_or_init(|| node.rows.within(&self.sample_mask).compacted())
            }
            _ => rows_of(&self.nodes, id),
        }
    }

    /// Takes the mask of a new sample, in which nothing means all rows, and returns the last.
    pub fn replace_sample_mask(&mut self, mask: Vec<u64>) -> Vec<u64> {
        self.nodes.iter_mut().for_each(|node| node.sampled_rows = OnceLock::new());
        std::mem::replace(&mut self.sample_mask, mask)
    }

    pub fn read_rows(&self, data: ShardData, step: &ReadRows) -> Result<RowValues> {
        let first_row = data.first_row_number;
        let rows = rows_within(&step.rows, first_row..first_row + data.rows as u64);
        let rows = rows.map(|row| row as usize);
        let outputs = self.scores_per_row;
        let content = match step.field {
            RowField::Weight => rows.map(|row| self.weights[row]).collect(),
            RowField::SampleCount => {
                rows.map(|row| self.sample_counts.get(row).map_or(1.0, |&n| n.into())).collect()
            }
            RowField::Scores => {
                check_memory::<f64>(
                    "the scores of all rows and classes",
                    &[step.rows.len().min(data.rows), outputs],
                )?;
                rows.flat_map(|row| &self.scores[row * outputs..][..outputs]).copied().collect()
            }
        };
        Ok(RowValues(vec![ShardPiece { first_row, content }]))
    }
}

/// All rows of a node, which are none if the shard never heard of it. It takes the nodes alone so
/// that the caller can change the rest of the state meanwhile.
pub fn rows_of(nodes: &[ShardNode], node: NodeId) -> &RowSet {
    static EMPTY: RowSet = RowSet::List(Vec::new());
    nodes.get(node as usize).map_or(&EMPTY, |node| &node.rows)
}
