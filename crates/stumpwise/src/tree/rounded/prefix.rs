//! The exact sums on the left of a cut, which move from one cut of a feature to the next.

use std::ops::Range;

use super::finder::{NodeFeature, RowFinder};
use super::rows::TreeRows;

/// Sums by channel, for the feature that was asked about last. It is memory that a thread reuses.
#[derive(Default)]
pub struct PrefixSums {
    feature: Option<u32>,
    /// Those of the node's rows that lack a value.
    pub missing: Vec<u64>,
    /// Those of its rows that have a value up to `cut`, and about how many those rows are.
    pub present: Vec<u64>,
    cut: u32,
    rows: i32,
    between: Vec<u64>,
    found: Vec<u32>,
}

impl PrefixSums {
    /// Forgets the last node.
    pub fn start_node(&mut self) {
        self.feature = None;
    }

    /// Brings the sums to a cut that has about this many rows on its left, from the nearest one whose
    /// sums are known. The node has these `totals`.
    pub fn move_to(
        &mut self,
        tree: &TreeRows,
        of: NodeFeature,
        totals: &[u64],
        finder: &mut RowFinder,
        (cut, rows): (u32, i32),
    ) {
        let mut sum_between = |cuts: Range<u32>, sums: &mut Vec<u64>| {
            sums.clear();
            sums.resize(totals.len(), 0);
            if !cuts.is_empty() {
                finder.find(of, cuts, &mut self.found);
                tree.add(&self.found, sums);
            }
        };
        let is_new = self.feature.replace(of.feature) != Some(of.feature);
        if is_new {
            sum_between(0..of.ranked.missing, &mut self.missing);
        }
        let rows_after = of.rows.len() as i32 - rows;
        if is_new || rows.min(rows_after) < (rows - self.rows).abs() {
            self.present.clear();
            if rows <= rows_after {
                self.present.resize(totals.len(), 0);
                self.cut = of.ranked.missing;
            } else {
                self.present
                    .extend(totals.iter().zip(&self.missing).map(|(all, missing)| all - missing));
                self.cut = of.ranked.rows.len() as u32;
            }
        }
        let rises = self.cut < cut;
        sum_between(self.cut.min(cut)..self.cut.max(cut), &mut self.between);
        for (sum, between) in self.present.iter_mut().zip(&self.between) {
            *sum = if rises { *sum + between } else { *sum - between };
        }
        (self.cut, self.rows) = (cut, rows);
    }
}
