//! Checks grown trees against brute force, with the criteria as a textbook writes them.

mod categorical;
mod constrained;
mod numeric;

use proptest::prelude::*;
use stumpwise_model::{Dataset, Schema, Split, SplitCondition, Table, Target, Threads};

use super::{Constraints, NodeStats, Objective, SubtreeMemory, TreeGrower, TreeParams};
use crate::backend::quantize::{quantize_weight, round};
use crate::backend::{
    Channels, Client, ComputeGradients, GradientSource, Location, NodeCounts, ROOT, ReadRows,
    RowField, StartFit, Workload,
};
use crate::cpu::tests::ForcedBackend;
use crate::params::{Criterion, Params, RowCount};
use crate::plan::{RoundedPlan, ScanPlan};
use crate::prepare::PreparedData;
use crate::random::{mix, uniform};

const WEIGHT_UNIT: f64 = 1e13;

/// How far a cost may be from the textbook's, in a node that weighs 1.
const TOLERANCE: f64 = 1e-9;

/// How a tree is grown. Squared error stands for Newton steps on one output fewer than the classes.
#[derive(Clone, Copy, Debug)]
struct TestCase {
    seed: u64,
    classes: usize,
    criterion: Criterion,
    min_rows: usize,
    /// The smaller value clips about half of all steps, and the larger none.
    max_step: f64,
    /// Whose plan is followed.
    location: Location,
    /// Nodes of up to about this many rows are scanned, where the criterion allows.
    scanned_rows: f64,
    /// Nodes of up to this many rows are grown from rounded sums instead.
    rounded_rows: Option<u64>,
}

fn any_settings() -> impl Strategy<Value = TestCase> {
    use Criterion::*;
    use prop::sample::select;
    let parts = (
        any::<u64>(),
        select(vec![2, 2, 2, 3, 5, 11]),
        select(vec![Gini, Gini, Entropy, Error, SquaredError, SquaredError]),
        select(vec![1, 1, 7]),
        select(vec![0.02, 1e3]),
        select(vec![
            Location::Host,
            Location::Host,
            Location::Host,
            Location::Host,
            Location::Device,
            Location::Cluster,
        ]),
        select(vec![
            (0.0, None),
            (30.0, None),
            (1e9, None),
            (0.0, Some(100)),
            (0.0, Some(u64::MAX)),
            (0.0, Some(u64::MAX)),
        ]),
    );
    parts.prop_map(
        |(seed, classes, criterion, min_rows, max_step, location, (scanned_rows, rounded_rows))| {
            TestCase {
                seed,
                classes,
                criterion,
                min_rows,
                max_step,
                location,
                scanned_rows,
                rounded_rows,
            }
        },
    )
}

/// A tree, and all that it was grown from.
struct GrownTree {
    settings: TestCase,
    schema: Schema,
    /// Encoded.
    table: Table<'static>,
    objective: Objective,
    sample_weights: Vec<f64>,
    /// Each row's contribution to every channel.
    contributions: Vec<Vec<u64>>,
    splits: Vec<Option<Split>>,
    leaves: Vec<NodeStats>,
}

impl GrownTree {
    /// Grows a tree on noisy targets that depend on each row's `signal`.
    fn new(table: Table<'static>, signal: &[usize], settings: TestCase, max_depth: usize) -> Self {
        Self::constrained(table, signal, settings, max_depth, &Params::default())
    }

