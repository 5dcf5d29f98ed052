//! Contiguous copies of columns, for calls that read a few of them in each round.

use ndarray::{ArrayView1, s};

use super::blocks::BLOCK;
use crate::support::large_vec;
use crate::{Column, Table, Threads, Tree};

/// The most columns that a thread copies side by side, since each is a stream of writes for the
/// cache to follow. `benchmarks/calls.py staged` times it.
const MAX_COLUMNS_AT_ONCE: usize = 32;

/// Copies the strided columns that some trees read. Otherwise each round would draw all of a
/// row-major table through the cache.
pub fn pack_columns(trees: &[Tree], encoded: &mut Table, threads: Threads) {
    let (mut singles, mut doubles) = (Vec::new(), Vec::new());
    for feature in Tree::features_of(trees) {
        match &encoded.columns[feature as usize] {
            Column::F32(cells) if !cells.is_standard_layout() => {
                singles.push((feature, cells.view()))
            }
            Column::F64(cells) if !cells.is_standard_layout() => {
                doubles.push((feature, cells.view()))
            }
            _ => {}
        }
    }
    let (singles, doubles) = (copies(&singles, threads), copies(&doubles, threads));
    for (feature, column) in singles.into_iter().chain(doubles) {
        encoded.columns[feature as usize] = column;
    }
}

/// Neighbouring columns are copied a block at a time, while their shared lines are in the cache.
fn copies<'a, T: Copy + Sync>(
    columns: &[(u32, ArrayView1<T>)],
    threads: Threads,
) -> Vec<(u32, Column<'a>)>
where
    Column<'a>: From<Vec<T>>,
{
    let copy = |group: &[(u32, ArrayView1<T>)]| -> Vec<_> {
        let rows = group[0].1.len();
        let mut copies: Vec<Vec<T>> = group.iter().map(|_| large_vec(rows)).collect();
        for first in (0..rows).step_by(BLOCK) {
            for (copy, (_, cells)) in copies.iter_mut().zip(group) {
                let cells = cells.slice(s![first..rows.min(first + BLOCK)]);
                copy.extend((0..cells.len()).map(|row| cells[row]));
            }
        }
        group.iter().zip(copies).map(|((feature, _), copy)| (*feature, copy.into())).collect()
    };
    let groups =
        columns.chunks(columns.len().div_ceil(threads.count()).clamp(1, MAX_COLUMNS_AT_ONCE));
    threads.map(groups, copy).into_iter().flatten().collect()
}
