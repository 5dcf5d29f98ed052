//! Seeded random models and tables for tests, with every kind of value and split.

use proptest::prelude::RngExt;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRng};

use crate::*;

/// Values on, beside and far from the thresholds, which are drawn from the same list.
#[rustfmt::skip]
const NUMBERS: [f64; 16] = [
    f64::NEG_INFINITY, -1e300, -1.5, -1e-50, -0.0, 0.0, 1e-50, 0.1, 0.1_f32 as f64, 1.0,
    1.0 + f64::EPSILON, 2.0, 1.7e9, 1.7e9 + 1.0, 1e300, f64::INFINITY,
];

/// Property tests that try the same cases in every run.
pub fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub struct ModelGenerator(TestRng);

impl ModelGenerator {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A model of any algorithm, with up to `depth` levels in a tree.
    pub fn model(&mut self, features: usize, rounds: usize, depth: usize) -> Model {
        use Combination::*;
        let combination = self.pick(&[WeightedVote, MeanLogProbability, Sum, WeightedMedian]);
        let classes = if combination == WeightedMedian { 0 } else { self.pick(&[2, 2, 3, 5, 19]) };
        let width = if classes > 2 { classes } else { 1 };
        let sizes = self.pick(&[&[0][..], &[0, 0, 0, 3, 63, 64, 200]]);
        let kind = |_| match self.pick(sizes) {
            0 => Kind::Number,
            size => Kind::Categories((0..size).map(|name| format!("{name:03}")).collect()),
        };
        let softmax = Link::Softmax { inverse_temperature: 0.7 };
        let mut model = Model::without_trees(ModelSpec {
            schema: Schema {
                kinds: (0..features).map(kind).collect(),
                classes: (classes > 0).then(|| (0..classes as u32).map(Label::from).collect()),
                ..Schema::default()
            },
            class_shares: vec![1.0 / classes as f64; classes],
            link: if classes == 0 { Link::Identity } else { softmax },
            combination,
            importance_rule: ImportanceRule::MeanOverTrees,
            params: Default::default(),
        });
        model.set_base_scores(vec![if combination == Sum { 0.3 } else { 0.0 }; width]);
        let has_tree_for_each_class = combination == Sum && classes > 2 && self.below(2) == 0;
        for at in 0..rounds * if has_tree_for_each_class { classes } else { 1 } {
            let mut tree = self.tree(&model, depth);
            for node in tree.nodes.iter_mut().filter(|_| has_tree_for_each_class) {
                if let Node::Leaf(Leaf { value, .. }) = node {
                    let (class, score) = ((at % classes) as u32, value.only_score(0.0));
                    *value = LeafValue::ClassScore { class, score };
                }
            }
            model.trees.push(tree);
        }
        model
    }

    /// One more tree for a model, with up to `depth` levels.
    pub fn tree(&mut self, model: &Model, depth: usize) -> Tree {
        let mut nodes = Vec::new();
        self.grow(model, depth, 1.0, &mut nodes);
        // Few distinct votes make exact ties common.
        let vote = self.pick(&[0.1, 0.2, 0.3, 0.7]);
        Tree { vote, rate: 1.0, error: 0.3, log_normalizer: 0.0, nodes }
    }

    fn grow(&mut self, model: &Model, depth: usize, cover: f64, nodes: &mut Vec<Node>) {
        if depth == 0 || self.below(8) == 0 {
            let value = match model.combination {
                Combination::WeightedVote => {
                    LeafValue::Class(self.below(model.class_shares.len()) as u32)
                }
                _ => LeafValue::Values(
                    model.base_scores.iter().map(|_| self.0.random_range(-1.0..1.0)).collect(),
                ),
            };
            let class_weights = Vec::new();
            return nodes.push(Node::Leaf(Leaf {
                squared_error: None,
                value,
                rows: 1,
                cover,
                weight: cover,
                class_weights,
            }));
        }
        let feature = self.below(model.schema.kinds.len());
        let rule = match &model.schema.kinds[feature] {
            Kind::Categories(names) => {
                SplitRule::OneOf((0..names.len() as u32).filter(|_| self.0.random()).collect())
            }
            _ => SplitRule::AtMost(self.pick(&NUMBERS)),
        };
        let condition =
            SplitCondition { feature: feature as u32, rule, missing_left: self.0.random() };
        let (at, share) = (nodes.len(), self.0.random_range(0.01..0.99));
        let split = |right| {
            Node::Split(Split {
                condition: condition.clone(),
                right,
                gain: share,
                needs_f64: false,
            })
        };
        nodes.push(split(0));
        self.grow(model, depth - 1, cover * share, nodes);
        nodes[at] = split(nodes.len() as u32);
        self.grow(model, depth - 1, cover * (1.0 - share), nodes);
    }

