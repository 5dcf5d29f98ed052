//! The plain twin of the split search: sort a node's rows by each feature and try every cut.

use proptest::prelude::*;

use super::cost::Scorer;
use super::{Grower, Objective, Twig};
use crate::random::{mix, uniform};
use crate::rows::{Channels, Figure, Formula, ROOT, Rows, Start, Step};
use crate::train::Prepared;
use crate::{
    Column, CpuRows, Criterion, Dataset, Params, RowCount, Rule, Split, Table, Target, Task,
    Threads,
};

/// Columns with ties, heavy tails, neighbouring floats, infinities, gaps and zeros.
fn column(key: u64, rows: usize) -> Column<'static> {
    let value = |row: usize| {
        let draw = uniform(mix(key, row as u64));
        let value = match key % 7 {
            0 => draw,
            1 => (draw * 4.0).floor(),
            2 => (std::f64::consts::PI * (draw - 0.5)).tan().powi(5),
            3 => f64::from_bits(1f64.to_bits() + (draw * 40.0) as u64),
            4 => [f64::NEG_INFINITY, -0.0, 0.0, draw, 1e300, f64::INFINITY][(draw * 6.0) as usize],
            5 => (draw * 300.0).floor() - 40.0,
            _ => (draw * 9.0 - 8.0).max(0.0) + (draw * 9.0 - 1.0).min(0.0),
        };
        if key.is_multiple_of(3) && mix(!key, row as u64).is_multiple_of(5) {
            f64::NAN
        } else {
            value
        }
    };
    if !key.is_multiple_of(4) {
        return (0..rows).map(value).collect::<Vec<_>>().into();
    }
    let (rows, values): (Vec<_>, Vec<_>) =
        (0..rows).map(|row| (row as u32, value(row))).filter(|entry| entry.1 != 0.0).unzip();
    Column::Sparse { rows: rows.into(), values: values.into() }
}

/// The weighted impurity of some rows, as a textbook writes it.
fn impurity(objective: &Objective, sums: &[u64]) -> f64 {
    let weights: Vec<f64> =
        sums.iter().zip(&objective.scales).map(|(&sum, scale)| sum as f64 * scale).collect();
    let total: f64 = weights.iter().sum();
    let shares = weights.iter().map(|weight| weight / total).filter(|&share| share > 0.0);
    match objective.criterion {
        Criterion::Gini => total * (1.0 - shares.map(|share| share * share).sum::<f64>()),
        Criterion::Entropy => -total * shares.map(|share| share * share.log2()).sum::<f64>(),
        Criterion::Error => total * (1.0 - shares.fold(0.0, f64::max)),
        Criterion::SquaredError => {
            weights.chunks(3).map(|part| -(part[1] - part[2]).powi(2) / part[0]).sum()
        }
    }
}

struct Plain<'a> {
    table: &'a Table<'a>,
    objective: &'a Objective,
    /// Each row's amount in every channel.
    amounts: Vec<Vec<u64>>,
    least_rows: usize,
}

impl Plain<'_> {
    fn sums(&self, rows: &[usize]) -> Vec<u64> {
        (0..self.amounts[0].len())
            .map(|channel| rows.iter().map(|&row| self.amounts[row][channel]).sum())
            .collect()
    }

    /// The cost, feature, side of the missing values and neighbouring values of the best cut.
    fn best_cut(&self, rows: &[usize]) -> Option<(f64, usize, bool, f64, Option<f64>)> {
        let scorer = Scorer::new(self.objective, &self.sums(rows));
        if scorer.is_pure() {
            return None;
        }
        let mut best = None::<(f64, _, _, _, _)>;
        for (feature, column) in self.table.columns().iter().enumerate() {
            let (missing, mut present): (Vec<usize>, Vec<usize>) =
                rows.iter().partition(|&&row| column.get(row).is_nan());
            present.sort_by(|&a, &b| column.get(a).partial_cmp(&column.get(b)).unwrap());
            for missing_left in [false, true] {
                let before = if missing_left { &missing[..] } else { &[] };
                let mut left = self.sums(before);
                for (at, &row) in present.iter().enumerate() {
                    left.iter_mut()
                        .zip(&self.amounts[row])
                        .for_each(|(sum, amount)| *sum += amount);
                    let (value, next) =
                        (column.get(row), present.get(at + 1).map(|&next| column.get(next)));
                    let on_left = before.len() + at + 1;
                    if next == Some(value) || on_left.min(rows.len() - on_left) < self.least_rows {
                        continue;
                    }
                    let cost = scorer.cost(scorer.channels.iter().map(|&channel| left[channel]));
                    if cost <= scorer.highest_useful_cost() && best.is_none_or(|best| cost < best.0)
                    {
                        best = Some((cost, feature, missing_left, value, next));
                    }
                }
            }
        }
        best
    }

    /// Checks the subtree that begins at a node, and returns the position after it.
    fn check(&self, splits: &[Option<Split>], at: usize, rows: &[usize], depth: usize) -> usize {
        let best = self.best_cut(rows).filter(|_| depth > 0);
        assert_eq!(best.is_some(), splits[at].is_some(), "node {at} should be {best:?}");
        let (Some((cost, feature, missing_left, value, next)), Some(split)) = (best, &splits[at])
        else {
            return at + 1;
        };
        let (column, Rule::AtMost(threshold)) = (&self.table.columns()[feature], &split.test.left)
        else {
            panic!("a set")
        };
        let expected = next.map_or(f64::INFINITY, |next| {
            Some(value / 2.0 + next / 2.0).filter(|&half| half < next).unwrap_or(value)
        });
        assert_eq!((split.test.feature as usize, *threshold), (feature, expected), "node {at}");
        assert!(
            split.test.missing_left == missing_left
                || rows.iter().all(|&row| !column.get(row).is_nan())
        );
        let (left, right): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| split.test.goes_left(column.get(row)));
        let textbook = impurity(self.objective, &self.sums(&left))
            + impurity(self.objective, &self.sums(&right));
        assert!(
            (cost - textbook / self.objective.weight(&self.sums(rows))).abs() <= 1e-9,
            "{cost} is not {textbook}"
        );
        assert_eq!(self.check(splits, at + 1, &left, depth - 1), split.right as usize);
        self.check(splits, split.right as usize, &right, depth - 1)
    }
}

