//! Bins of one byte, by which [trees](crate::tree) add their rows to histograms of rounded sums.
//!
//! Features are taken in *groups* of eight, each in a *lane* of the vectors that hold their sums. A
//! numeric feature's bin is a run of its [sorted rows](super::ranks). A cell at some *shift* is
//! 2^shift neighbouring bins, and where a group has missing values its first cell holds only those.

use stumpwise_model::Threads;

use super::ranks::RankedFeature;

pub const LANES: usize = 8;
pub const MAX_BINS: usize = 256;
pub const MAX_SHIFT: u8 = 3;

/// Up to this many values each get a bin, which is never merged with another.
const MAX_FEW_VALUES: usize = (MAX_BINS >> MAX_SHIFT) - 1;

/// Up to this many values are spread evenly over the bins, so that cells keep them apart for longest.
const MAX_SPREAD_VALUES: usize = 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// Numeric features, of which the first has so many values that small nodes merge the bins.
    ManyValues,
    FewValues,
    Categories,
}

pub struct BinGroup {
    /// The feature in each lane that is used.
    pub features: Vec<u32>,
    pub kind: GroupKind,
    pub has_missing: bool,
    bin_count: usize,
    /// Each row's bins.
    pub bins: Vec<[u8; LANES]>,
    /// For numeric features, the position at which each bin starts, and then the number of rows.
    starts: Vec<[u32; LANES]>,
}

/// A group's cells in order, with its missing values on one side. A histogram has a border before
/// each cell of a segment, and one after the last.
#[derive(Clone, Copy)]
pub struct Segment {
    pub group: usize,
    /// If not, the first cell of a group that has missing values is left empty.
    pub missing_left: bool,
    /// The position of its first border, and the number of its cells.
    pub first: usize,
    pub cells: usize,
}

/// What a cell of a numeric feature holds. The first is also for a border that ends a segment.
pub const NO_VALUES: i32 = 0;
pub const ONE_VALUE: i32 = 1;
pub const SEVERAL_VALUES: i32 = -1;

/// Where the borders of a histogram lie, at one shift.
pub struct BorderLayout {
    pub shift: u8,
    /// By ascending group, so the categorical ones come last. A group with missing values has two, of
    /// which the first has them on the left.
    pub segments: Vec<Segment>,
    /// The number of all borders.
    pub borders: usize,
    /// For each border of the numeric segments, what the cell after it holds.
    pub contents: Vec<[i32; LANES]>,
}

impl BorderLayout {
    pub fn new(groups: &[BinGroup], features: &[RankedFeature], shift: u8) -> Self {
        let mut layout = Self { shift, segments: Vec::new(), borders: 0, contents: Vec::new() };
        for (at, group) in groups.iter().enumerate() {
            for missing_left in [true, false].into_iter().skip(usize::from(!group.has_missing)) {
                let cells = group.cells(shift);
                layout.segments.push(Segment {
                    group: at,
                    missing_left,
                    first: layout.borders,
                    cells,
                });
                layout.borders += cells + 1;
                let contents = |cell: usize, lane: usize| {
                    let feature = &features[*group.features.get(lane)? as usize];
                    let [start, end] =
                        [cell, cells.min(cell + 1)].map(|at| group.start(shift, at, lane));
                    let has_splits = feature.missing <= start
                        && start < end
                        && (feature.missing > 0 || !missing_left);
                    let is_one = || feature.ranks[feature.rows[start as usize] as usize] == end;
                    has_splits.then(|| if is_one() { ONE_VALUE } else { SEVERAL_VALUES })
                };
                if group.kind != GroupKind::Categories {
                    let lanes = |cell| {
                        std::array::from_fn(|lane| contents(cell, lane).unwrap_or(NO_VALUES))
                    };
                    layout.contents.extend((0..=cells).map(lanes));
                }
            }
        }
        layout
    }
}