    /// Varies what predictions do not depend on. As in a real fit, covers are near the leaves'
    /// shares of the rows, and weights are near the sums of the class weights.
    pub fn fill_in_statistics(&mut self, model: &mut Model) {
        let classes = model.class_shares.len() as u32;
        let most_rows = self.pick(&[200, 60_000, 1 << 30, 1 << 40]);
        for tree in &mut model.trees {
            tree.log_normalizer = self.pick(&[0.0, -0.0, -1e-300]);
            tree.leaves_mut().for_each(|leaf| leaf.rows = self.0.random_range(1..most_rows));
            let rows = tree.rows() as f64;
            for node in &mut tree.nodes {
                match node {
                    Node::Split(split) => split.needs_f64 = self.below(8) == 0,
                    Node::Leaf(leaf) => self.fill_in_leaf(leaf, rows, classes),
                }
            }
        }
        model.training.validation_loss = vec![self.0.random(); self.below(3)];
        model.training.training_loss.in_bag = vec![self.0.random(); self.below(3)];
        model.training.rows_before_holdout = self.pick(&[None, Some(1_000)]);
        let rows_before_holdout = self.pick(&[None, Some(500)]);
        model.training.earlier_batches =
            vec![crate::EarlierBatch { end_round: 1, rows_before_holdout }; self.below(2)];
        model.training.has_raw_scores = self.0.random();
    }

    fn fill_in_leaf(&mut self, leaf: &mut Leaf, rows_in_tree: f64, classes: u32) {
        let share = leaf.rows as f64 / rows_in_tree;
        leaf.cover = self.pick(&[share, share.next_up(), share.next_down()]);
        let present: Vec<u32> = (0..classes).filter(|_| self.0.random()).collect();
        let each = share / present.len() as f64;
        leaf.class_weights = present.into_iter().map(|class| (class, each)).collect();
        leaf.weight = share;
        leaf.squared_error = (classes == 0 && self.below(4) > 0).then(|| self.0.random());
    }

    /// A table for a model, with missing values, and all of `f32` or of mixed forms.
    pub fn table(&mut self, model: &Model, rows: usize) -> Table<'static> {
        let forms = self.pick(&[1, 4]);
        let columns = model.schema.kinds.iter().map(|kind| self.column(kind, rows, forms));
        Table::new(rows, columns.collect()).unwrap()
    }

    fn column(&mut self, kind: &Kind, rows: usize, forms: usize) -> Column<'static> {
        if let Kind::Categories(names) = kind {
            let name = |_| names.get(self.below(names.len() + 2));
            return Column::from_names((0..rows).map(name));
        }
        let number = |_| NUMBERS.get(self.below(NUMBERS.len() + 2)).copied().unwrap_or(f64::NAN);
        let values: Vec<f64> = (0..rows).map(number).collect();
        match self.below(forms) {
            0 => values.iter().map(|&value| value as f32).collect::<Vec<_>>().into(),
            1 => values.into(),
            2 => Column::F64(ndarray::Array1::from(values).slice_move(ndarray::s![..;-1]).into()),
            _ => {
                let stored: Vec<u32> = (0..rows as u32).filter(|_| self.below(4) == 0).collect();
                Column::Sparse {
                    values: values[..stored.len()].to_vec().into(),
                    rows: stored.into(),
                }
            }
        }
    }
}
