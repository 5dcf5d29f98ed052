//! Parts some rows by a test: from the index of all rows, or by reading the code of each.

use std::ops::Range;

use super::binned::read_codes;
use super::row_set::{RUN, RowSet, set_bit};
use super::shard::Source;
use crate::marks::{Among, append_marked, mark_where};
use crate::rows::Feature;
use crate::{Rule, Test};

/// The rows that go right, and those that go left.
pub fn part(source: Source, rows: &RowSet, test: &Test) -> [RowSet; 2] {
    if let Some(sides) = part_by_index(source, rows, test) {
        return sides;
    }
    let mut reader = Reader::new(source, test);
    let mut sides = [(); 2].map(|()| Vec::new());
    rows.for_each_run(|run| {
        let marks = &mut [0; RUN / 64][..run.len().div_ceil(64)];
        reader.mark_left(run, marks);
        append_marked(&mut sides[1], Among::List(run), marks);
        for (word, rows) in marks.iter_mut().zip(run.chunks(64)) {
            *word ^= u64::MAX >> (64 - rows.len());
        }
        append_marked(&mut sides[0], Among::List(run), marks);
    });
    let RowSet::Bits { words, .. } = rows else { return sides.map(RowSet::List) };
    let side = usize::from(sides[1].len() < sides[0].len());
    let mut marked = vec![0; words.len()];
    sides[side].iter().for_each(|&row| set_bit(&mut marked, row));
    part_by_marks(rows, marked, side)
}

/// Marks one side's rows from the index of codes, if that is quicker than asking each of the node's.
fn part_by_index(source: Source, rows: &RowSet, test: &Test) -> Option<[RowSet; 2]> {
    let feature = test.feature as usize;
    let is_dense = source.binned.dense_codes(feature).is_some();
    if is_dense && matches!(rows, RowSet::List(_)) {
        return None;
    }
    let by_codes = CodeTest::new(test, &source.grid.features[feature]);
    let indexed = |side: usize| {
        by_codes.sides[side].iter().map(|codes| source.binned.rows(feature, codes.clone()))
    };
    let size = |side: usize| indexed(side).map(<[u32]>::len).sum::<usize>();
    // The zeros of a sparse feature are not in the index, so their side cannot be marked.
    let side = usize::from(if is_dense { size(1) < size(0) } else { !test.goes_left(0.0) });
    if size(side) > rows.len() * if is_dense { 3 } else { 16 } {
        return None;
    }
    let mut marked = vec![0; source.rows.div_ceil(64)];
    indexed(side).for_each(|rows| rows.iter().for_each(|&row| set_bit(&mut marked, row)));
    let undecided =
        by_codes.undecided.map_or(&[][..], |code| source.binned.rows(feature, code..code + 1));
    undecided
        .iter()
        .filter(|&&row| usize::from(test.goes_left(source.value(feature, row))) == side)
        .for_each(|&row| set_bit(&mut marked, row));
    Some(part_by_marks(rows, marked, side))
}

/// Sends the marked rows to this side, and the others to the other.
fn part_by_marks(rows: &RowSet, mut marked: Vec<u64>, side: usize) -> [RowSet; 2] {
    let own = rows.within(&marked);
    marked.iter_mut().for_each(|word| *word = !*word);
    let [own, others] = [own, rows.within(&marked)].map(RowSet::compacted);
    if side == 0 { [own, others] } else { [others, own] }
}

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

/// Asks rows a test by their codes, and by their values where those do not tell.
struct Reader<'a> {
    source: Source<'a>,
    test: &'a Test,
    codes: Vec<u16>,
    /// For a set of categories, whether each code goes left.
    by_code: Vec<bool>,
}

impl<'a> Reader<'a> {
    fn new(source: Source<'a>, test: &'a Test) -> Self {
        let bins = &source.grid.features[test.feature as usize];
        let codes = if let Rule::OneOf(_) = test.left { bins.codes() } else { 0 };
        let value = |code: usize| if code == 0 { f64::NAN } else { (code - 1) as f64 };
        let by_code = (0..codes).map(|code| test.goes_left(value(code))).collect();
        Self { source, test, codes: Vec::new(), by_code }
    }

    fn mark_left(&mut self, run: &[u32], left: &mut [u64]) {
        let (source, test, feature) = (self.source, self.test, self.test.feature as usize);
        let goes_left = |row: u32| test.goes_left(source.value(feature, row));
        let Some(dense) = source.binned.dense_codes(feature) else {
            let marks = |rows: &[u32]| {
                rows.iter().rfold(0, |word, &row| word << 1 | u64::from(goes_left(row)))
            };
            return left
                .iter_mut()
                .zip(run.chunks(64))
                .for_each(|(word, rows)| *word = marks(rows));
        };
        read_codes(dense, run, &mut self.codes);
        let Rule::AtMost(threshold) = test.left else {
            return mark_where(&self.codes, left, |code| self.by_code[usize::from(code)]);
        };
        let (bins, mut unsure) = (&source.grid.features[feature], [0; RUN / 64]);
        let border = bins.code(threshold);
        compare_codes(&self.codes, border, test.missing_left, left, &mut unsure);
        for ((left, mut unsure), rows) in left.iter_mut().zip(unsure).zip(run.chunks(64)) {
            if let Some(value) = bins.only_value(border) {
                *left |= if test.goes_left(value) { unsure } else { 0 };
                continue;
            }
            while unsure != 0 {
                let bit = unsure.trailing_zeros();
                *left |= u64::from(goes_left(rows[bit as usize])) << bit;
                unsure &= unsure - 1;
            }
        }
    }
}

vectorized! {
    /// Marks the codes that go left, and those at the border, which may hold values of both sides.
    fn compare_codes(codes: &[u16], border: u16, missing_left: bool, left: &mut [u64], unsure: &mut [u64]) {
        let first = u16::from(!missing_left);
        mark_where(codes, left, |code| code.wrapping_sub(first) < border - first);
        mark_where(codes, unsure, |code| code == border);
    }
}
