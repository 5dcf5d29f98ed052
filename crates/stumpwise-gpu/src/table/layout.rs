//! Where each feature's cells lie in a histogram, at each resolution.

use std::sync::{Arc, OnceLock};

use stumpwise::Result;
use stumpwise::backend::{Binning, FeatureBins};

use super::{DeviceTable, FeatureOccupancy};
use crate::cuda::{Buffer, Stream};
use crate::kernels::{FeatureCells, NONE};
use crate::validate::{MAX_SHIFT, require};

/// A bin with more than one in this many rows is too full for them all to add to its cell.
const CROWDED_BIN: usize = 256;

/// The cells at one resolution. Every bin that holds a row has one.
pub struct Layout {
    pub resolution: u8,
    pub features: Vec<FeatureCells>,
    pub on_device: Buffer<FeatureCells>,
    /// The number of cells of all features.
    pub cells: usize,
}

/// The host's bins, checked against the table, and the layouts that have been needed so far.
pub struct Layouts {
    pub binning: Arc<Binning>,
    /// The kernels' `PruneArgs` explains these two.
    pub has_one_value: Buffer<u8>,
    pub commonest_bins: Buffer<u32>,
    by_resolution: [OnceLock<Arc<Layout>>; MAX_SHIFT as usize + 1],
}

impl Layouts {
    pub fn new(stream: &mut Stream, table: &DeviceTable, binning: Arc<Binning>) -> Result<Self> {
        let agrees = |(feature, found): (&FeatureBins, &FeatureOccupancy)| {
            !feature.is_sparse
                && !feature.is_rare
                && feature.bin_count() == found.bins
                && feature.is_mixed.len() == found.bins
                && feature.occupied == found.occupied
        };
        let fits = binning.features.len() == table.features()
            && binning.features.iter().zip(&table.occupancy).all(agrees);
        require(fits, "the bins are not this table's")?;
        let mut has_one_value = Vec::new();
        for feature in &binning.features {
            let bins = 0..feature.bin_count();
            has_one_value
                .extend(bins.map(|bin| u8::from(feature.only_value(bin as u16).is_some())));
        }
        let commonest = |found: &FeatureOccupancy| match found.commonest {
            Some((bin, rows)) if rows as usize > table.rows() / CROWDED_BIN => bin as u32,
            _ => NONE,
        };
        Ok(Self {
            binning,
            has_one_value: stream.upload(&has_one_value)?,
            commonest_bins: stream
                .upload(&table.occupancy.iter().map(commonest).collect::<Vec<_>>())?,
            by_resolution: Default::default(),
        })
    }

    pub fn get(&self, stream: &mut Stream, resolution: u8) -> Result<Arc<Layout>> {
        require(resolution <= MAX_SHIFT, "a resolution is too fine")?;
        let known = &self.by_resolution[usize::from(resolution)];
        if let Some(layout) = known.get() {
            return Ok(Arc::clone(layout));
        }
        // The binning caches layouts of its own, but nothing ties those to the features checked.
        let mut cells = 0;
        let cells_of = |feature: &FeatureBins| {
            let shift = feature.shift(resolution);
            let own = feature.cells(shift);
            cells += own.len();
            FeatureCells {
                start: (cells - own.len()) as u64,
                first: own.start as u32,
                count: own.len() as u32,
                shift: shift.into(),
                unused: 0,
            }
        };
        let features: Vec<_> = self.binning.features.iter().map(cells_of).collect();
        let layout = Layout { resolution, on_device: stream.upload(&features)?, features, cells };
        Ok(Arc::clone(known.get_or_init(|| Arc::new(layout))))
    }
}
