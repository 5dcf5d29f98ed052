//! Splits the rows of a node.

use std::ops::Range;

use super::row_set::{RowSet, set_bit};
use super::shard::{Node, Source, State};
use crate::rows::formula::image;
use crate::rows::{Feature, NO_GROUP, NodeId, ROOT, Reply, Route};
use crate::{Rule, Test};

/// A test, in terms of codes.
struct CodeTest {
    /// The runs of codes that go right, and those that go left.
    sides: [Vec<Range<usize>>; 2],
    /// The code that holds the threshold, whose rows have to be compared one by one.
    undecided: Option<usize>,
}

impl CodeTest {
    fn new(test: &Test, feature: &Feature) -> Self {
        let mut sides = [Vec::new(), Vec::new()];
        let mut undecided = None;
        sides[usize::from(test.missing_left)].push(0..1);
        match &test.left {
            Rule::AtMost(threshold) => {
                let code = feature.code(*threshold);
                let at = usize::from(code);
                sides[1].push(1..at);
                sides[0].push(at + 1..feature.codes());
                match feature.only_value(code) {
                    Some(value) => sides[usize::from(value <= *threshold)].push(at..at + 1),
                    None => undecided = Some(at),
                }
            }
            Rule::OneOf(_) => {
                for code in 1..feature.codes() {
                    sides[usize::from(test.goes_left((code - 1) as f64))].push(code..code + 1);
                }
            }
        }
        Self { sides, undecided }
    }
}

impl State {
    /// Splits a node, and returns the left child's tally.
    pub fn route(&mut self, source: Source, route: &Route) -> Vec<u64> {
        if route.node == ROOT {
            self.discard_tree(source);
        }
        let [right, left] = self.part_rows(source, route);
        let left_is_smaller = left.len() <= right.len();
        let counted = self.count(source, if left_is_smaller { &left } else { &right });
        let whole = &self.nodes[route.node as usize].tally;
        let rest: Vec<u64> = whole.iter().zip(&counted).map(|(whole, part)| whole - part).collect();
        let (left_tally, right_tally) =
            if left_is_smaller { (counted, rest) } else { (rest, counted) };
        if route.node != ROOT {
            self.nodes[route.node as usize].rows = RowSet::default();
        }
        self.place(route.left, left, left_tally.clone());
        self.place(route.left + 1, right, right_tally);
        left_tally
    }

    pub fn isolate(&mut self, source: Source) -> Reply {
        self.discard_tree(source);
        for row in 0..self.groups.len() {
            if self.groups[row] != NO_GROUP {
                let id = (source.first_row + row as u64 + 1) as NodeId;
                self.place(id, RowSet::List(vec![row as u32]), Vec::new());
            }
        }
        Reply::default()
    }

    fn discard_tree(&mut self, source: Source) {
        self.nodes.drain(1..).for_each(|mut node| node.forget_histogram(source));
    }

    fn place(&mut self, id: NodeId, rows: RowSet, tally: Vec<u64>) {
        *self.node_mut(id) = Node { rows, tally, histogram: Vec::new() };
    }

    /// The rows that go right, and those that go left.
    fn part_rows(&self, source: Source, route: &Route) -> [RowSet; 2] {
        let feature = route.test.feature as usize;
        let rows = &self.nodes[route.node as usize].rows;
        let by_codes = CodeTest::new(&route.test, &source.grid.features[feature]);
        let indexed = |side: usize| {
            by_codes.sides[side].iter().map(|codes| source.binned.rows(feature, codes.clone()))
        };
        let size = |side: usize| indexed(side).map(<[u32]>::len).sum::<usize>();
        let dense = source.binned.dense_codes(feature);
        // The zeros of a sparse feature are not in the index, so their side cannot be marked.
        let side = usize::from(if dense.is_some() {
            size(1) < size(0)
        } else {
            !route.test.goes_left(0.0)
        });
        let goes_left = |row: u32| route.test.goes_left(source.value(feature, row));
        if let RowSet::Bits { words, count } = rows
            && (dense.is_none() || size(side) < 8 * count)
        {
            let mut marked = vec![0; words.len()];
            indexed(side).for_each(|rows| rows.iter().for_each(|&row| set_bit(&mut marked, row)));
            let undecided = by_codes
                .undecided
                .map_or(&[][..], |code| source.binned.rows(feature, code..code + 1));
            undecided
                .iter()
                .filter(|&&row| usize::from(goes_left(row)) == side)
                .for_each(|&row| set_bit(&mut marked, row));
            let others = words.iter().zip(&marked).map(|(node, marked)| node & !marked).collect();
            marked.iter_mut().zip(words).for_each(|(marked, node)| *marked &= node);
            let (marked, others) = (RowSet::from_words(marked), RowSet::from_words(others));
            return if side == 0 { [marked, others] } else { [others, marked] };
        }
        let lists = match (dense, &route.test.left) {
            (Some((codes, stride)), Rule::AtMost(threshold)) => {
                let border = source.grid.features[feature].code(*threshold);
                let border_left =
                    by_codes.sides[1].iter().any(|codes| codes.contains(&border.into()));
                let (undecided, missing_left) = (by_codes.undecided, route.test.missing_left);
                partition(rows, |row| match codes[row as usize * stride] {
                    code if Some(code.into()) == undecided => goes_left(row),
                    code => {
                        ((code != 0) | missing_left)
                            & (u32::from(code) < u32::from(border) + u32::from(border_left))
                    }
                })
            }
            _ => partition(rows, goes_left),
        };
        lists.map(|list| RowSet::from_list(list, self.groups.len()))
    }

    /// The tally of some rows.
    fn count(&self, source: Source, rows: &RowSet) -> Vec<u64> {
        let mut tally = vec![0; self.group_count + 1];
        match rows {
            RowSet::Bits { words, .. } if (1..=4).contains(&self.group_masks.len()) => {
                tally
                    .iter_mut()
                    .zip(&self.group_masks)
                    .for_each(|(count, mask)| *count = count_common(words, mask));
            }
            _ => rows.for_each_run(|run| {
                run.iter().for_each(|&row| tally[usize::from(self.groups[row as usize])] += 1)
            }),
        }
        let cover = &mut tally[self.group_count];
        if source.data.weights.is_some() {
            let cover_of = |&row: &u32| image(source.original_weight(row as usize) * self.unit);
            rows.for_each_run(|run| *cover += run.iter().map(cover_of).sum::<u64>());
        } else {
            *cover = rows.len() as u64 * image(self.unit);
        }
        tally
    }
}

/// The rows that fail, and those that pass.
#[inline(always)]
fn partition(rows: &RowSet, passes: impl Fn(u32) -> bool) -> [Vec<u32>; 2] {
    let (mut failed, mut passed) = (vec![0; rows.len() + 1], vec![0; rows.len() + 1]);
    let (mut failures, mut passes_so_far) = (0, 0);
    rows.for_each_run(|run| {
        for &row in run {
            let passes = passes(row);
            (failed[failures], passed[passes_so_far]) = (row, row);
            failures += usize::from(!passes);
            passes_so_far += usize::from(passes);
        }
    });
    failed.truncate(failures);
    passed.truncate(passes_so_far);
    [failed, passed]
}

vectorized! {
    fn count_common(first: &[u64], second: &[u64]) -> u64 {
        first.iter().zip(second).map(|(a, b)| u64::from((a & b).count_ones())).sum()
    }
}
