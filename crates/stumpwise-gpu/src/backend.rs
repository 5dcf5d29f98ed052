//! The [`Backend`] on a GPU: it takes a table through its stages, and runs batches of steps.
//!
//! A batch is queued whole and waited for once. Only a step that has to be planned from an earlier
//! one's result waits sooner. A step that fails ends the fit, since it may be half done.

use std::sync::Arc;

use stumpwise::backend::{
    Backend, BinFeatures, DescribeTable, Done, EncodeTable, FetchRows, Location, Reply, RowStore,
    ShardCount, StartFit, Step, out_of_order,
};
use stumpwise::{
    CategoricalFeatures, Dataset, Error, Kind, Result, Schema, Target, Threads, limits,
};

use crate::cuda::{Gpu, Stream};
use crate::fit::{DeviceFit, QueuedReply};
use crate::table::{DeviceMatrix, DeviceTable, DeviceValues, Layouts};
use crate::validate;

/// Rows on an NVIDIA GPU. Dropping it frees all its device memory.
pub struct GpuBackend<'a> {
    store: RowStore<'a>,
    /// The features, if they are in an array of the caller's on the device and not in the store.
    borrowed: Option<Arc<DeviceValues>>,
    threads: Threads,
    stream: Stream,
    /// Each of these is made from the one before, and is dropped when that changes.
    table: Option<Arc<DeviceTable>>,
    layouts: Option<Arc<Layouts>>,
    fit: Option<DeviceFit>,
}

pub(crate) fn unsupported(what: &str) -> Error {
    Error::Unsupported(format!("device=cuda does not take {what}"))
}

const CUSTOM_LEARNER: &str = "an estimator other than the built-in trees";

impl<'a> GpuBackend<'a> {
    /// Holds a data set that will be copied to the GPU with this number.
    pub fn new(data: Dataset<'a>, gpu: u32, threads: Threads) -> Result<Self> {
        let gpu = Gpu::open(gpu)?;
        let _context = gpu.enter()?;
        Ok(Self {
            store: RowStore::new(data, 0),
            borrowed: None,
            threads,
            stream: Stream::new(gpu)?,
            table: None,
            layouts: None,
            fit: None,
        })
    }

    /// Trains on features that are on the GPU already, where they stay. `data` gives the target
    /// and weights, with a [featureless](stumpwise::Table::featureless) table.
    ///
    /// # Safety
    /// `matrix` must describe device memory that stays allocated and unchanged while this lives.
    pub unsafe fn on_device(
        matrix: DeviceMatrix,
        data: Dataset<'a>,
        gpu: u32,
        threads: Threads,
    ) -> Result<Self> {
        let ([rows, columns], targets) = (matrix.shape, data.table().rows());
        if rows != targets || !data.table().columns().is_empty() {
            return Err(Error::Data(format!(
                "the array has {rows} rows, but the target has {targets}"
            )));
        }
        limits::check("columns", columns, limits::COLUMNS)?;
        let mut backend = Self::new(data, gpu, threads)?;
        let _context = backend.stream.gpu.enter()?;
        let kept = backend.store.kept_rows();
        // SAFETY: the caller vouches for the memory, and the kept rows are among the target's.
        let values = unsafe { DeviceValues::borrowing(&mut backend.stream, &matrix, kept) }?;
        backend.borrowed = Some(Arc::new(values));
        Ok(backend)
    }

    fn describe(&self, step: &DescribeTable) -> Result<Reply> {
        let names_any =
            matches!(&step.categorical, CategoricalFeatures::Also(also) if !also.is_empty());
        if self.borrowed.is_some() && names_any {
            return Err(unsupported(
                "categorical_features for an array that is on the GPU: pass it from the host",
            ));
        }
        let mut summary = self.store.describe(step)?;
        if let Some(values) = &self.borrowed {
            summary.kinds = vec![Some(Kind::Number); values.columns().len()];
            summary.is_sparse = vec![false; values.columns().len()];
        }
        if summary.is_sparse.contains(&true) {
            return Err(unsupported("sparse columns: make them dense, or train on the CPU"));
        }
        if summary.kinds.is_empty() {
            return Err(unsupported(&format!("a table without columns, or {CUSTOM_LEARNER}")));
        }
        Ok(summary.into())
    }

