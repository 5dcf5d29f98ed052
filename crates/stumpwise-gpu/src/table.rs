//! The table on the device: its values, their codes, and each feature's rows by code.

use cudarc::driver::{result, sys};
use stumpwise::rows::{Grid, Reply};
use stumpwise::{Column, Error, Result, Table, Threads};

use crate::driver::{Address, Gpu, Pinned, check, failure};
use crate::queue::{Queue, Shape};

/// The rows that one block of the `bin` kernel takes.
const BIN_TILE: usize = 2048;

/// The table goes up in pieces of about this many words, each while the next is made ready.
const PIECE: usize = 1 << 21;

/// A two-dimensional array of floats in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct DeviceMatrix {
    /// The address of its first value.
    pub address: u64,
    /// Its numbers of rows and columns.
    pub shape: [usize; 2],
    /// The bytes from one row to the next, and from one column to the next.
    pub strides: [i64; 2],
    /// Whether it holds float64, as opposed to float32.
    pub is_double: bool,
}

impl DeviceMatrix {
    /// Refuses an array that this GPU cannot read, and waits for whatever is writing it.
    pub(crate) fn check_on(&self, gpu: &Gpu) -> Result<()> {
        let size = if self.is_double { 8 } else { 4 };
        if [self.address as i64, self.strides[0], self.strides[1]]
            .iter()
            .any(|bytes| bytes % size != 0)
        {
            return Err(Error::Data("the array on the GPU is not aligned for its type".into()));
        }
        let mut owner = 0i32;
        let ordinal = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        // SAFETY: the attribute is one int, and the driver checks the address.
        let asked =
            unsafe { sys::cuPointerGetAttribute((&raw mut owner).cast(), ordinal, self.address) };
        check(asked.result(), "finding the GPU that holds the array")?;
        if owner as u32 != gpu.number {
            return Err(failure(format_args!(
                "the array is on GPU {owner}, so device must be cuda:{owner}"
            )));
        }
        check(result::ctx::synchronize(), "waiting for the array")
    }
}

/// The addresses of a table's parts. Those that are not there yet are 0.
#[derive(Default)]
pub struct DeviceTable {
    pub rows: usize,
    /// Each feature's `Column`, as the kernels know it.
    columns: Vec<[u64; 6]>,
    described: Address,
    positions: Address,
    codes: Address,
    order: Address,
    /// For each feature and code in turn, where its rows begin in the feature's order.
    starts: Vec<u32>,
}

impl DeviceTable {
    /// A table over an array of the caller's, or over these rows of it.
    pub fn borrowing(
        queue: &mut Queue,
        matrix: &DeviceMatrix,
        kept: Option<&[u32]>,
    ) -> Result<Self> {
        let first =
            |feature: usize| matrix.address.wrapping_add_signed(feature as i64 * matrix.strides[1]);
        let column =
            |feature| [first(feature), matrix.strides[0] as u64, matrix.is_double.into(), 0, 0, 0];
        let columns: Vec<_> = (0..matrix.shape[1]).map(column).collect();
        Ok(Self {
            rows: kept.map_or(matrix.shape[0], <[u32]>::len),
            described: queue.upload(&columns)?,
            positions: kept.map_or(Ok(0), |kept| queue.upload(kept))?,
            columns,
            ..Self::default()
        })
    }

    /// Room for a table of the host's, column by column.
    pub fn allocate(queue: &mut Queue, table: &Table) -> Result<Self> {
        let sizes =
            table.columns().iter().map(|column| if let Column::F32(_) = column { 4 } else { 8 });
        let words = |size: usize| (table.rows() * size).div_ceil(8);
        let mut next = queue.allocate(sizes.clone().map(words).sum())?;
        let column = |size: usize| {
            next += 8 * words(size) as u64;
            [next - 8 * words(size) as u64, size as u64, (size == 8).into(), 0, 0, 0]
        };
        Ok(Self { rows: table.rows(), columns: sizes.map(column).collect(), ..Self::default() })
    }

    pub fn features(&self) -> usize {
        self.columns.len()
    }

    fn code_stride(&self) -> usize {
        // Memory is read in sectors of 16 codes.
        self.features().next_power_of_two().min(self.features().next_multiple_of(16))
    }

    /// The kernels' `Shard`, with only the table's fields filled in.
    pub fn shard(&self) -> [u64; 20] {
        let mut words = [0; 20];
        let (rows, features, stride) =
            (self.rows as u64, self.features() as u64, self.code_stride() as u64);
        words[..7].copy_from_slice(&[
            rows,
            features,
            self.described,
            self.positions,
            self.codes,
            stride,
            self.order,
        ]);
        words
    }

    /// Where the rows with these codes of a feature lie in its order.
    pub fn indexed(&self, feature: usize, first: u16, last: u16) -> [u64; 2] {
        let starts = &self.starts[self.columns[feature][3] as usize..];
        [starts[usize::from(first)].into(), starts[usize::from(last) + 1].into()]
    }

