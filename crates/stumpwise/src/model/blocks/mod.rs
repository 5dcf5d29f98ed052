//! Sends blocks of rows through trees, with vector instructions and few branches.
//!
//! Every row still gets its votes one tree after another, so the scores have the same bits as
//! those from [`Tree::leaf`](super::Tree::leaf), on any processor and any number of threads.
//! Flattening the trees costs about as much as sending a few rows through them, so each call
//! does it afresh and a model keeps nothing that could go stale.

mod cells;
mod median;
mod payout;
mod route;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;

use super::Tree;
use crate::{Column, Kind, Schema, Table};
use cells::{Cells, Input, Key};
pub(crate) use median::{Medians, RunningMedian};
pub(crate) use payout::Payout;
use route::{Leaves, Route};

/// Rows in a block. Its cells for a few dozen features fit the first-level cache.
pub(crate) const BLOCK: usize = 256;
/// Once a run of trees reads this many features, the next tree starts another, so that the
/// cells of a wide or sparse table stay within the second-level cache.
const FEATURES_IN_RUN: usize = 384;

/// Trees, flattened for one [encoded](Schema::encode) table.
pub(crate) struct Router<'a, 't> {
    table: &'a Table<'t>,
    runs: Runs,
}

enum Runs {
    /// Every column that the trees read is `f32`, so twice as many rows fit a vector.
    Narrow(Vec<Run<i32>>),
    Wide(Vec<Run<i64>>),
}

/// Consecutive trees, with the features that they read.
struct Run<K> {
    inputs: Vec<Input>,
    routes: Vec<Route<K>>,
}

impl<'a, 't> Router<'a, 't> {
    pub fn new(schema: &Schema, trees: &[Tree], table: &'a Table<'t>) -> Self {
        let mut features = trees.iter().flat_map(Tree::splits).map(|split| split.test.feature);
        let runs = if features.all(|at| matches!(table.columns[at as usize], Column::F32(_))) {
            Runs::Narrow(flatten(schema, trees))
        } else {
            Runs::Wide(flatten(schema, trees))
        };
        Self { table, runs }
    }

    /// For each block of `rows` and then each tree, gives `visit` the block's place within
    /// `rows`, the tree's position, and each row's leaf, counted from the left.
    pub fn route(&self, rows: Range<usize>, visit: impl FnMut(Range<usize>, usize, &[u32])) {
        match &self.runs {
            Runs::Narrow(runs) => route_blocks(runs, self.table, rows, visit),
            Runs::Wide(runs) => route_blocks(runs, self.table, rows, visit),
        }
    }
}

fn flatten<K: Key>(schema: &Schema, trees: &[Tree]) -> Vec<Run<K>> {
    let mut runs = Vec::new();
    let mut trees = trees.iter().peekable();
    // A table is quicker than hashing, unless it is far larger than the trees.
    let mut near = [u32::MAX; 1024];
    let mut far = HashMap::new();
    while trees.peek().is_some() {
        let mut run = Run { inputs: Vec::new(), routes: Vec::new() };
        while let Some(tree) = trees.next_if(|_| run.inputs.len() < FEATURES_IN_RUN) {
            let slot_of = |feature: usize| {
                let slot = near.get_mut(feature);
                let slot = slot.unwrap_or_else(|| far.entry(feature).or_insert(u32::MAX));
                if *slot == u32::MAX {
                    *slot = run.inputs.len() as u32;
                    let is_category = matches!(schema.kinds[feature], Kind::Categories(_));
                    run.inputs.push(Input { feature, slot: *slot as usize, is_category });
                }
                *slot
            };
            run.routes.push(Route::new(tree, schema, slot_of));
        }
        // Neighbouring features of a row-major table share cache lines.
        run.inputs.sort_unstable_by_key(|input| input.feature);
        runs.push(run);
        near.fill(u32::MAX);
        far.clear();
    }
    runs
}

fn route_blocks<K: Key>(
    runs: &[Run<K>],
    table: &Table,
    rows: Range<usize>,
    mut visit: impl FnMut(Range<usize>, usize, &[u32]),
) {
    let slots = runs.iter().map(|run| run.inputs.len()).max().unwrap_or_default();
    let mut cells = vec![Cells::<K>::default(); slots];
    let mut leaves = Leaves([0; BLOCK]);
    for first in rows.clone().step_by(BLOCK) {
        let block = first..rows.end.min(first + BLOCK);
        let place = block.start - rows.start..block.end - rows.start;
        let mut round = 0;
        for run in runs {
            cells::gather(table, &run.inputs, block.clone(), &mut cells);
            for route in &run.routes {
                route.find_leaves(&cells, block.len(), &mut leaves);
                visit(place.clone(), round, &leaves.0[..block.len()]);
                round += 1;
            }
        }
    }
}
