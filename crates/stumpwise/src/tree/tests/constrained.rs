//! Checks trees under monotonic and interaction constraints against every split of every node.

use std::cell::RefCell;

use proptest::prelude::*;
use serde_json::json;
use stumpwise_model::{Column, Kind, Split, Table};

use super::numeric::column;
use super::{GrownTree, TOLERANCE, TestCase, any_settings};
use crate::backend::Location;
use crate::params::{Criterion, Params};
use crate::random::mix;

const MAX_DEPTH: usize = 4;

/// Four columns of numbers, and then one of ordered and one of unordered categories.
const ORDERED: usize = 4;
const UNORDERED: usize = 5;

/// The ordered categories by rising prediction. No row has the third.
const ORDER: [&str; 6] = ["d", "b", "x", "e", "a", "c"];
const GROUPS: [&[usize]; 3] = [&[0, 1, 4], &[1, 2], &[3, 5]];

/// The range of a node's value, and the features of the splits above it.
#[derive(Clone)]
struct Ancestry {
    low: f64,
    high: f64,
    path: Vec<usize>,
}

struct BruteForce<'a> {
    tree: &'a GrownTree,
    directions: [i64; 6],
    has_groups: bool,
}

impl BruteForce<'_> {
    /// A node's step, or its first class's share, within its limits.
    fn value(&self, sums: &[u64], node: &Ancestry) -> f64 {
        let objective = &self.tree.objective;
        let value = match objective.criterion {
            Criterion::SquaredError => self.tree.textbook_step(sums),
            _ => sums[0] as f64 * objective.scales[0] / objective.weight(sums),
        };
        value.clamp(node.low, node.high)
    }

    fn loss(&self, sums: &[u64], node: &Ancestry) -> f64 {
        let value = self.value(sums, node);
        let weight = |at: usize| sums[at] as f64 * self.tree.objective.scales[at];
        let bits = |weight: f64, share: f64| -weight * share.max(1e-16).log2();
        match self.tree.objective.criterion {
            Criterion::SquaredError => {
                value * value * weight(0) - 2.0 * value * (weight(1) - weight(2))
            }
            Criterion::Gini => {
                2.0 * (weight(0) * (1.0 - value).powi(2) + weight(1) * value.powi(2))
            }
            Criterion::Entropy => bits(weight(0), value) + bits(weight(1), 1.0 - value),
            Criterion::Error => weight(usize::from(value >= 0.5)),
        }
    }

    /// The gain of a split as a share of the node's weight, or 0 if it goes the wrong way.
    fn gain(&self, all: &[u64], left: &[u64], direction: i64, node: &Ancestry) -> f64 {
        let right: Vec<u64> = all.iter().zip(left).map(|(all, left)| all - left).collect();
        let is_step = self.tree.objective.criterion == Criterion::SquaredError;
        let rise =
            (self.value(&right, node) - self.value(left, node)) * if is_step { 1.0 } else { -1.0 };
        let gain = self.loss(all, node) - self.loss(left, node) - self.loss(&right, node);
        if rise * direction as f64 >= 0.0 { gain / self.tree.objective.weight(all) } else { 0.0 }
    }

    /// A row's value, or its category's place in [`ORDER`].
    fn key(&self, feature: usize, row: usize) -> f64 {
        let value = self.tree.table.columns()[feature].get(row);
        match &self.tree.schema.kinds[feature] {
            Kind::Categories(names) if feature == ORDERED && !value.is_nan() => {
                ORDER.iter().position(|name| *name == names[value as usize]).unwrap() as f64
            }
            _ => value,
        }
    }

    fn best_gain(&self, feature: usize, rows: &[usize], node: &Ancestry) -> f64 {
        let (all, key) = (self.tree.sums(rows), |row: &usize| self.key(feature, *row));
        let gain = |left: &[u64], left_rows: usize, direction: i64| {
            let is_valid = left_rows.min(rows.len() - left_rows) >= self.tree.settings.min_rows;
            if is_valid { self.gain(&all, left, direction, node) } else { 0.0 }
        };
        let (missing, mut present): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|row| key(row).is_nan());
        let mut best = 0.0_f64;
        if feature == UNORDERED {
            for subset in 1..16 {
                let is_left = |row: &&usize| subset >> key(row) as u32 & 1 == 1;
                let left: Vec<usize> = present.iter().filter(is_left).copied().collect();
                best = best.max(gain(&self.tree.sums(&left), left.len(), 0));
            }
            return best;
        }
        present.sort_by(|a, b| key(a).partial_cmp(&key(b)).unwrap());
        for before in [&[][..], &missing] {
            let mut left = self.tree.sums(before);
            for (at, &row) in present.iter().enumerate() {
                left.iter_mut()
                    .zip(&self.tree.contributions[row])
                    .for_each(|(sum, more)| *sum += more);
                let next = present.get(at + 1).map(key);
                if next != Some(key(&row)) {
                    let direction = next.map_or(0, |_| self.directions[feature]);
                    best = best.max(gain(&left, before.len() + at + 1, direction));
                }
            }
        }
        best
    }

    fn is_allowed(&self, feature: usize, node: &Ancestry) -> bool {
        let has_all =
            |group: &&[usize]| node.path.iter().chain([&feature]).all(|at| group.contains(at));
        !self.has_groups || GROUPS.iter().any(has_all)
    }

    /// Checks a node, and gives the ancestry of its left and its right child.
    fn check(
        &self,
        split: Option<&Split>,
        rows: &[usize],
        node: Ancestry,
    ) -> Option<[Ancestry; 2]> {
        let allowed = (0..=UNORDERED).filter(|&feature| self.is_allowed(feature, &node));
        let best = allowed.map(|feature| self.best_gain(feature, rows, &node)).fold(0.0, f64::max);
        let Some(Split { condition, .. }) = split else {
            assert!(
                node.path.len() == MAX_DEPTH || best <= TOLERANCE,
                "a gain of {best} was missed"
            );
            return None;
        };
        let feature = condition.feature as usize;
        assert!(self.is_allowed(feature, &node), "{feature} may not follow {:?}", node.path);
        let goes_left =
            |row: &&usize| condition.goes_left(self.tree.table.columns()[feature].get(**row));
        let (left, right): (Vec<usize>, Vec<usize>) = rows.iter().partition(goes_left);
        let highest = |rows: &[usize]| {
            rows.iter().map(|&row| self.key(feature, row)).fold(f64::NAN, f64::max)
        };
        let side_order =
            highest(&right).partial_cmp(&highest(&left)).map_or(0, |order| order as i64);
        let direction = self.directions[feature] * side_order;
        let (left, right) = (self.tree.sums(&left), self.tree.sums(&right));
        let gain = self.gain(&self.tree.sums(rows), &left, direction, &node);
        assert!((gain - best).abs() <= TOLERANCE, "the gain {gain} should be {best}");

        let values = [self.value(&left, &node), self.value(&right, &node)];
        let middle = values[0] / 2.0 + values[1] / 2.0;
        let path = [&node.path[..], &[feature]].concat();
        Some(values.map(|value| match direction {
            0 => Ancestry { path: path.clone(), ..node },
            _ if value < middle => Ancestry { low: node.low, high: middle, path: path.clone() },
            _ => Ancestry { low: middle, high: node.high, path: path.clone() },
        }))
    }
}

