//! Shares the summing of histograms out among blocks.
//!
//! A block keeps the sums of a *tile*, which is some features and channels, in shared memory, and
//! adds one *part* of a list of rows to them.

use stumpwise::backend::Channels;

use crate::kernels::{FeatureCells, HistogramTile, ListPart};

/// With 32 features, no two lanes of a warp add to one bank. Fewer leave room for more cells.
const TILE_FEATURES: [usize; 3] = [32, 16, 8];

/// A part has at least this many rows, so that clearing and adding up its tile is the lesser work.
const MIN_PART_ROWS: u64 = 2048;

/// Tiles that cover every feature and channel once.
#[derive(Default)]
pub struct Tiles {
    pub in_shared: Vec<HistogramTile>,
    /// Those of which not even one channel fits in shared memory.
    pub in_global: Vec<HistogramTile>,
}

/// The shared memory that a tile needs: two halves for each sum, but one for a count.
pub fn shared_bytes(tile: &HistogramTile) -> usize {
    let halves = (2 * tile.channels - tile.has_count) as usize;
    4 * halves * tile.cells as usize * tile.features as usize
}

impl Tiles {
    /// The widest tiles that fit in `room` bytes. They also serve any coarser layout.
    pub fn new(
        layout: &[FeatureCells],
        padded_features: usize,
        channels: Channels,
        room: usize,
    ) -> Self {
        let (mut tiles, mut first, width) = (Self::default(), 0, channels.width());
        while first < layout.len() {
            let tile = |features: usize, first_channel: usize, count: usize| HistogramTile {
                first_feature: first as u32,
                features: features as u32,
                first_channel: first_channel as u32,
                channels: count as u32,
                cells: layout[first..]
                    .iter()
                    .take(features)
                    .map(|own| own.count)
                    .max()
                    .unwrap_or(0),
                has_count: (channels.count_channel() == Some(first_channel + count - 1)).into(),
            };
            let fits = |&features: &usize| {
                first + features <= padded_features
                    && shared_bytes(&tile(features, 0, width)) <= room
            };
            let features = TILE_FEATURES.into_iter().find(fits);
            let narrowest = TILE_FEATURES[TILE_FEATURES.len() - 1];
            let channel_bytes =
                shared_bytes(&HistogramTile { has_count: 0, ..tile(narrowest, 0, 1) });
            match (features, room / channel_bytes) {
                (Some(features), _) => tiles.in_shared.push(tile(features, 0, width)),
                (None, 0) => tiles.in_global.push(tile(narrowest, 0, width)),
                (None, at_once) => {
                    let from = |channel| tile(narrowest, channel, at_once.min(width - channel));
                    tiles.in_shared.extend((0..width).step_by(at_once).map(from));
                }
            }
            first += features.unwrap_or(narrowest);
        }
        tiles
    }
}

/// Cuts lists of at most these lengths into parts, for a GPU that sums `side_by_side` at a time.
pub fn parts(lengths: &[u64], side_by_side: usize) -> Vec<ListPart> {
    // Each list's count is rounded up. One part too many would run alone, and double the time.
    let full_parts = (side_by_side + 1).saturating_sub(lengths.len()).max(side_by_side / 2).max(1);
    let rows = lengths.iter().sum::<u64>().div_ceil(full_parts as u64).max(MIN_PART_ROWS);
    let of_list = |(length, list): (&u64, u32)| {
        let count = length.div_ceil(rows) as u32;
        (0..count).map(move |number| ListPart { list, number, count })
    };
    lengths.iter().zip(0..).flat_map(of_list).collect()
}
