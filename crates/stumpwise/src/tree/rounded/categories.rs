//! Sums a node's rows exactly by category, for the [search among their subsets](crate::tree::categorical).

use stumpwise_model::Result;
use stumpwise_model::support::check_memory;

use super::bounds::{CategorySums, NodeBounds, TermBounds};
use super::finder::{NodeFeature, RowFinder};
use super::listing::FeatureCells;
use super::rounding::{RESIDUAL, ROWS, WEIGHT};
use super::rows::TreeRows;
use crate::tree::candidates::SplitCandidates;
use crate::tree::categorical::{CategoricalSplit, CategoryCells, best_categorical_split};
use crate::tree::ordered::best_ordered_split;
use crate::tree::search::NodeContext;

/// Memory that a thread reuses.
#[derive(Default)]
pub struct CategoryScratch {
    /// The bins in which the node has rows, ascending, and the position there of each row's.
    present: Vec<u32>,
    positions: Vec<u32>,
    cells: Vec<u64>,
    candidates: SplitCandidates,
}

impl CategoryScratch {
    /// The feature's best valid split that costs at most `max_cost`.
    pub fn best_split(
        &mut self,
        tree: &TreeRows,
        node: &NodeContext,
        of: NodeFeature,
        finder: &mut RowFinder,
        max_cost: f64,
    ) -> Result<Option<CategoricalSplit>> {
        let Self { present, positions, cells, candidates } = self;
        let (evaluator, order) = (&node.evaluator, node.constraints.order(of.feature));
        let (bins, width) = (finder.ranks(of), evaluator.width());
        // A node with far fewer rows than the feature has bins gets cells for its own alone.
        let is_compacted = order.is_none() && 8 * bins.len() < of.ranked.distinct;
        if is_compacted {
            bins.clone_into(present);
            present.sort_unstable();
            present.dedup();
            positions.clear();
            positions
                .extend(bins.iter().map(|bin| present.partition_point(|own| own < bin) as u32));
        }
        let count = if is_compacted { present.len() } else { of.ranked.distinct };
        check_memory::<u64>("the sums of a feature's categories", &[count, width])?;
        tree.sum_by_cell(of.rows, if is_compacted { positions } else { bins }, count, cells);
        if let Some(order) = order {
            return Ok(best_ordered_split(
                evaluator,
                order,
                cells.chunks_exact(width).enumerate(),
                max_cost,
            ));
        }
        let categories_of_feature = node.binning.features[of.feature as usize].edges.len();
        let cells = CategoryCells { first_bin: 0, sums: cells, width, categories_of_feature };
        let mut found = best_categorical_split(evaluator, cells, max_cost, candidates)?;
        if let Some(split) = found.as_mut().filter(|_| is_compacted) {
            let all = split.bins.left.iter_mut().chain(&mut split.bins.right);
            all.for_each(|position| *position = present[*position] as usize);
        }
        Ok(found)
    }
}

/// A closer bound on the gain of a feature's subsets than the one that [`cells`](super::cells) gives.
pub fn bound_subsets(
    node: &NodeBounds,
    cells: FeatureCells,
    categories: &mut Vec<CategorySums>,
) -> f32 {
    let of_term = |(at, term): (usize, &TermBounds)| {
        let own = |cell: usize, sum| {
            cells.before(cell + 1, at, sum).wrapping_sub(cells.before(cell, at, sum))
        };
        let present = (0..cells.segment.cells).filter(|&cell| own(cell, ROWS) > 0);
        categories.clear();
        categories
            .extend(present.map(|cell| CategorySums::new(own(cell, RESIDUAL), own(cell, WEIGHT))));
        term.subset_gain(categories)
    };
    node.terms.iter().enumerate().map(of_term).sum()
}