    /// A copy of some rows on the host.
    pub fn fetch(&self, queue: &mut Queue, rows: &[u64]) -> Result<Table<'static>> {
        let cells = rows.len() * self.features();
        let (posted, out) = (queue.post(rows)?, queue.temporary(cells)?);
        queue.launch(
            "fetch",
            queue.covering(cells),
            &[&self.shard(), &[posted], &[rows.len() as u64], &[out]],
        )?;
        let columns = queue.download_lists(out, &vec![rows.len(); self.features()])?;
        Table::new(
            rows.len(),
            columns.into_iter().map(|words| bytemuck::cast_vec::<u64, f64>(words).into()).collect(),
        )
    }

    /// Bins the table, bringing its values up from the host if they are there.
    pub fn bin(
        &mut self,
        queue: &mut Queue,
        grid: &Grid,
        host: Option<&Table>,
        threads: Threads,
    ) -> Result<Reply> {
        // Each feature has a spare slot after its codes, for where its last rows end.
        let mut slots = 0;
        for (column, feature) in self.columns.iter_mut().zip(&grid.features) {
            column[3..].copy_from_slice(&[
                slots as u64,
                queue.upload(&feature.edges)?,
                feature.edges.len() as u64,
            ]);
            slots += feature.codes() + 1;
        }
        self.described = queue.upload(&self.columns)?;
        self.codes = queue.allocate((self.rows * self.code_stride()).div_ceil(4))?;
        let words = slots.div_ceil(2);
        let counts = queue.zeros(2 * words)?;
        let mixed = if grid.features.iter().any(|feature| feature.has_ties) {
            counts + 8 * words as u64
        } else {
            0
        };
        let bin_rows = |queue: &mut Queue, first: usize, end: usize| {
            let shape = Shape::blocks((end - first).div_ceil(BIN_TILE) * self.features(), 1);
            queue.launch(
                "bin",
                shape,
                &[&self.shard(), &[first as u64], &[end as u64], &[counts], &[mixed]],
            )
        };
        match host {
            Some(table) => self.upload(queue, table, threads, bin_rows)?,
            None => bin_rows(queue, 0, self.rows)?,
        }
        self.order = queue.allocate((self.rows * self.features()).div_ceil(2))?;
        let found = queue.download_lists(counts, &[words, words])?;
        let [counts, mixed] = [0, 1].map(|list| bytemuck::cast_slice::<u64, u32>(&found[list]));
        let mut reply = vec![Vec::with_capacity(slots), Vec::with_capacity(slots)];
        for feature in &grid.features {
            let own = self.starts.len()..self.starts.len() + feature.codes();
            reply[0].extend(counts[own.clone()].iter().map(|&count| u64::from(count)));
            reply[1].extend(
                mixed[own.clone()].iter().map(|&mixed| u64::from(mixed > 0 && feature.has_ties)),
            );
            self.starts.extend(
                counts[own.start..=own.end]
                    .iter()
                    .scan(0, |next, count| Some(std::mem::replace(next, *next + count))),
            );
        }
        let cursors = queue.temporary(words)?;
        queue.copy_in(cursors, &self.starts)?;
        for feature in 0..self.features() as u64 {
            queue.launch(
                "sort_rows",
                queue.covering(self.rows),
                &[&self.shard(), &[feature], &[cursors]],
            )?;
        }
        Ok(reply.into())
    }

    /// Copies the values up in pieces, and hands each piece's rows to `arrived`.
    fn upload(
        &self,
        queue: &mut Queue,
        table: &Table,
        threads: Threads,
        arrived: impl Fn(&mut Queue, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let row_bytes: usize = self.columns.iter().map(|column| column[1] as usize).sum();
        let piece_rows = (8 * PIECE / row_bytes).max(BIN_TILE).min(self.rows).next_multiple_of(2);
        let pieces = (0..self.rows).step_by(piece_rows);
        let mut stages = (0..pieces.len().min(2))
            .map(|_| Pinned::new(queue.gpu, piece_rows * row_bytes / 8))
            .collect::<Result<Vec<_>>>()?;
        let sent = pieces.enumerate().try_for_each(|(piece, first)| {
            let rows = piece_rows.min(self.rows - first);
            let mut rest = bytemuck::cast_slice_mut::<u64, u8>(stages[piece % 2].words());
            let split = |column: &[u64; 6]| {
                rest.split_off_mut(..piece_rows * column[1] as usize)
                    .map(|own| &mut own[..rows * column[1] as usize])
            };
            let mut staged: Vec<&mut [u8]> = self.columns.iter().filter_map(split).collect();
            stage(table, first, rows, &mut staged, threads);
            // The other stage is free again after this wait.
            queue.wait()?;
            for (column, bytes) in self.columns.iter().zip(&staged) {
                queue.copy_in(column[0] + first as u64 * column[1], bytes)?;
            }
            arrived(queue, first, first + rows)
        });
        // Even after a failure, the stages must outlive the copies from them.
        sent.and(queue.wait())
    }
}

/// Copies rows into a run of bytes for each column. Threads take blocks of rows, so that a
/// row-major table is read once.
fn stage(table: &Table, first: usize, rows: usize, staged: &mut [&mut [u8]], threads: Threads) {
    let mut blocks: Vec<Vec<&mut [u8]>> =
        (0..rows.div_ceil(BIN_TILE)).map(|_| Vec::new()).collect();
    for bytes in staged {
        let size = bytes.len() / rows;
        blocks
            .iter_mut()
            .zip(bytes.chunks_mut(BIN_TILE * size))
            .for_each(|(block, bytes)| block.push(bytes));
    }
    threads.map(blocks.into_iter().zip((first..).step_by(BIN_TILE)), |(block, first)| {
        for (column, bytes) in table.columns().iter().zip(block) {
            match column {
                Column::F32(values) => bytemuck::cast_slice_mut(bytes)
                    .iter_mut()
                    .zip(first..)
                    .for_each(|(out, row)| *out = values[row]),
                _ => column.read(first, bytemuck::cast_slice_mut(bytes)),
            }
        }
    });
}