/// The groups, and the categorical features that have too many bins for one.
pub fn group_features(features: &[RankedFeature], threads: Threads) -> (Vec<BinGroup>, Vec<u32>) {
    let of = |feature: &u32| &features[*feature as usize];
    let can_split = |feature: &u32| of(feature).distinct + usize::from(of(feature).missing > 0) > 1;
    let mut all: Vec<u32> = (0..features.len() as u32).filter(can_split).collect();
    // A group has as many cells as its first feature needs, so like features go together.
    all.sort_by_key(|feature| std::cmp::Reverse(of(feature).distinct));
    let (categorical, numeric): (Vec<u32>, Vec<u32>) =
        all.iter().partition(|feature| of(feature).is_categorical);
    let (ungrouped, categorical) =
        categorical.split_at(categorical.partition_point(|at| of(at).distinct > MAX_BINS));
    let members = numeric.chunks(LANES).chain(categorical.chunks(LANES));
    (threads.map(members, |members| BinGroup::new(members, features)), ungrouped.to_vec())
}

impl BinGroup {
    fn new(members: &[u32], features: &[RankedFeature]) -> Self {
        let lanes = || members.iter().map(|&feature| &features[feature as usize]);
        let first = &features[members[0] as usize];
        let has_missing = lanes().any(|feature| feature.missing > 0);
        let (kind, bin_count) = match first.distinct {
            bins if first.is_categorical => (GroupKind::Categories, bins),
            few @ ..=MAX_FEW_VALUES => (GroupKind::FewValues, few + usize::from(has_missing)),
            _ => (GroupKind::ManyValues, MAX_BINS),
        };
        let mut group = Self {
            features: members.to_vec(),
            kind,
            has_missing,
            bin_count,
            bins: vec![[0; LANES]; first.ranks.len()],
            starts: vec![[0; LANES]; bin_count + 1],
        };
        for (lane, feature) in lanes().enumerate() {
            if feature.is_categorical {
                let by_row = group.bins.iter_mut().zip(&feature.ranks);
                by_row.for_each(|(bins, &bin)| bins[lane] = bin as u8);
            } else {
                group.bin_numbers(lane, feature);
            }
        }
        group
    }

    fn bin_numbers(&mut self, lane: usize, feature: &RankedFeature) {
        let rank_at = |position: u32| feature.ranks[feature.rows[position as usize] as usize];
        let first_bin = usize::from(self.has_missing) << self.shift(MAX_SHIFT);
        let (bins, rows) = (self.bin_count - first_bin, feature.rows.len() as u32);
        let present = f64::from(rows - feature.missing);
        let (mut start, mut values) = (feature.missing, 0);
        for bin in 1..=self.bin_count {
            // A value goes to the bin that holds its middle, so a common one mostly has it alone.
            let used = bin.saturating_sub(first_bin);
            if feature.distinct <= MAX_SPREAD_VALUES {
                while values * bins < used * feature.distinct {
                    (start, values) = (rank_at(start), values + 1);
                }
            } else {
                let share = share_of_rows(used as f64 / bins as f64);
                let wanted = feature.missing + (share * present) as u32;
                if start < wanted {
                    let end = rank_at(wanted - 1);
                    let own = &feature.rows[start as usize..wanted as usize];
                    let below = own.partition_point(|&row| feature.ranks[row as usize] < end);
                    let first = start + below as u32;
                    start = if end - wanted <= wanted - first { end } else { first };
                }
            }
            self.starts[bin][lane] = start;
            for &row in &feature.rows[self.starts[bin - 1][lane] as usize..start as usize] {
                self.bins[row as usize][lane] = (bin - 1) as u8;
            }
        }
    }

    /// Its own shift, in a histogram that has this one.
    #[inline]
    pub fn shift(&self, shift: u8) -> u8 {
        if self.kind == GroupKind::ManyValues { shift } else { 0 }
    }

    /// The number of its cells.
    #[inline]
    pub fn cells(&self, shift: u8) -> usize {
        self.bin_count >> self.shift(shift)
    }

    /// The position among a lane's sorted rows at which a cell starts.
    #[inline]
    pub fn start(&self, shift: u8, cell: usize, lane: usize) -> u32 {
        self.starts[cell << self.shift(shift)][lane]
    }
}

/// The share of a feature's rows that lie in this share of its bins, from the first on.
///
/// A cell's bound is loose by its rows, and a side of k rows stands out by about √k. So the bins
/// shrink towards both ends, with the root of their distance from there.
fn share_of_rows(share_of_bins: f64) -> f64 {
    share_of_bins * share_of_bins * (3.0 - 2.0 * share_of_bins)
}