    fn encode(&mut self, step: &EncodeTable) -> Result<Reply> {
        (self.table, self.layouts, self.fit) = (None, None, None);
        let mut step = step.clone();
        if self.borrowed.is_some() {
            step.schema = Arc::new(Schema { kinds: Vec::new(), ..(*step.schema).clone() });
        }
        self.store.encode(&step).map(|()| Done.into())
    }

    fn fetch(&mut self, step: &FetchRows) -> Result<Reply> {
        let mut fetched = self.store.fetch(step);
        if let Some(values) = self.borrowed.as_ref().filter(|_| step.with_features) {
            for piece in &mut fetched.0 {
                let all: Vec<u32> = (0..piece.content.table().rows() as u32).collect();
                piece.content =
                    piece.content.take_with(values.fetch(&mut self.stream, &step.rows)?, &all);
            }
        }
        Ok(fetched.into())
    }

    fn bin(&mut self, step: &BinFeatures) -> Result<Reply> {
        (self.table, self.layouts, self.fit) = (None, None, None);
        let (data, borrowed) = (self.store.data(), self.borrowed.clone());
        let (table, occupancy) =
            DeviceTable::new(&mut self.stream, data, borrowed, &step.binning, self.threads)?;
        self.table = Some(Arc::new(table));
        Ok(occupancy.into())
    }

    fn start(&mut self, step: &StartFit) -> Result<Reply> {
        self.fit = None;
        let (table, layouts) =
            self.table.clone().zip(self.layouts.clone()).ok_or_else(out_of_order)?;
        let classes = match self.store.data().target() {
            Target::Classes { labels, .. } => labels.len(),
            Target::Values(_) => 1,
        };
        validate::start(step, table.rows(), classes)?;
        let (fit, root) = DeviceFit::start(&mut self.stream, table, layouts, step)?;
        self.fit = Some(fit);
        Ok(root.into())
    }

    fn queue(&mut self, step: &Step) -> Result<QueuedReply> {
        let reply = match step {
            Step::DescribeTable(step) => self.describe(step)?,
            Step::CountShards(_) => ShardCount(1).into(),
            Step::EncodeTable(step) => self.encode(step)?,
            Step::FetchRows(step) => self.fetch(step)?,
            Step::BinFeatures(step) => self.bin(step)?,
            Step::SetBinning(step) => {
                (self.layouts, self.fit) = (None, None);
                let table = self.table.as_ref().ok_or_else(out_of_order)?;
                self.layouts = Some(Arc::new(Layouts::new(
                    &mut self.stream,
                    table,
                    Arc::clone(&step.binning),
                )?));
                Done.into()
            }
            Step::StartFit(step) => self.start(step)?,
            Step::IsolateRows(_) => return Err(unsupported(CUSTOM_LEARNER)),
            _ => return self.fit.as_mut().ok_or_else(out_of_order)?.queue(&mut self.stream, step),
        };
        Ok(QueuedReply::Ready(reply))
    }

    fn run(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        let queued = steps.iter().map(|step| self.queue(step)).collect::<Result<Vec<_>>>()?;
        if let Some(fit) = &mut self.fit {
            fit.nodes.receive_sizes(&mut self.stream)?;
        }
        queued.into_iter().map(|reply| reply.receive(&mut self.stream)).collect()
    }
}

impl Backend for GpuBackend<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        Ok(self.execute_batch(std::slice::from_ref(step))?.remove(0))
    }

    fn execute_batch(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        let _context = self.stream.gpu.enter()?;
        let replies = self.run(steps);
        let ended = self.stream.end_batch();
        replies.and_then(|replies| ended.map(|()| replies)).inspect_err(|_| self.fit = None)
    }

    fn location(&self) -> Location {
        Location::Device
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.store.kept_rows()
    }
}
