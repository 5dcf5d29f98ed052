//! Sends blocks of rows through trees, with vector instructions and few branches.
//!
//! Every row still gets its votes one tree after another, so the scores have the same bits as
//! those from [`Tree::leaf`](crate::Tree::leaf), on any processor and any number of threads.

mod cells;
mod leaf_table;
mod median;
mod plan;
mod route;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::{Column, Features, Kind, Schema, Tree};
use cells::{Cells, Inputs, Key};
pub use leaf_table::LeafTable;
pub(crate) use median::Medians;
pub use plan::leaves_by_number;
use route::Route;

/// The usual rows in a block. Its cells for a few dozen features fit the first-level cache.
pub const BLOCK: usize = 256;
/// Large trees get longer blocks, since fetching such a tree costs more than fetching the cells.
const LONG_BLOCK: usize = 8 * BLOCK;
const NODES_IN_LARGE_TREE: usize = 256;
/// The rows whose state a kernel keeps in registers.
const LANES: usize = 128;
/// Fewer rows than this go through a tree one by one.
const FEW_ROWS: usize = 4;
/// Blocks of a wide table are shorter, so that their cells fit the second-level cache.
const BYTES_IN_BLOCK: usize = 1 << 19;

/// The floats that hold all of some features exactly.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// Twice as many rows fit a vector.
    Single,
    /// `f64`.
    Double,
}

impl Precision {
    /// The narrowest that holds these features.
    pub fn of(features: Features) -> Self {
        let is_single = |column: &Column| matches!(column, Column::F32(_));
        match features {
            Features::Table(table) if table.columns().iter().all(is_single) => Self::Single,
            _ => Self::Double,
        }
    }
}

/// Trees, flattened for [encoded](Schema::encode) features of one [`Precision`].
pub struct LeafFinder {
    inputs: Inputs,
    routes: Routes,
    block_rows: usize,
}

enum Routes {
    Single(Vec<Route<u32>>),
    Double(Vec<Route<u64>>),
}

#[repr(align(64))]
struct Leaves([[u32; LANES]; LONG_BLOCK / LANES]);

impl LeafFinder {
    /// Flattens the trees.
    pub fn new(schema: &Schema, trees: &[Tree], width: Precision) -> Self {
        let features = Tree::features_of(trees);
        let key_bytes = if width == Precision::Single { 4 } else { 8 };
        let fitting = BYTES_IN_BLOCK / (key_bytes * features.len()).max(1);
        let nodes: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
        let most = if nodes > NODES_IN_LARGE_TREE * trees.len() { LONG_BLOCK } else { BLOCK };
        let block_rows = 1 << fitting.clamp(LANES, most).ilog2();
        let offset_of = |feature| {
            (features.partition_point(|&other| other < feature) * cells::stride(block_rows)) as u32
        };
        let routes = match width {
            Precision::Single => Routes::Single(flatten(schema, trees, offset_of)),
            Precision::Double => Routes::Double(flatten(schema, trees, offset_of)),
        };
        let is_categories = |&at: &u32| matches!(schema.kinds[at as usize], Kind::Categories(_));
        let are_categories = features.iter().map(is_categories).collect();
        Self {
            inputs: Inputs { features, are_categories, slots: Default::default() },
            routes,
            block_rows,
        }
    }

    /// The rows in each of its blocks but the last.
    pub fn block_rows(&self) -> usize {
        self.block_rows
    }

    /// For each block of `rows` and then each tree, gives `visit` the block's place within
    /// `rows`, the tree's position, and the [number](leaves_by_number) of each row's leaf.
    pub fn for_each_tree(
        &self,
        features: Features,
        rows: Range<usize>,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        let size = if rows.len() < FEW_ROWS { 1 } else { self.block_rows };
        self.route(features, rows, size, visit);
    }

    /// As [`LeafFinder::for_each_tree`], but even a few rows are visited as one block.
    pub fn for_each_tree_in_blocks(
        &self,
        features: Features,
        rows: Range<usize>,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        self.route(features, rows, self.block_rows, visit);
    }

    fn route(
        &self,
        features: Features,
        rows: Range<usize>,
        size: usize,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        match &self.routes {
            Routes::Single(routes) => self.route_blocks(routes, features, rows, size, visit),
            Routes::Double(routes) => self.route_blocks(routes, features, rows, size, visit),
        }
    }

    fn route_blocks<K: Key>(
        &self,
        routes: &[Route<K>],
        features: Features,
        rows: Range<usize>,
        size: usize,
        mut visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        let mut cells = Cells::new(&self.inputs, self.block_rows, size == 1);
        let mut leaves = Leaves([[0; LANES]; LONG_BLOCK / LANES]);
        for first in rows.clone().step_by(size) {
            let block = first..rows.end.min(first + size);
            let place = block.start - rows.start..block.end - rows.start;
            cells.read(features, &self.inputs, block.clone());
            for (round, route) in routes.iter().enumerate() {
                if size == 1 {
                    leaves.0[0][0] = route.find_leaf(&cells);
                } else {
                    route.find_leaves(&cells, &mut leaves.0[..block.len().div_ceil(LANES)]);
                }
                visit(place.clone(), round, &leaves.0.as_flattened()[..block.len()]);
            }
        }
    }
}

fn flatten<K: Key>(
    schema: &Schema,
    trees: &[Tree],
    offset_of: impl Fn(u32) -> u32,
) -> Vec<Route<K>> {
    trees.iter().map(|tree| Route::new(tree, schema, &offset_of)).collect()
}
