//! [`Rows`] on a GPU.

use std::sync::Arc;

use stumpwise::rows::{Grid, Reply, Rows, Step, Store};
use stumpwise::{
    CategoricalFeatures, Dataset, Error, Kind, Result, Schema, Target, Threads, limits,
};

use crate::driver::{Gpu, failure};
use crate::queue::Queue;
use crate::state::{Fixed, State};
use crate::table::{DeviceMatrix, DeviceTable};

/// Rows on an NVIDIA GPU. Dropping it frees all its device memory.
pub struct GpuRows<'a> {
    store: Store<'a>,
    /// Whether the features are in an array of the caller's on the device, and not in the store.
    is_borrowed: bool,
    threads: Threads,
    queue: Queue,
    fixed: Fixed,
    state: Option<State>,
}

fn unsupported(what: &str) -> Error {
    Error::Unsupported(format!("device=cuda does not take {what}"))
}

impl<'a> GpuRows<'a> {
    /// Holds a data set that will be copied to the GPU with this number.
    pub fn new(data: Dataset<'a>, gpu: u32, threads: Threads) -> Result<Self> {
        let gpu = Gpu::open(gpu)?;
        let _current = gpu.enter()?;
        let (store, queue) = (Store::new(data, 0), Queue::new(gpu)?);
        Ok(Self { store, is_borrowed: false, threads, queue, fixed: Fixed::default(), state: None })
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
        if matrix.shape[0] != data.table().rows() || !data.table().columns().is_empty() {
            return Err(Error::Data(format!(
                "the array has {} rows, but the target has {}",
                matrix.shape[0],
                data.table().rows()
            )));
        }
        limits::check("columns", matrix.shape[1], limits::COLUMNS)?;
        let mut rows = Self::new(data, gpu, threads)?;
        let _current = rows.queue.gpu.enter()?;
        matrix.check_on(rows.queue.gpu)?;
        rows.fixed.table =
            DeviceTable::borrowing(&mut rows.queue, &matrix, rows.store.kept_rows())?;
        rows.is_borrowed = true;
        Ok(rows)
    }

    fn describe(&self, categorical: &CategoricalFeatures, rows: Option<&[u64]>) -> Result<Reply> {
        let names_any = matches!(categorical, CategoricalFeatures::Also(also) if !also.is_empty());
        if self.is_borrowed && names_any {
            return Err(unsupported(
                "categorical_features for an array that is on the GPU: pass it from the host",
            ));
        }
        let mut summary = self.store.describe(categorical, rows)?;
        if self.is_borrowed {
            let features = self.fixed.table.features();
            (summary.kinds, summary.sparse) =
                (vec![Some(Kind::Number); features], vec![false; features]);
        }
        if summary.sparse.contains(&true) {
            return Err(unsupported("sparse columns: make them dense, or train on the CPU"));
        }
        if summary.kinds.is_empty() {
            return Err(unsupported(
                "a table without columns, or an estimator other than the built-in trees",
            ));
        }
        summary.on_device = true;
        Ok(Reply { summary: Some(summary.into()), ..Reply::default() })
    }

    fn fetch(&mut self, rows: &[u64], features: bool) -> Result<Reply> {
        let mut reply = self.store.fetch(rows, features);
        for (_, piece) in reply.rows.iter_mut().filter(|_| features && self.is_borrowed) {
            let whole = Dataset::new(
                self.fixed.table.fetch(&mut self.queue, rows)?,
                piece.target().clone(),
            )?;
            *piece = piece
                .weights()
                .map_or(Ok(whole.clone()), |weights| whole.with_weights(weights.to_vec()))?;
        }
        Ok(reply)
    }

    fn bin(&mut self, grid: &Grid) -> Result<Reply> {
        let (data, queue, fixed) = (self.store.data(), &mut self.queue, &mut self.fixed);
        let on_host = (!self.is_borrowed).then(|| data.table());
        if let Some(table) = on_host {
            fixed.table = DeviceTable::allocate(queue, table)?;
        }
        let reply = fixed.table.bin(queue, grid, on_host, self.threads)?;
        match data.target() {
            Target::Classes { codes, .. } => fixed.classes = queue.upload(codes)?,
            Target::Values(values) => fixed.targets = queue.upload(values)?,
        }
        fixed.originals = data.weights().map_or(Ok(0), |weights| queue.upload(weights))?;
        Ok(reply)
    }

    fn dispatch(&mut self, step: &Step) -> Result<Reply> {
        match step {
            Step::Describe { categorical, rows } => {
                return self.describe(categorical, rows.as_deref());
            }
            Step::Fetch { rows, features } => return self.fetch(rows, *features),
            Step::Bin(grid) => return self.bin(grid),
            Step::Adopt { schema, heaviest } if self.is_borrowed => {
                self.store.adopt(&Schema { kinds: Vec::new(), ..(**schema).clone() }, *heaviest)?;
            }
            Step::Adopt { schema, heaviest } => self.store.adopt(schema, *heaviest)?,
            Step::Arrange(grid) => self.fixed.grid = Arc::clone(grid),
            Step::Isolate => return Err(unsupported("an estimator other than the built-in trees")),
            Step::Start(start) => {
                self.state.take().into_iter().for_each(|state| state.release(&mut self.queue));
                let (state, reply) = State::start(&mut self.queue, &self.fixed, start)?;
                self.state = Some(state);
                return Ok(reply);
            }
            _ => {
                let state =
                    self.state.as_mut().ok_or_else(|| failure("a step came out of order"))?;
                return state.execute(&mut self.queue, &mut self.fixed, step);
            }
        }
        Ok(Reply::default())
    }
}

impl Rows for GpuRows<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        let _current = self.queue.gpu.enter()?;
        let reply = self.dispatch(step);
        self.queue.end_step();
        reply
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.store.kept_rows()
    }
}
