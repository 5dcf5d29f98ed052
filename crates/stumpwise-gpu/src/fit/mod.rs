//! One fit on the device: what it knows of each row, and the steps on that.
//!
//! Rows stay in their order, and each is labelled with its leaf. Every step is then a pass or two
//! over contiguous arrays, however many nodes it names. Only for histograms are rows partitioned
//! into a list for each node.
//!
//! Every launch here relies on [`validate::step`] having passed, and on these invariants:
//!
//! - The arrays of [`RowState`] have the table's padded number of rows.
//! - A row's class is below `active_classes` and its node is a leaf in [`Nodes`], or else they are
//!   `INACTIVE` and `NONE`, as they are for the padding.
//! - A stored histogram has all channels of all cells of its layout.

mod histograms;
mod losses;
mod nodes;
mod partition;
mod prune;
mod refine;
mod scores;
mod tiles;
mod weights;

use std::collections::HashMap;
use std::sync::Arc;

use stumpwise::Result;
use stumpwise::backend::{Channels, NodeId, Reply, RootCounts, StartFit, Step, out_of_order};

use self::histograms::Histogram;
use self::losses::KeptDerivatives;
use self::nodes::Nodes;
pub use self::scores::loss_kind;
use crate::cuda::{Buffer, Download, Grid, Slice, Stream};
use crate::kernels::{self, ListEntry, RowState, StartFitArgs, grid_for};
use crate::table::{DeviceTable, Layouts};
use crate::validate;

/// Makes a reply of the numbers that a kernel wrote.
type Decoder = Box<dyn FnOnce(&[u64]) -> Reply>;

/// The reply to a step that the device may still be working on.
pub enum QueuedReply {
    Ready(Reply),
    Pending(Download<u64>, Decoder),
}

impl QueuedReply {
    /// The reply that `decode` makes of what `out` holds once the work so far is done.
    fn of<R: Into<Reply>>(
        stream: &mut Stream,
        out: Slice<u64>,
        decode: impl FnOnce(&[u64]) -> R + 'static,
    ) -> Result<Self> {
        Ok(Self::Pending(stream.download(out)?, Box::new(|numbers| decode(numbers).into())))
    }

    pub fn receive(self, stream: &mut Stream) -> Result<Reply> {
        match self {
            Self::Ready(reply) => Ok(reply),
            Self::Pending(download, decode) => stream.receive(&download).map(decode),
        }
    }
}

/// The memory behind a [`RowState`].
struct RowBuffers {
    classes: Buffer<u16>,
    nodes: Buffer<u32>,
    weights: Buffer<f64>,
    scores: Buffer<f64>,
    contributions: Buffer<u64>,
    /// Allocated when rows are first sampled.
    sample_counts: Option<Buffer<u32>>,
}

pub struct DeviceFit {
    pub table: Arc<DeviceTable>,
    pub layouts: Arc<Layouts>,
    pub channels: Channels,
    pub state: RowState,
    pub nodes: Nodes,
    buffers: RowBuffers,
    /// Allocated when a loss is first evaluated.
    derivatives: Option<KeptDerivatives>,
    /// The sums of the quantized weights, by class.
    weight_totals: Buffer<u64>,
    /// Room to list every row once.
    list_entries: Buffer<ListEntry>,
    histograms: HashMap<NodeId, Histogram>,
}

impl RowBuffers {
    fn new(stream: &mut Stream, rows: usize, step: &StartFit) -> Result<Self> {
        let channels = step.channels;
        let has_own = !matches!(channels, Channels::ClassWeights { .. });
        let buffers = Self {
            classes: stream.allocate(rows)?,
            nodes: stream.allocate(rows)?,
            weights: stream.allocate(rows)?,
            scores: stream.allocate(rows * step.scores_per_row)?,
            contributions: stream.allocate(if has_own { rows * channels.width() } else { 0 })?,
            sample_counts: None,
        };
        stream.fill_zero(buffers.scores.slice()).map(|()| buffers)
    }