fn check_tree(seed: u64, rows: usize, classes: usize, criterion: Criterion, least_rows: usize) {
    // A repeated column ties with its twin on every cut.
    let table = Table::new(rows, [0, 1, 2, 3, 1].map(|at| column(mix(seed, at) >> 8, rows)).into())
        .unwrap();
    let signal = |row: usize| usize::from(table.columns()[1].get(row) > 0.5);
    let codes: Vec<u32> = (0..rows)
        .map(|row| ((mix(seed, row as u64 + 9) % 3) as usize * row + signal(row)) % classes)
        .map(|class| class as u32)
        .collect();
    let weights = (0..rows)
        .map(|row| (uniform(mix(!seed, row as u64)) * -((seed % 3).pow(4) as f64)).exp())
        .collect();
    let target = Target::Classes {
        codes: codes.clone(),
        labels: (0..classes as i64).map(Into::into).collect(),
    };
    let data = Dataset::new(table.view(), target).unwrap().with_weights(weights).unwrap();
    let params = Params {
        max_depth: Some(4),
        min_samples_leaf: RowCount::Count(least_rows as u64),
        ..Params::default()
    };
    let mut back_end = CpuRows::new(data, Threads::ONE);
    let prepared = Prepared::new(&mut back_end, &params, Threads::ONE).unwrap();

    let (unit, outputs) = (1e13, classes.min(3) - 1);
    let channels = match criterion {
        Criterion::SquaredError => Channels::Newton { outputs },
        _ => Channels::Groups { groups: classes, counted: least_rows > 1 },
    };
    let start = Start {
        held_out: Vec::new(),
        groups: (0..classes as u16).collect(),
        unit,
        channels,
        scores: vec![0.0; outputs],
    };
    let mut tally = back_end.execute(&Step::Start(start)).unwrap().sums.swap_remove(0);
    tally.push(0);
    let weights = back_end
        .execute(&Step::Read { rows: (0..rows as u64).collect(), figure: Figure::Weight })
        .unwrap()
        .into_values();
    let direction = |at: usize| {
        (uniform(mix(seed, at as u64 + 5)) - 0.5 + 0.2 * signal(at / outputs) as f64).powi(3)
    };
    let amounts = |row: usize| {
        let mut amounts = vec![0; channels.width()];
        if let Channels::Groups { .. } = channels {
            amounts[codes[row] as usize] = crate::rows::formula::image(weights[row]);
        } else {
            let output = |output| {
                crate::rows::formula::newton(weights[row], direction(row * outputs + output), 1.0)
            };
            amounts.splice(..3 * outputs, (0..outputs).flat_map(output));
        }
        channels.count().into_iter().for_each(|count| amounts[count] = 1);
        amounts
    };
    let mut objective = Objective::of_classes(
        channels,
        criterion,
        (0..classes).map(|class| 1e-16 / (1 + class % 2) as f64).collect(),
    );
    if criterion == Criterion::SquaredError {
        let formula = Formula::Given {
            directions: (0..rows * outputs).map(direction).collect(),
            hessians: vec![1.0; rows * outputs],
        };
        let root = back_end
            .execute(&Step::Load { formula, factors: vec![unit; classes] })
            .unwrap()
            .into_sums();
        objective = Objective::of_steps(outputs, &root, 1.0, 1.0);
    }

    let plain = Plain {
        table: &table,
        objective: &objective,
        amounts: (0..rows).map(amounts).collect(),
        least_rows,
    };
    let all: Vec<usize> = (0..rows).collect();
    let params = &params.check(Task::Classification).unwrap();
    let grower = Grower {
        params,
        grid: &prepared.grid,
        plan: prepared.plan,
        objective: &objective,
        threads: Threads::ONE,
    };
    let shape =
        grower.grow(&mut back_end, Twig { node: ROOT, sums: plain.sums(&all), tally }, 0).unwrap();
    assert_eq!(plain.check(&shape.splits, 0, &all, 4), shape.splits.len());
}

proptest! {
    #![proptest_config(crate::seeded_cases(400))]

    #[test]
    fn the_search_finds_the_cut_of_a_sorted_scan(
        seed in any::<u64>(),
        rows in prop_oneof![2..40usize, 40..400usize, 1500..3000usize],
        classes in prop::sample::select(vec![2, 2, 3, 11]),
        criterion in prop::sample::select(vec![Criterion::Gini, Criterion::Gini, Criterion::Entropy, Criterion::Error, Criterion::SquaredError]),
        least_rows in prop::sample::select(vec![1, 1, 7]),
    ) {
        check_tree(seed, rows, classes, criterion, least_rows);
    }
}
