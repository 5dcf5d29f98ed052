//! The reference implementation of the split search: sort a node's rows by each feature, and try
//! every threshold.

use proptest::prelude::*;
use stumpwise_model::{Column, Split, SplitRule, Table};

use super::{GrownTree, TOLERANCE, TestCase, any_settings};
use crate::backend::Location;
use crate::params::Criterion;
use crate::random::{mix, uniform};
use crate::tree::cost::CostFunction;

const MAX_DEPTH: usize = 4;

/// Columns with ties, heavy tails, neighbouring floats, infinities, missing values and zeros.
pub fn column(key: u64, rows: usize) -> Column<'static> {
    let value = |row: usize| {
        let random = uniform(mix(key, row as u64));
        if key.is_multiple_of(3) && mix(!key, row as u64).is_multiple_of(5) {
            return f64::NAN;
        }
        match key % 7 {
            0 => random,
            1 => (random * 4.0).floor(),
            2 => (std::f64::consts::PI * (random - 0.5)).tan().powi(5),
            3 => f64::from_bits(1f64.to_bits() + (random * 40.0) as u64),
            4 => [f64::NEG_INFINITY, -0.0, 0.0, random, 1e300, f64::INFINITY]
                [(random * 6.0) as usize],
            5 => (random * 300.0).floor() - 40.0,
            _ => (random * 9.0 - 8.0).max(0.0) + (random * 9.0 - 1.0).min(0.0),
        }
    };
    if !key.is_multiple_of(4) {
        return (0..rows).map(value).collect::<Vec<_>>().into();
    }
    let (rows, values): (Vec<_>, Vec<_>) =
        (0..rows).map(|row| (row as u32, value(row))).filter(|&(_, value)| value != 0.0).unzip();
    Column::Sparse { rows: rows.into(), values: values.into() }
}

#[derive(Clone, Copy, Debug)]
struct ScannedSplit {
    cost: f64,
    feature: usize,
    missing_left: bool,
    threshold: f64,
}

/// Halfway to the next value, if a number lies there.
fn threshold_after(value: f64, next: Option<f64>) -> f64 {
    let Some(next) = next else { return f64::INFINITY };
    let halfway = value / 2.0 + next / 2.0;
    if halfway < next { halfway } else { value }
}

/// The first of the cheapest splits. Ties are decided by the exact bits of the engine's own cost,
/// which is held to the textbook's at every split.
fn scan_for_best_split(tree: &GrownTree, rows: &[usize]) -> Option<ScannedSplit> {
    let node_sums = tree.sums(rows);
    let cost_function = CostFunction::new(&tree.objective, &node_sums);
    if cost_function.is_pure() {
        return None;
    }
    let mut best: Option<ScannedSplit> = None;
    for (feature, column) in tree.table.columns().iter().enumerate() {
        let (missing, mut present): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| column.get(row).is_nan());
        present.sort_by(|&a, &b| column.get(a).partial_cmp(&column.get(b)).unwrap());
        for missing_left in [false, true].into_iter().take(1 + missing.len()) {
            let before = if missing_left { &missing[..] } else { &[] };
            let mut left = tree.sums(before);
            for (at, &row) in present.iter().enumerate() {
                left.iter_mut().zip(&tree.contributions[row]).for_each(|(sum, more)| *sum += more);
                let (value, next) =
                    (column.get(row), present.get(at + 1).map(|&next| column.get(next)));
                let left_rows = before.len() + at + 1;
                if next == Some(value)
                    || left_rows.min(rows.len() - left_rows) < tree.settings.min_rows
                {
                    continue;
                }
                // Under the error criterion the textbook lets both sides predict the same class.
                let (cost, textbook) = (
                    cost_function.of_directed_split(&left, 0),
                    tree.textbook_cost(&node_sums, &left),
                );
                let difference = cost.min(cost_function.unsplit_cost) - textbook;
                assert!(difference.abs() <= TOLERANCE, "the cost {cost} should be {textbook}");
                if cost <= cost_function.max_useful_cost()
                    && best.is_none_or(|best| cost < best.cost)
                {
                    let threshold = threshold_after(value, next);
                    best = Some(ScannedSplit { cost, feature, missing_left, threshold });
                }
            }
        }
    }
    best
}

fn check_node(tree: &GrownTree, split: Option<&Split>, rows: &[usize], depth: usize) {
    let best = if depth < MAX_DEPTH { scan_for_best_split(tree, rows) } else { None };
    assert_eq!(split.is_some(), best.is_some(), "{split:?} should be {best:?}");
    let (Some(Split { condition, .. }), Some(best)) = (split, best) else { return };
    assert_eq!(condition.feature as usize, best.feature);
    assert_eq!(condition.rule, SplitRule::AtMost(best.threshold));
    if rows.iter().any(|&row| tree.table.columns()[best.feature].get(row).is_nan()) {
        assert_eq!(condition.missing_left, best.missing_left);
    }
}

fn check_tree(rows: usize, settings: TestCase) {
    // The last column repeats the second, so the two tie on every split.
    let columns = [0, 1, 2, 3, 1].map(|at| column(mix(settings.seed, at) >> 8, rows));
    let signal: Vec<usize> = (0..rows).map(|row| usize::from(columns[1].get(row) > 0.5)).collect();
    let table = Table::new(rows, columns.into()).unwrap();
    let tree = GrownTree::new(table, &signal, settings, MAX_DEPTH);
    tree.check_nodes(|split, rows, depth| check_node(&tree, split, rows, depth));
}

/// So many channels make the search send short requests, and use its memory again.
#[test]
fn a_search_among_many_classes_finds_the_split_of_a_sorted_scan() {
    for (seed, criterion) in [(1, Criterion::Gini), (2, Criterion::Error), (3, Criterion::Gini)] {
        let location = Location::Host;
        check_tree(
            500,
            TestCase {
                seed,
                classes: 2000,
                criterion,
                min_rows: 1,
                max_step: 0.0,
                location,
                scanned_rows: 0.0,
                rounded_rows: None,
            },
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(400))]

    #[test]
    fn the_search_finds_the_split_of_a_sorted_scan(
        rows in prop_oneof![2..40usize, 40..400usize, 1500..3000usize],
        settings in any_settings(),
    ) {
        check_tree(rows, settings);
    }
}
