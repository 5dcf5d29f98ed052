//! The table on the device: what stays the same from fit to fit.
//!
//! Each value's bin is stored twice. Partitioning and refining read a few features of all rows, so
//! one copy goes feature by feature. A histogram takes all features of some rows, so the other goes
//! row by row.

mod layout;
mod matrix;
mod values;

use std::ops::Range;
use std::sync::Arc;

use stumpwise::backend::{BinOccupancy, Binning};
use stumpwise::{Dataset, Result, Threads};

pub use layout::{Layout, Layouts};
pub use matrix::DeviceMatrix;
pub use values::DeviceValues;

use crate::cuda::{Buffer, Stream};
use crate::kernels::{
    self, BinValuesArgs, BinnedTable, DeviceColumn, ROW_PADDING, grid_for, grid_of,
};
use crate::validate::require;

/// Binned features, with the rows' targets and sample weights.
pub struct DeviceTable {
    /// The kernels' view of the buffers below.
    pub view: BinnedTable,
    _values: Arc<DeviceValues>,
    _columns: Buffer<DeviceColumn>,
    _edges: Buffer<f64>,
    _bins: [Buffer<u16>; 2],
    /// Each row's class in the schema. It is empty in regression.
    pub labels: Buffer<u32>,
    /// Empty for classes.
    pub targets: Buffer<f64>,
    /// Empty if all are 1.
    pub sample_weights: Buffer<f64>,
    /// What the device found in each feature's bins.
    pub occupancy: Vec<FeatureOccupancy>,
}

/// Where a feature's rows lie.
pub struct FeatureOccupancy {
    /// The number of bins, used or not.
    pub bins: usize,
    /// The lowest and highest that hold any row.
    pub occupied: Option<(u16, u16)>,
    /// The bin with the most rows, missing values aside, and their number.
    pub commonest: Option<(usize, u32)>,
}

impl DeviceTable {
    /// Bins the features, which are in `borrowed` if they are on the device, or else in `data`.
    pub fn new(
        stream: &mut Stream,
        data: &Dataset,
        borrowed: Option<Arc<DeviceValues>>,
        binning: &Binning,
        threads: Threads,
    ) -> Result<(Self, BinOccupancy)> {
        let is_on_host = borrowed.is_none();
        let values = match borrowed {
            Some(values) => values,
            None => Arc::new(DeviceValues::with_room_for(stream, data.table())?),
        };
        let mut table = Self::allocate(stream, data, Arc::clone(&values), binning)?;
        let bins = binning.features.iter().map(|feature| feature.bin_count()).sum();
        let has_ties = binning.features.iter().any(|feature| feature.has_ties);
        let args = BinValuesArgs {
            table: table.view,
            first_row: 0,
            rows_in_bin: stream.zeros(bins)?,
            is_mixed: stream.zeros(if has_ties { bins } else { 0 })?,
        };
        let bin_rows = |stream: &mut Stream, rows: Range<usize>| {
            let blocks = rows.len().div_ceil(ROW_PADDING as usize) * binning.features.len();
            let args = BinValuesArgs { first_row: rows.start as u64, ..args };
            // SAFETY: the rows are whole tiles of the table, and there is a counter for every bin.
            unsafe { stream.launch(kernels::bin_values, grid_of(blocks), &args) }
        };
        if is_on_host {
            values.upload(stream, data.table(), threads, bin_rows)?;
        } else {
            bin_rows(stream, 0..table.rows())?;
        }
        let grid = grid_for(stream.gpu, table.view.bins_by_row.len() / 8);
        // SAFETY: both copies of the bins have the sizes that the view states.
        unsafe { stream.launch(kernels::transpose_bins, grid, &table.view) }?;
        let (rows_in_bin, is_mixed) = (stream.read(args.rows_in_bin)?, stream.read(args.is_mixed)?);
        let occupancy = table.note_occupancy(binning, &rows_in_bin, &is_mixed);
        Ok((table, occupancy))
    }

    fn allocate(
        stream: &mut Stream,
        data: &Dataset,
        values: Arc<DeviceValues>,
        binning: &Binning,
    ) -> Result<Self> {
        let mut columns = values.columns().to_vec();
        require(data.table().rows() > 0 && !columns.is_empty(), "the table is empty")?;
        require(binning.features.len() == columns.len(), "the bins are not this table's")?;
        let mut edges = Vec::new();
        for (column, feature) in columns.iter_mut().zip(&binning.features) {
            require(feature.bin_count() <= 1 << 16, "a feature has too many bins")?;
            (column.first_edge, column.edge_count) =
                (edges.len() as u64, feature.edges.len() as u32);
            edges.extend_from_slice(&feature.edges);
        }
        let (columns, edges) = (stream.upload(&columns)?, stream.upload(&edges)?);
        let mut view = values.view(columns.slice());
        let by_feature = stream.allocate((view.padded_rows * view.features) as usize)?;
        let by_row = stream.allocate((view.rows * view.padded_features) as usize)?;
        view.edges = edges.slice();
        (view.bins_by_feature, view.bins_by_row) = (by_feature.slice(), by_row.slice());
        Ok(Self {
            view,
            _values: values,
            _columns: columns,
            _edges: edges,
            _bins: [by_feature, by_row],
            labels: stream.upload(data.target().codes())?,
            targets: stream.upload(data.target().values())?,
            sample_weights: stream.upload(data.weights().unwrap_or_default())?,
            occupancy: Vec::new(),
        })
    }

    fn note_occupancy(
        &mut self,
        binning: &Binning,
        rows: &[u32],
        is_mixed: &[u32],
    ) -> BinOccupancy {
        let mut reply = BinOccupancy {
            rows: rows.iter().map(|&count| count.into()).collect(),
            is_mixed: vec![false; rows.len()],
        };
        let mut first = 0;
        for feature in &binning.features {
            let own = first..first + feature.bin_count();
            first = own.end;
            if feature.has_ties {
                own.clone().for_each(|bin| reply.is_mixed[bin] = is_mixed[bin] != 0);
            }
            let rows = &rows[own];
            let lowest = rows.iter().position(|&count| count > 0);
            let highest = rows.iter().rposition(|&count| count > 0);
            let occupied = lowest.zip(highest).map(|(low, high)| (low as u16, high as u16));
            let commonest = rows.iter().copied().enumerate().skip(1).max_by_key(|bin| bin.1);
            self.occupancy.push(FeatureOccupancy { bins: rows.len(), occupied, commonest });
        }
        reply
    }

    pub fn rows(&self) -> usize {
        self.view.rows as usize
    }

    pub fn features(&self) -> usize {
        self.view.features as usize
    }
}