    fn view(&self, table: &DeviceTable, step: &StartFit) -> RowState {
        RowState {
            classes: self.classes.slice(),
            nodes: self.nodes.slice(),
            weights: self.weights.slice(),
            scores: self.scores.slice(),
            contributions: self.contributions.slice(),
            sample_counts: Slice::default(),
            targets: table.targets.slice(),
            sample_weights: table.sample_weights.slice(),
            weight_unit: step.weight_unit,
            active_classes: step.active_classes() as u32,
            width: step.channels.width() as u32,
            outputs: step.scores_per_row as u32,
            is_one_vs_rest: matches!(step.channels, Channels::OneVsRest { .. }).into(),
        }
    }
}

impl DeviceFit {
    /// `step` must have passed [`validate::start`].
    pub fn start(
        stream: &mut Stream,
        table: Arc<DeviceTable>,
        layouts: Arc<Layouts>,
        step: &StartFit,
    ) -> Result<(Self, RootCounts)> {
        let (padded_rows, classes) = (table.view.padded_rows as usize, step.active_classes());
        let buffers = RowBuffers::new(stream, padded_rows, step)?;
        let args = StartFitArgs {
            state: buffers.view(&table, step),
            rows: table.view.rows,
            labels: table.labels.slice(),
            active_class_of: stream.stage(&step.active_class_of)?,
            held_out: stream.stage(&step.held_out)?,
            root_counts: stream.zeros(2 * classes)?,
        };
        let all_rows = grid_for(stream.gpu, padded_rows);
        // SAFETY: every label has an entry in `active_class_of`, each of those is in range, and
        // the rows that are held out exist.
        unsafe {
            stream.launch(kernels::assign_classes, all_rows, &args)?;
            stream.launch(
                kernels::hold_out_rows,
                grid_for(stream.gpu, step.held_out.len()),
                &args,
            )?;
            stream.launch(kernels::start_rows, all_rows, &args)?;
        }
        let mut rows_by_class = stream.read(args.root_counts)?;
        let cover_by_class = rows_by_class.split_off(classes);
        let fit = Self {
            channels: step.channels,
            state: args.state,
            nodes: Nodes::new(rows_by_class.iter().sum()),
            buffers,
            derivatives: None,
            weight_totals: stream.upload(&cover_by_class)?,
            list_entries: stream.allocate(table.rows())?,
            histograms: HashMap::new(),
            table,
            layouts,
        };
        Ok((fit, RootCounts { rows_by_class, cover_by_class }))
    }

    pub fn queue(&mut self, stream: &mut Stream, step: &Step) -> Result<QueuedReply> {
        validate::step(step, self)?;
        match step {
            Step::BuildHistograms(step) => self.build_histograms(stream, step),
            Step::Refine(step) => self.refine(stream, step),
            Step::PruneCells(step) => self.prune_cells(stream, step),
            Step::PartitionNodes(step) => self.partition(stream, step),
            Step::SumLeaves(step) => self.sum_leaves(stream, step),
            Step::MultiplyWeights(step) => self.multiply_weights(stream, step),
            Step::ClipWeights(step) => self.clip_weights(stream, step),
            Step::SampleRows(step) => self.sample_rows(stream, step),
            Step::ReadRows(step) => self.read_rows(stream, step),
            Step::AddScores(step) => self.add_scores(stream, step),
            Step::ComputeGradients(step) => self.compute_gradients(stream, step),
            Step::ComputeOneVsRestWeights(step) => self.compute_one_vs_rest_weights(stream, step),
            Step::BucketResiduals(step) => self.bucket_residuals(stream, step),
            Step::EvaluateLoss(step) => self.evaluate_loss(stream, step),
            Step::SumLeafTerms(step) => self.sum_leaf_terms(stream, step),
            Step::AddToOneScore(step) => self.add_to_one_score(stream, step),
            Step::AddRowScores(step) => self.add_row_scores(stream, step),
            Step::MaxAbsError(step) => self.max_abs_error(stream, step),
            Step::SumR2Loss(step) => self.sum_r2_loss(stream, step),
            Step::UpdateR2Weights(step) => self.update_r2_weights(stream, step),
            _ => Err(out_of_order()),
        }
    }

    /// The grid of a pass over all rows.
    fn row_grid(&self, stream: &Stream) -> Grid {
        // A thread takes several rows at a time.
        grid_for(stream.gpu, self.state.nodes.len() / 4)
    }

    /// The number of channels.
    fn width(&self) -> usize {
        self.channels.width()
    }
}