    /// The same under the constraints of these parameters.
    fn constrained(
        table: Table<'static>,
        signal: &[usize],
        settings: TestCase,
        max_depth: usize,
        params: &Params,
    ) -> Self {
        let TestCase { seed, classes, location, .. } = settings;
        let noise = |row: usize| (mix(seed, row as u64 + 9) % 3) as usize * row;
        let codes: Vec<u32> = signal
            .iter()
            .enumerate()
            .map(|(row, own)| ((own + noise(row)) % classes) as u32)
            .collect();
        // All weights are equal, or differ a little, or span seven or thirteen orders of magnitude.
        let spread = [0.0, 1.0, 16.0, 30.0][seed as usize % 4];
        let weights = (0..codes.len()).map(|row| (-spread * uniform(mix(!seed, row as u64))).exp());
        let sample_weights: Vec<f64> = weights.collect();
        let labels = (0..classes as i64).map(Into::into).collect();
        let data = Dataset::new(table.view(), Target::Classes { codes: codes.clone(), labels });
        let data = data.unwrap().with_weights(sample_weights.clone()).unwrap();

        let mut backend = ForcedBackend::at(data, location);
        backend.lends_rows = location == Location::Host;
        let usual = |task| Ok(Workload::usual(task));
        let prepared = PreparedData::new(&mut backend, params, None, Threads::ONE, usual).unwrap();
        let mut client = Client::new(&mut backend);
        let start = StartFit {
            held_out: Vec::new(),
            active_class_of: (0..classes as u16).collect(),
            weight_unit: WEIGHT_UNIT,
            channels: settings.channels(),
            scores_per_row: settings.channels().scores_per_row(),
        };
        let root = client.start_fit(start, &prepared.binning).unwrap();
        let (objective, contributions) = settings.pose_problem(&mut client, &codes, signal);

        let mut tree = Self {
            settings,
            schema: (*prepared.schema).clone(),
            table: prepared.schema.encode(table.clone()).unwrap(),
            objective,
            sample_weights,
            contributions,
            splits: Vec::new(),
            leaves: Vec::new(),
        };
        let grower = TreeGrower {
            params: &settings.tree_params(max_depth),
            constraints: &Constraints::new(params, &prepared.schema).unwrap(),
            prepared: &prepared,
            plan: prepared.plan.for_depth(max_depth),
            rounded_plan: settings.rounded_rows.and_then(|rows| {
                RoundedPlan::new(
                    &prepared.shape,
                    tree.objective.criterion,
                    tree.objective.channels,
                    rows,
                )
            }),
            scan_plan: ScanPlan::new(&prepared.shape)
                .with_limit(settings.scanned_rows, tree.objective.criterion),
            memory: &SubtreeMemory::default(),
            objective: &tree.objective,
            has_all_rows: true,
            threads: Threads::ONE,
        };
        let cover = root.cover_by_class.iter().sum();
        let counts = NodeCounts { rows_by_class: root.rows_by_class, cover };
        let root = NodeStats { node: ROOT, sums: tree.sums(&tree.all_rows()), counts };
        let structure = grower.grow(&mut client, root, 0).unwrap();
        (tree.splits, tree.leaves) = (structure.splits, structure.leaves);
        super::count_leaves(&mut client, structure.uncounted, &mut tree.splits, &mut tree.leaves)
            .unwrap();
        tree
    }

    fn all_rows(&self) -> Vec<usize> {
        (0..self.contributions.len()).collect()
    }

    fn sums(&self, rows: &[usize]) -> Vec<u64> {
        let sum = |channel| rows.iter().map(|&row| self.contributions[row][channel]).sum();
        (0..self.objective.channels.width()).map(sum).collect()
    }

    /// The step that lowers the second-order loss most, from an output's three sums.
    fn textbook_step(&self, sums: &[u64]) -> f64 {
        let max_step = self.settings.max_step;
        ((sums[1] as f64 - sums[2] as f64) / sums[0] as f64).clamp(-max_step, max_step)
    }

    /// The weighted impurity of some rows.
    fn impurity(&self, sums: &[u64]) -> f64 {
        let weights =
            || sums.iter().zip(&self.objective.scales).map(|(&sum, scale)| sum as f64 * scale);
        let total: f64 = weights().sum();
        let shares = weights().map(|weight| weight / total).filter(|&share| share > 0.0);
        match self.objective.criterion {
            Criterion::Gini => total * (1.0 - shares.map(|share| share * share).sum::<f64>()),
            Criterion::Entropy => -total * shares.map(|share| share * share.log2()).sum::<f64>(),
            Criterion::Error => total * (1.0 - shares.fold(0.0, f64::max)),
            Criterion::SquaredError => {
                let change_in_loss = |output: &[u64]| {
                    let (step, gradient) =
                        (self.textbook_step(output), output[2] as f64 - output[1] as f64);
                    gradient * step + 0.5 * output[0] as f64 * step * step
                };
                2.0 * self.objective.scales[0]
                    * sums.chunks_exact(3).map(change_in_loss).sum::<f64>()
            }
        }
    }

    /// The cost of the split of a node that has these sums on its left.
    fn textbook_cost(&self, node: &[u64], left: &[u64]) -> f64 {
        let right: Vec<u64> = node.iter().zip(left).map(|(all, left)| all - left).collect();
        (self.impurity(left) + self.impurity(&right)) / self.objective.weight(node)
    }

