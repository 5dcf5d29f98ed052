//! The best split of a categorical feature that has a monotonic constraint.
//!
//! Its categories are split in their order, as numbers are. Those that the node lacks keep their
//! place in it, so the split names every category, and only missing values are ever unseen.

use super::categorical::{BinSubsets, CategoricalSplit};
use super::evaluator::SplitEvaluator;

/// The first `count` categories of the order against the others.
#[derive(Clone, Copy)]
struct Division {
    count: usize,
    /// Whether the missing values are with the first ones.
    with_missing: bool,
}

/// The first of the cheapest valid splits that cost at most `max_cost`. `cells` has the bin and the
/// sums of each category, and of the missing values.
pub fn best_ordered_split<'a>(
    evaluator: &SplitEvaluator,
    order: &[u32],
    cells: impl Iterator<Item = (usize, &'a [u64])>,
    max_cost: f64,
) -> Option<CategoricalSplit> {
    let mut by_bin = vec![None; order.len() + 1];
    for (bin, cell) in cells.filter(|(_, cell)| cell.iter().any(|&sum| sum > 0)) {
        by_bin[bin] = Some(cell);
    }
    let bin_of = |category: &u32| *category as usize + 1;
    let ranked = order.iter().map(bin_of).enumerate();
    let present: Vec<_> = ranked.filter_map(|(rank, bin)| Some((rank, by_bin[bin]?))).collect();

    let missing = by_bin[0];
    let mut best: Option<(f64, Division, Vec<u64>)> = None;
    for before in std::iter::once(None).chain(missing.map(Some)) {
        let mut sums = before.map_or_else(|| vec![0; evaluator.width()], <[u64]>::to_vec);
        for (at, &(rank, cell)) in present.iter().enumerate() {
            sums.iter_mut().zip(cell).for_each(|(sum, more)| *sum += more);
            // Absent categories go with the nearer present one. After the last, only missing values
            // are left, and those are free.
            let (count, direction) = match present.get(at + 1) {
                Some(&(next, _)) => ((rank + next) / 2 + 1, 1),
                None => (order.len(), 0),
            };
            let cost = evaluator.cost.of_directed_split(&sums, direction);
            let is_best = best.as_ref().map_or(cost <= max_cost, |(least, ..)| cost < *least);
            if is_best && evaluator.is_valid_split(&sums) {
                let division = Division { count, with_missing: before.is_some() };
                best = Some((cost, division, sums.clone()));
            }
        }
    }

    let (cost, Division { count, with_missing }, sums) = best?;
    let sorted_bins = |categories: &[u32]| {
        let mut bins: Vec<usize> = categories.iter().map(bin_of).collect();
        bins.sort_unstable();
        bins
    };
    let (mut left, mut right) = (sorted_bins(&order[..count]), sorted_bins(&order[count..]));
    let mut left_sums: Vec<u64> = evaluator.cost.channels.iter().map(|&at| sums[at]).collect();
    // A categorical split sends its missing values right.
    if with_missing {
        std::mem::swap(&mut left, &mut right);
        left_sums.iter_mut().zip(&evaluator.cost.totals).for_each(|(sum, all)| *sum = all - *sum);
    }
    right.splice(..0, missing.map(|_| 0));
    Some(CategoricalSplit { cost, bins: BinSubsets { left, right }, left_sums })
}
