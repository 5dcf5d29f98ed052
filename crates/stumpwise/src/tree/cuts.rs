//! A list of candidate cuts of one node, as the sums on their left.

use super::Objective;
use super::cost::Scorer;

/// What each side of a cut must hold.
#[derive(Clone, Copy, Debug)]
pub struct LeastLeaf {
    pub rows: u64,
    pub weight: f64,
}

/// Everything about a node that its cuts are judged by.
pub struct Judge<'a> {
    pub objective: &'a Objective,
    pub scorer: Scorer,
    pub least: LeastLeaf,
}

/// Cuts, with a column for each of the scorer's channels.
#[derive(Default)]
pub struct Cuts {
    pub columns: Vec<Vec<u64>>,
    pub costs: Vec<f64>,
    pub bounds: Vec<f64>,
}

impl Cuts {
    /// Empties the list, for a node with this many channels that matter.
    pub fn reset(&mut self, channels: usize) {
        self.columns.resize_with(channels, Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
    }

    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    /// Adds the cut with the sums `before`, and then one after each of the cells.
    pub fn push_run(
        &mut self,
        judge: &Judge,
        before: impl IntoIterator<Item = u64>,
        cells: &[u64],
    ) {
        let width = judge.objective.channels.width();
        for ((column, &channel), mut sum) in
            self.columns.iter_mut().zip(&judge.scorer.channels).zip(before)
        {
            column.push(sum);
            column.extend(cells.chunks_exact(width).map(move |cell| {
                sum += cell[channel];
                sum
            }));
        }
    }

    /// Works out `costs` and `bounds`. No more cuts may be added after that.
    pub fn score(&mut self, judge: &Judge) {
        let len = self.len();
        self.costs.resize(len, 0.0);
        self.bounds.resize(len, 0.0);
        self.columns.iter_mut().for_each(|column| column.push(0));
        judge.scorer.score(&self.columns, &mut self.costs, &mut self.bounds);
    }

    /// A cut's left sums, in the scorer's channels.
    pub fn sums(&self, cut: usize) -> impl Iterator<Item = u64> + Clone {
        self.columns.iter().map(move |column| column[cut])
    }

    /// Whether any row lies between a cut and the next.
    pub fn has_rows_after(&self, cut: usize) -> bool {
        self.columns.iter().any(|column| column[cut] != column[cut + 1])
    }

    /// Whether the left side of one cut and the right side of another could each be a leaf.
    pub fn sides_are_leaves(&self, judge: &Judge, left_of: usize, right_of: usize) -> bool {
        let right = self.sums(right_of).zip(&judge.scorer.totals).map(|(left, total)| total - left);
        judge.is_leaf(self.sums(left_of)) && judge.is_leaf(right)
    }
}

impl Judge<'_> {
    /// The weight of some rows, from their sums in the scorer's channels.
    pub fn weight(&self, sums: impl Iterator<Item = u64>) -> f64 {
        let weighed =
            sums.zip(&self.scorer.channels).filter(|(_, channel)| self.objective.weighs(**channel));
        weighed.map(|(sum, &channel)| sum as f64 * self.objective.scales[channel]).sum()
    }

    fn is_leaf(&self, mut sums: impl Iterator<Item = u64> + Clone) -> bool {
        // Rows are always counted when a leaf needs more than one.
        (self.least.rows <= 1 || sums.clone().last() >= Some(self.least.rows))
            && (self.least.weight <= 0.0 || self.weight(sums.clone()) >= self.least.weight)
            && sums.any(|sum| sum > 0)
    }

    /// Sums in the scorer's channels, spread out over all channels.
    pub fn widen(&self, sums: impl Iterator<Item = u64>, out: &mut Vec<u64>) {
        out.clear();
        out.resize(self.objective.channels.width(), 0);
        sums.zip(&self.scorer.channels).for_each(|(sum, &channel)| out[channel] = sum);
    }
}
