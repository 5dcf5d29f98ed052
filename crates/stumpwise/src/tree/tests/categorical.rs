//! Checks categorical splits against every subset of the categories.

use proptest::prelude::*;
use stumpwise_model::{Column, Split, Table};

use super::{GrownTree, TOLERANCE, TestCase, any_settings};
use crate::params::Criterion;
use crate::random::mix;

/// The rows of a node, by category. The missing values come first, if there are any.
struct NodeCategories<'a> {
    tree: &'a GrownTree,
    rows: Vec<Vec<usize>>,
    sums: Vec<Vec<u64>>,
    node_sums: Vec<u64>,
}

impl<'a> NodeCategories<'a> {
    fn new(tree: &'a GrownTree, node_rows: &[usize]) -> Self {
        let column = &tree.table.columns()[0];
        let category = |row: &usize| {
            Some(column.get(*row)).filter(|code| !code.is_nan()).map(|code| code as u32)
        };
        let mut sorted = node_rows.to_vec();
        sorted.sort_by_key(category);
        let rows: Vec<_> =
            sorted.chunk_by(|a, b| category(a) == category(b)).map(Vec::from).collect();
        let sums = rows.iter().map(|rows| tree.sums(rows)).collect();
        Self { tree, rows, sums, node_sums: tree.sums(node_rows) }
    }

    /// The cost of sending the categories whose bit is set to the left, if that is a valid split.
    fn cost(&self, subset: usize) -> Option<f64> {
        let members = || (0..self.rows.len()).filter(move |at| subset >> at & 1 == 1);
        let left_rows: usize = members().map(|at| self.rows[at].len()).sum();
        let right_rows = self.rows.iter().map(Vec::len).sum::<usize>() - left_rows;
        let sum = |channel: usize| members().map(|at| self.sums[at][channel]).sum();
        let left: Vec<u64> = (0..self.node_sums.len()).map(sum).collect();
        (left_rows.min(right_rows) >= self.tree.settings.min_rows)
            .then(|| self.tree.textbook_cost(&self.node_sums, &left))
    }

    /// The classes that the node has, or the outputs.
    fn classes_or_outputs(&self) -> Vec<usize> {
        match self.tree.settings.criterion {
            Criterion::SquaredError => (0..self.node_sums.len() / 3).collect(),
            _ => {
                (0..self.tree.settings.classes).filter(|&class| self.node_sums[class] > 0).collect()
            }
        }
    }

    /// The prefixes of the categories in order of a class's share, or of an output's step.
    fn prefixes(&self, class: usize) -> impl Iterator<Item = usize> {
        let objective = &self.tree.objective;
        let key = |sums: &[u64]| match objective.criterion {
            Criterion::SquaredError => {
                (sums[3 * class + 1] as f64 - sums[3 * class + 2] as f64) / sums[3 * class] as f64
            }
            _ => sums[class] as f64 * objective.scales[class] / objective.weight(sums),
        };
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        order.sort_by(|&a, &b| key(&self.sums[a]).total_cmp(&key(&self.sums[b])));
        (1..order.len()).map(move |len| order[..len].iter().map(|at| 1 << at).sum())
    }

    /// The subsets among which the manual promises the best: all of them, but in two cases.
    fn promised_subsets(&self, is_stump: bool) -> Vec<usize> {
        let TestCase { criterion, min_rows, .. } = self.tree.settings;
        let (categories, mut classes) = (self.rows.len(), self.classes_or_outputs());
        let is_classifier = criterion != Criterion::SquaredError;
        if is_classifier && classes.len() == 2 {
            classes.remove(0);
        }
        if is_stump && is_classifier && categories <= 5 && classes.len() > categories {
            (0..categories).map(|at| 1 << at).collect()
        } else if categories > 8 && (classes.len() > 1 || min_rows > 1) {
            classes.into_iter().flat_map(|class| self.prefixes(class)).collect()
        } else {
            (0..1 << (categories - 1)).collect()
        }
    }
}

fn check_node(tree: &GrownTree, split: Option<&Split>, rows: &[usize], is_stump: bool) {
    let node = NodeCategories::new(tree, rows);
    let costs = node.promised_subsets(is_stump).into_iter().filter_map(|subset| node.cost(subset));
    let lowest = costs.fold(f64::INFINITY, f64::min);
    let Some(Split { condition, .. }) = split else {
        let unsplit = tree.impurity(&node.node_sums) / tree.objective.weight(&node.node_sums);
        return assert!(lowest >= unsplit - TOLERANCE, "a split of cost {lowest} was missed");
    };
    let value = |row: usize| tree.table.columns()[0].get(row);
    let goes_left = |at: &usize| condition.goes_left(value(node.rows[*at][0]));
    let subset = (0..node.rows.len()).filter(goes_left).map(|at| 1 << at).sum();
    let cost = node.cost(subset).expect("a side has too few rows");
    assert!((cost - lowest).abs() <= TOLERANCE, "the cost {cost} should be {lowest}");
    assert!(!condition.missing_left);
}

fn check_tree(rows: usize, categories: u64, max_depth: usize, settings: TestCase) {
    let category = |row: usize| mix(settings.seed ^ 3, row as u64) % categories;
    let has_missing = mix(settings.seed, 4).is_multiple_of(2);
    let name = |row| (category(row) > 0 || !has_missing).then(|| format!("c{}", category(row)));
    let table = Table::new(rows, vec![Column::from_names((0..rows).map(name))]).unwrap();
    let signal: Vec<_> =
        (0..rows).map(|row| (mix(settings.seed, category(row)) % 11) as usize).collect();
    let tree = GrownTree::new(table, &signal, settings, max_depth);
    tree.check_nodes(|split, rows, depth| match depth < max_depth {
        true => check_node(&tree, split, rows, max_depth == 1),
        false => assert!(split.is_none()),
    });
}

proptest! {
    #![proptest_config(crate::seeded_cases(1000))]

    #[test]
    fn a_categorical_split_is_the_best_subset(
        rows in 30..300usize,
        categories in 2..12u64,
        max_depth in prop::sample::select(vec![1, 3]),
        settings in any_settings(),
    ) {
        check_tree(rows, categories, max_depth, settings);
    }
}
