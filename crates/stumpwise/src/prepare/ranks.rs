//! Ranks the rows once by every feature, for [trees](crate::tree) that are grown from rounded sums.
//!
//! A row's *rank* in a numeric feature is the number of rows whose value is at most its own, with
//! missing values lowest. So the rows whose rank is above a and at most b are the sorted rows at
//! the positions from a up to b, and a split is a *cut*: a position between two values.

use stumpwise_model::support::math::ordered;
use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Column, Result, Table, Threads};

use super::byte_bins::{BinGroup, BorderLayout, MAX_SHIFT, group_features};
use crate::backend::Binning;

/// The rough time to sort one value, by which [`Threads::for_work`] decides.
const NANOSECONDS_PER_VALUE: usize = 10;

/// From this many rows on, a radix sort is quicker than one by comparisons.
const MIN_ROWS_FOR_RADIX_SORT: usize = 600;
const RADIX_BITS: usize = 11;

/// The rows of a table in the order of every feature.
pub struct RankedTable {
    pub features: Vec<RankedFeature>,
    /// The features that have more than one value, but for those in `ungrouped`.
    pub groups: Vec<BinGroup>,
    /// The categorical features that have too many categories for a group.
    pub ungrouped: Vec<u32>,
    /// By shift.
    pub layouts: Vec<BorderLayout>,
}

pub struct RankedFeature {
    pub is_categorical: bool,
    /// By ascending value. It is empty for a categorical feature.
    pub rows: Vec<u32>,
    /// For each row its rank or, in a categorical feature, its bin.
    pub ranks: Vec<u32>,
    /// How many rows lack a value of a numeric feature.
    pub missing: u32,
    /// The number of its other distinct values or, in a categorical feature, of its bins.
    pub distinct: usize,
}

impl RankedTable {
    pub fn new(table: &Table, binning: &Binning, threads: Threads) -> Result<Self> {
        let (rows, columns) = (table.rows(), table.columns());
        check_memory::<u8>("the sorted rows of all features", &[9, rows, columns.len()])?;
        let threads = threads.for_work(NANOSECONDS_PER_VALUE * rows * columns.len());
        let features = threads.map(columns.iter().zip(&binning.features), |(column, bins)| {
            check_interrupt()?;
            Ok(RankedFeature::new(column, rows, bins.is_categorical))
        });
        let features = features.into_iter().collect::<Result<Vec<_>>>()?;
        let (groups, ungrouped) = group_features(&features, threads);
        let layouts =
            (0..=MAX_SHIFT).map(|shift| BorderLayout::new(&groups, &features, shift)).collect();
        Ok(Self { features, groups, ungrouped, layouts })
    }
}

impl RankedFeature {
    fn new(column: &Column, rows: usize, is_categorical: bool) -> Self {
        let mut values = vec![0.0; rows];
        column.read(0, &mut values);
        if !is_categorical {
            return Self::of_numbers(&values);
        }
        // Category k has bin k + 1, and the cast gives a missing value bin 0.
        let ranks: Vec<u32> = values.iter().map(|category| (category + 1.0) as u32).collect();
        let distinct = ranks.iter().max().map_or(0, |&last| last as usize + 1);
        Self { is_categorical, rows: Vec::new(), ranks, missing: 0, distinct }
    }

    /// Sorts by the values rounded to 32 bits, and then by the values where that has merged any.
    fn of_numbers(values: &[f64]) -> Self {
        let keyed = |(&value, row): (&f64, u64)| u64::from(short_key(value)) << 32 | row;
        let mut sorted: Vec<u64> = values.iter().zip(0..).map(keyed).collect();
        sort_by_high_half(&mut sorted);
        let missing = sorted.partition_point(|entry| entry >> 32 == 0);
        let key_of = |entry: u64| ordered(values[entry as u32 as usize]);
        let is_rounded = values.iter().any(|&value| (f64::from(value as f32) - value).abs() > 0.0);
        if is_rounded {
            let merged = sorted[missing..].chunk_by_mut(|a, b| a >> 32 == b >> 32);
            merged.for_each(|entries| entries.sort_unstable_by_key(|&entry| key_of(entry)));
        }
        let (mut ranks, mut distinct) = (vec![missing as u32; values.len()], 0);
        let (mut rank, mut next) = (0, 0);
        for (position, &entry) in sorted.iter().enumerate().skip(missing).rev() {
            let is_last =
                (entry ^ next) >> 32 != 0 || (is_rounded && key_of(entry) != key_of(next));
            rank = if is_last { position as u32 + 1 } else { rank };
            distinct += usize::from(is_last);
            (ranks[entry as u32 as usize], next) = (rank, entry);
        }
        let rows = sorted.iter().map(|&entry| entry as u32).collect();
        Self { is_categorical: false, rows, ranks, missing: missing as u32, distinct }
    }
}

/// An integer that sorts as the value does once it is rounded to `f32`. Only a missing value gets 0.
#[inline]
fn short_key(value: f64) -> u32 {
    let bits = (value as f32 + 0.0).to_bits();
    if value.is_nan() { 0 } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) }
}

fn sort_by_high_half(entries: &mut Vec<u64>) {
    if entries.len() < MIN_ROWS_FOR_RADIX_SORT {
        return entries.sort_unstable();
    }
    let digit = |entry: u64, pass: usize| {
        (entry >> (32 + RADIX_BITS * pass)) as usize & ((1 << RADIX_BITS) - 1)
    };
    let mut counts = [[0u32; 1 << RADIX_BITS]; 32usize.div_ceil(RADIX_BITS)];
    for &entry in &*entries {
        counts.iter_mut().enumerate().for_each(|(pass, own)| own[digit(entry, pass)] += 1);
    }
    let mut other = vec![0; entries.len()];
    for (pass, places) in counts.iter_mut().enumerate() {
        // Small whole numbers all have the same low digits.
        if places[digit(entries[0], pass)] as usize == entries.len() {
            continue;
        }
        let mut start = 0;
        places.iter_mut().for_each(|place| start += std::mem::replace(place, start));
        for &entry in &*entries {
            let place = &mut places[digit(entry, pass)];
            other[*place as usize] = entry;
            *place += 1;
        }
        std::mem::swap(entries, &mut other);
    }
}