    /// Calls `check` with the split, rows and depth of every node, and checks the leaves' sums and
    /// steps.
    fn check_nodes(&self, check: impl Fn(Option<&Split>, &[usize], usize)) {
        let mut leaves = self.leaves.iter();
        let mut stack = vec![(0, self.all_rows(), 0)];
        for (position, split) in self.splits.iter().enumerate() {
            let (expected_position, rows, depth) = stack.pop().unwrap();
            assert_eq!(position, expected_position);
            check(split.as_ref(), &rows, depth);
            let Some(Split { condition, right, .. }) = split else {
                self.check_leaf(leaves.next().unwrap(), &rows);
                continue;
            };
            let column = &self.table.columns()[condition.feature as usize];
            let (left_rows, right_rows) =
                rows.iter().partition(|&&row| condition.goes_left(column.get(row)));
            self.check_unseen_values(condition, &rows);
            stack.push((*right as usize, right_rows, depth + 1));
            stack.push((position + 1, left_rows, depth + 1));
        }
        assert!(stack.is_empty() && leaves.next().is_none());
    }

    /// If a node has no missing values, they go to the side with more sample weight.
    fn check_unseen_values(&self, condition: &SplitCondition, rows: &[usize]) {
        let value = |row: usize| self.table.columns()[condition.feature as usize].get(row);
        if rows.iter().all(|&row| !value(row).is_nan()) {
            let is_beside =
                |row: &&usize| condition.goes_left(value(**row)) == condition.missing_left;
            let beside: f64 =
                rows.iter().filter(is_beside).map(|&row| self.sample_weights[row]).sum();
            let share = beside / rows.iter().map(|&row| self.sample_weights[row]).sum::<f64>();
            assert!(share >= 0.5 - TOLERANCE, "they go to the side with {share} of the weight");
        }
    }

    fn check_leaf(&self, leaf: &NodeStats, rows: &[usize]) {
        assert_eq!((&leaf.sums, leaf.counts.rows()), (&self.sums(rows), rows.len() as u64));
        if self.settings.criterion == Criterion::SquaredError {
            for (step, sums) in self.objective.steps(&leaf.sums).zip(leaf.sums.chunks_exact(3)) {
                assert!((step - self.textbook_step(sums)).abs() <= TOLERANCE, "a step of {step}");
            }
        }
    }
}

impl TestCase {
    fn channels(self) -> Channels {
        match self.criterion {
            Criterion::SquaredError => Channels::Gradients { outputs: self.classes - 1 },
            _ => Channels::ClassWeights { classes: self.classes, counted: self.min_rows > 1 },
        }
    }

    fn tree_params(self, max_depth: usize) -> TreeParams {
        TreeParams {
            max_depth,
            max_leaf_nodes: None,
            min_samples_split: RowCount::Count(2),
            min_samples_leaf: RowCount::Count(self.min_rows as u64),
            min_weight_fraction_leaf: 0.0,
            min_impurity_decrease: 0.0,
            max_categories: usize::MAX,
            max_features: None,
        }
    }

    /// The objective and each row's contributions. Gradients are given to the back end too.
    fn pose_problem(
        self,
        client: &mut Client,
        classes: &[u32],
        signal: &[usize],
    ) -> (Objective, Vec<Vec<u64>>) {
        let (rows, channels) = (classes.len(), self.channels());
        let read = ReadRows { rows: (0..rows as u64).collect(), field: RowField::Weight };
        let weights = client.send(read).unwrap().into_values();
        // The count, if there is one, is the last channel.
        let mut contributions = vec![vec![1; channels.width()]; rows];
        let Channels::Gradients { outputs } = channels else {
            for (row, own) in contributions.iter_mut().enumerate() {
                own[..self.classes].fill(0);
                own[classes[row] as usize] = quantize_weight(weights[row]);
            }
            let scales = (0..self.classes).map(|class| 1e-16 / (1 + class % 2) as f64).collect();
            return (Objective::of_classes(channels, self.criterion, scales), contributions);
        };
        let random = |key: u64, at: usize| uniform(mix(self.seed ^ key, at as u64));
        let gradient =
            |at: usize| (random(1, at) - 0.5 + 0.2 * (signal[at / outputs] % 3) as f64).powi(3);
        let negative_gradients: Vec<f64> = (0..rows * outputs).map(gradient).collect();
        let hessians: Vec<f64> =
            (0..rows * outputs).map(|at| 0.02 + 0.98 * random(2, at)).collect();
        for at in 0..rows * outputs {
            let own = {
                let weight = weights[at / outputs];
                let gradient = weight * negative_gradients[at];
                [quantize_weight(weight * hessians[at]), round(gradient), round(-gradient)]
            };
            contributions[at / outputs][3 * (at % outputs)..][..3].copy_from_slice(&own);
        }
        let step = ComputeGradients {
            source: GradientSource::Given { negative_gradients, hessians },
            class_factors: vec![WEIGHT_UNIT; self.classes],
            uses_sample_weights: true,
        };
        let root_sums = client.send(step).unwrap().0;
        (Objective::of_newton_steps(outputs, &root_sums, self.max_step, 1.0), contributions)
    }
}