fn check_tree(rows: usize, settings: TestCase, directions: [i64; 4], has_groups: bool) {
    let random = |key: u64, row: usize| mix(settings.seed ^ key, row as u64) as usize;
    let mut columns = [0, 1, 2, 3].map(|at| column(mix(settings.seed, at) >> 8, rows)).to_vec();
    let kinds = 5 + settings.seed as usize % 2;
    let ordered = (0..rows).map(|row| ["a", "b", "c", "d", "e"].get(random(1, row) % kinds));
    columns.push(Column::from_names(ordered));
    columns.push(Column::from_names((0..rows).map(|row| ["p", "q", "r"].get(random(2, row) % 4))));
    let is_high = |row| columns[1].get(row) > 0.5 || columns[ORDERED].get(row) == 1.0;
    let signal: Vec<usize> = (0..rows).map(|row| usize::from(is_high(row))).collect();
    let table = Table::new(rows, columns).unwrap();

    let [first, second, third, fourth] = directions;
    let params: Params = serde_json::from_value(json!({
        "monotonic_cst": [first, second, third, fourth, ORDER, 0],
        "interaction_cst": has_groups.then_some(&GROUPS[..2]),
    }))
    .unwrap();
    let grow =
        |settings| GrownTree::constrained(table.clone(), &signal, settings, MAX_DEPTH, &params);
    let tree = grow(settings);
    let directions = [first, second, third, fourth, 1, 0];
    let brute_force = BruteForce { tree: &tree, directions, has_groups };
    let stack = RefCell::new(vec![Ancestry { low: f64::MIN, high: f64::MAX, path: Vec::new() }]);
    tree.check_nodes(|split, rows, _| {
        let mut stack = stack.borrow_mut();
        let children = brute_force.check(split, rows, stack.pop().unwrap());
        stack.extend(children.into_iter().flatten().rev());
    });

    // Ties are within the tolerance above, but must fall alike by histograms and by scans.
    let scanned_rows = if settings.scanned_rows == 0.0 { 1e9 } else { 0.0 };
    let other = grow(TestCase { location: Location::Host, scanned_rows, ..settings });
    assert_eq!(tree.splits, other.splits);
}

proptest! {
    #![proptest_config(crate::seeded_cases(400))]

    #[test]
    fn a_constrained_split_is_the_best_that_is_allowed(
        rows in prop_oneof![3 => 12..40usize, 3 => 40..400usize, 1 => 1500..3000usize],
        settings in any_settings(),
        directions in prop::array::uniform4(-1..=1i64),
        has_groups in any::<bool>(),
    ) {
        check_tree(rows, TestCase { classes: 2, ..settings }, directions, has_groups);
    }
}
