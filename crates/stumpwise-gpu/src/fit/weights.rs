//! Changes weights, samples rows, and reads what is known of them.
//!
//! AdaBoost changes the weights of fewer than half of the rows in a round. So the root's histogram
//! is *carried* over: the rows that changed are listed, and only their changes are summed.

use stumpwise::Result;
use stumpwise::backend::{
    ClipWeights, MultiplyWeights, ROOT, ReadRows, RootSums, RowField, RowValues, SampleRows,
    ShardPiece, WeightTotals,
};

use super::{DeviceFit, QueuedReply};
use crate::cuda::{Slice, Stream};
use crate::kernels::{
    self, ClipWeightsArgs, MultiplyWeightsArgs, ReadRowsArgs, SampleRowsArgs, WeightChanges,
    grid_for,
};

impl DeviceFit {
    pub(super) fn multiply_weights(
        &mut self,
        stream: &mut Stream,
        step: &MultiplyWeights,
    ) -> Result<QueuedReply> {
        let args = MultiplyWeightsArgs {
            changes: self.begin_weight_changes(stream)?,
            leaves: self.nodes.index(stream, &step.leaves)?,
            factors: stream.stage(&step.factors)?,
        };
        // SAFETY: there is a factor for each leaf and class, and only training rows are listed.
        unsafe { stream.launch(kernels::multiply_weights, self.row_grid(stream), &args) }?;
        self.end_weight_changes(stream, &args.changes)
    }

    pub(super) fn clip_weights(
        &mut self,
        stream: &mut Stream,
        step: &ClipWeights,
    ) -> Result<QueuedReply> {
        let args = ClipWeightsArgs {
            changes: self.begin_weight_changes(stream)?,
            low: stream.stage(&step.low)?,
            high: stream.stage(&step.high)?,
        };
        // SAFETY: there are bounds for each class, and only training rows are listed.
        unsafe { stream.launch(kernels::clip_weights, self.row_grid(stream), &args) }?;
        self.end_weight_changes(stream, &args.changes)
    }

    /// Asks for a list of the changes if the root's histogram is made of all rows' weights.
    fn begin_weight_changes(&mut self, stream: &mut Stream) -> Result<WeightChanges> {
        if self.state.contributions.len() > 0 || self.state.sample_counts.len() > 0 {
            self.histograms.remove(&ROOT);
        }
        let is_carried = self.histograms.contains_key(&ROOT);
        let room = Vec::from_iter(is_carried.then_some(self.nodes.rows(ROOT)?));
        Ok(WeightChanges {
            table: self.table.view,
            state: self.state,
            totals: self.weight_totals.slice(),
            lists: self.empty_lists(stream, &room)?,
        })
    }

    fn end_weight_changes(
        &self,
        stream: &mut Stream,
        changes: &WeightChanges,
    ) -> Result<QueuedReply> {
        self.subtract_from_root(stream, changes.lists)?;
        self.weight_totals(stream)
    }

    pub(super) fn weight_totals(&self, stream: &mut Stream) -> Result<QueuedReply> {
        QueuedReply::of(stream, self.weight_totals.slice(), |totals| WeightTotals(totals.to_vec()))
    }

    pub(super) fn sample_rows(
        &mut self,
        stream: &mut Stream,
        step: &SampleRows,
    ) -> Result<QueuedReply> {
        let counts = match self.buffers.sample_counts.take() {
            Some(counts) => counts,
            None => stream.allocate(self.state.nodes.len())?,
        };
        self.state.sample_counts = self.buffers.sample_counts.insert(counts).slice();
        self.histograms.remove(&ROOT);
        let args = SampleRowsArgs {
            state: self.state,
            key: step.key,
            by_weight: step.by_weight.into(),
            rates: stream.stage(&step.rates)?,
            min_weights: stream.stage(&step.min_weights)?,
            root_sums: stream.zeros(self.width())?,
        };
        // SAFETY: there is a rate and a least weight for each class, and a sum for each channel.
        unsafe { stream.launch(kernels::sample_rows, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.root_sums, |sums| RootSums(sums.to_vec()))
    }

    pub(super) fn read_rows(&self, stream: &mut Stream, step: &ReadRows) -> Result<QueuedReply> {
        let (source, per_row) = match step.field {
            RowField::Weight => (self.state.weights, 1),
            RowField::SampleCount => (Slice::default(), 1),
            RowField::Scores => (self.state.scores, self.state.outputs as usize),
        };
        let args = ReadRowsArgs {
            state: self.state,
            rows: stream.stage(&step.rows)?,
            source,
            per_row: per_row as u64,
            values: stream.scratch(step.rows.len() * per_row)?,
        };
        // SAFETY: the rows exist, and the source has `per_row` numbers for each.
        unsafe {
            stream.launch(kernels::read_rows, grid_for(stream.gpu, args.values.len()), &args)
        }?;
        let piece = ShardPiece { first_row: 0, content: stream.read(args.values)? };
        Ok(QueuedReply::Ready(RowValues(vec![piece]).into()))
    }
}
