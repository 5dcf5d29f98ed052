//! The features' values on the device: in an array of the caller's, or copied up from the host.
//!
//! They stay there through a fit, because splits are exact and so fall inside bins.

use std::ops::Range;

use stumpwise::{Column, Result, Table, Threads};

use super::DeviceMatrix;
use crate::cuda::{Buffer, Pinned, Slice, Stream};
use crate::kernels::{self, BinnedTable, DeviceColumn, FetchValuesArgs, ROW_PADDING, grid_for};

/// A table goes up in pieces of about this size, each while the next is made ready. Larger ones
/// take longer to page-lock.
const PIECE_BYTES: usize = 16 << 20;

const TILE_ROWS: usize = ROW_PADDING as usize;

/// Each of its columns names a value for each of its rows, for as long as it lives.
pub struct DeviceValues {
    rows: usize,
    columns: Vec<DeviceColumn>,
    /// Each row's position in the columns, or nothing if that is its number.
    positions: Buffer<u32>,
    /// The copy of a table from the host, one column after another.
    memory: Buffer<u8>,
}

/// float32 stays as it is, and anything else becomes float64.
fn value_bytes(column: &Column) -> usize {
    if let Column::F32(_) = column { 4 } else { 8 }
}

impl DeviceValues {
    /// The rows at the positions `kept` of an array, or else all.
    ///
    /// # Safety
    /// `matrix` must describe device memory that stays allocated while this lives, and have a row
    /// at each of those positions.
    pub unsafe fn borrowing(
        stream: &mut Stream,
        matrix: &DeviceMatrix,
        kept: Option<&[u32]>,
    ) -> Result<Self> {
        matrix.check_on(stream.gpu)?;
        Ok(Self {
            rows: kept.map_or(matrix.shape[0], <[u32]>::len),
            columns: matrix.columns(),
            positions: stream.upload(kept.unwrap_or_default())?,
            memory: stream.allocate(0)?,
        })
    }

    /// Room for a table of the host's, which [`DeviceValues::upload`] fills.
    pub fn with_room_for(stream: &mut Stream, table: &Table) -> Result<Self> {
        // An even number of rows keeps every column aligned for float64.
        let bytes = |column| table.rows().next_multiple_of(2) * value_bytes(column);
        let memory = stream.allocate(table.columns().iter().map(bytes).sum())?;
        let mut rest = memory.slice();
        let columns = table.columns().iter().map(|column| DeviceColumn {
            address: rest.take(bytes(column)).address(),
            stride: value_bytes(column) as i64,
            first_edge: 0,
            edge_count: 0,
            is_double: (value_bytes(column) == 8).into(),
        });
        Ok(Self {
            rows: table.rows(),
            columns: columns.collect(),
            positions: stream.allocate(0)?,
            memory,
        })
    }

    pub fn columns(&self) -> &[DeviceColumn] {
        &self.columns
    }

    /// The kernels' view of the values alone, given a copy of the columns on the device.
    pub(super) fn view(&self, columns: Slice<DeviceColumn>) -> BinnedTable {
        let features = self.columns.len();
        BinnedTable {
            rows: self.rows as u64,
            padded_rows: self.rows.next_multiple_of(TILE_ROWS) as u64,
            features: features as u64,
            // Memory is read in sectors of 16 bins, and a thread takes 8.
            padded_features: features.next_multiple_of(if features > 8 { 16 } else { 8 }) as u64,
            columns,
            positions: self.positions.slice(),
            edges: Slice::default(),
            bins_by_feature: Slice::default(),
            bins_by_row: Slice::default(),
        }
    }

    /// A copy of some rows on the host.
    pub fn fetch(&self, stream: &mut Stream, rows: &[u64]) -> Result<Table<'static>> {
        crate::validate::rows_exist(rows, self.rows)?;
        let args = FetchValuesArgs {
            table: self.view(stream.stage(&self.columns)?),
            rows: stream.stage(rows)?,
            values: stream.scratch(rows.len() * self.columns.len())?,
        };
        // SAFETY: the rows exist, and there is room for each feature of each.
        unsafe {
            stream.launch(kernels::fetch_values, grid_for(stream.gpu, args.values.len()), &args)
        }?;
        let values = stream.read(args.values)?;
        let column = |feature: usize| values[feature * rows.len()..][..rows.len()].to_vec().into();
        Table::new(rows.len(), (0..self.columns.len()).map(column).collect())
    }

    /// Copies the table up in pieces of whole tiles, and tells `on_arrival` the rows of each.
    pub(super) fn upload(
        &self,
        stream: &mut Stream,
        table: &Table,
        threads: Threads,
        mut on_arrival: impl FnMut(&mut Stream, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let row_bytes: usize = table.columns().iter().map(value_bytes).sum();
        let piece_rows = (PIECE_BYTES / row_bytes).clamp(1, self.rows).next_multiple_of(TILE_ROWS);
        // A wide table of few rows needs no room for a whole tile.
        let staged_rows = piece_rows.min(self.rows.next_multiple_of(2));
        let mut pieces = (0..self.rows).step_by(piece_rows).enumerate();
        let mut staging = (0..pieces.len().min(2))
            .map(|_| Pinned::new(stream.gpu, staged_rows * row_bytes))
            .collect::<Result<Vec<_>>>()?;
        let sent = pieces.try_for_each(|(piece, first)| {
            let rows = first..self.rows.min(first + piece_rows);
            let mut rest = staging[piece % 2].bytes();
            let room_of = |column| {
                let room = rest.split_off_mut(..staged_rows * value_bytes(column))?;
                Some(&mut room[..rows.len() * value_bytes(column)])
            };
            let mut staged: Vec<&mut [u8]> = table.columns().iter().filter_map(room_of).collect();
            copy_columns(table, rows.clone(), &mut staged, threads);
            // After this wait, the other staging buffer is free for the next piece.
            stream.wait()?;
            let mut memory = self.memory.slice();
            for (column, bytes) in table.columns().iter().zip(&staged) {
                let whole = memory.take(self.rows.next_multiple_of(2) * value_bytes(column));
                let to = whole.range(first * value_bytes(column)..whole.len());
                // SAFETY: there is a wait before this buffer is filled again, or dropped.
                unsafe { stream.start_copy_in(to, bytes) }?;
            }
            on_arrival(stream, rows)
        });
        // Even after a failure, the staging buffers must outlive the copies from them.
        sent.and(stream.wait())
    }
}

/// Copies rows into a run of bytes for each column. A thread takes all columns of a tile of rows,
/// so that a row-major table is read once.
fn copy_columns(table: &Table, rows: Range<usize>, staged: &mut [&mut [u8]], threads: Threads) {
    let mut tiles: Vec<_> = rows.step_by(TILE_ROWS).map(|first| (first, Vec::new())).collect();
    for (column, bytes) in table.columns().iter().zip(staged) {
        for ((_, tile), bytes) in
            tiles.iter_mut().zip(bytes.chunks_mut(TILE_ROWS * value_bytes(column)))
        {
            tile.push(bytes);
        }
    }
    threads.map(tiles, |(first, tile)| {
        for (column, bytes) in table.columns().iter().zip(tile) {
            if let Column::F32(values) = column {
                let out: &mut [f32] = bytemuck::cast_slice_mut(bytes);
                out.iter_mut().zip(first..).for_each(|(out, row)| *out = values[row]);
            } else {
                column.read(first, bytemuck::cast_slice_mut(bytes));
            }
        }
    });
}
