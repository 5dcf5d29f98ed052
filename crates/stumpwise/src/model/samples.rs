//! Seeded random models and tables for tests, with every kind of value and split.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::*;

/// Values on, beside and far from the thresholds, which are drawn from the same list.
#[rustfmt::skip]
const NUMBERS: [f64; 16] = [
    f64::NEG_INFINITY, -1e300, -1.5, -1e-50, -0.0, 0.0, 1e-50, 0.1, 0.1_f32 as f64, 1.0,
    1.0 + f64::EPSILON, 2.0, 1.7e9, 1.7e9 + 1.0, 1e300, f64::INFINITY,
];

pub struct Sampler(TestRng);

impl Sampler {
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
        use Algorithm::*;
        let algorithm = self.pick(&[Samme, SammeR, Real, R2]);
        let classes = if algorithm == R2 { 0 } else { self.pick(&[2, 2, 3, 5, 19]) };
        let width = if classes > 2 { classes } else { 1 };
        let sizes = self.pick(&[&[0][..], &[0, 0, 0, 3, 63, 64, 200]]);
        let kind = |_| match self.pick(sizes) {
            0 => Kind::Number,
            size => Kind::Categories((0..size).map(|name| format!("{name:03}")).collect()),
        };
        let mut model = Model {
            format_version: Model::FORMAT_VERSION,
            params: Params { algorithm: Some(algorithm), ..Params::default() },
            schema: Schema {
                kinds: (0..features).map(kind).collect(),
                classes: (classes > 0).then(|| (0..classes as u32).map(Label::from).collect()),
                ..Schema::default()
            },
            class_shares: vec![1.0 / classes as f64; classes],
            base_scores: vec![if algorithm == Real { 0.3 } else { 0.0 }; width],
            probability_factor: 0.7,
            stop_reason: StopReason::NEstimators,
            validation_loss: Vec::new(),
            trees: Vec::new(),
            prepared: Default::default(),
        };
        for _ in 0..rounds {
            let mut nodes = Vec::new();
            self.grow(&model, depth, 1.0, &mut nodes);
            // Few distinct votes make exact ties common.
            let vote = self.pick(&[0.1, 0.2, 0.3, 0.7]);
            model.trees.push(Tree { vote, rate: 1.0, error: 0.3, log_normalizer: 0.0, nodes });
        }
        model
    }

    fn grow(&mut self, model: &Model, depth: usize, cover: f64, nodes: &mut Vec<Node>) {
        if depth == 0 || self.below(8) == 0 {
            let output = match model.algorithm() {
                Algorithm::Samme => Output::Class(self.below(model.class_shares.len()) as u32),
                _ => Output::Values(
                    model.base_scores.iter().map(|_| self.0.random_range(-1.0..1.0)).collect(),
                ),
            };
            let class_weights = Vec::new();
            return nodes.push(Node::Leaf(Leaf {
                squared_error: None,
                output,
                rows: 1,
                cover,
                weight: cover,
                class_weights,
            }));
        }
        let feature = self.below(model.schema.kinds.len());
        let left = match &model.schema.kinds[feature] {
            Kind::Categories(names) => {
                Rule::OneOf((0..names.len() as u32).filter(|_| self.0.random()).collect())
            }
            _ => Rule::AtMost(self.pick(&NUMBERS)),
        };
        let test = Test { feature: feature as u32, left, missing_left: self.0.random() };
        let (at, share) = (nodes.len(), self.0.random_range(0.01..0.99));
        let split =
            |right| Node::Split(Split { test: test.clone(), right, gain: share, needs_f64: false });
        nodes.push(split(0));
        self.grow(model, depth - 1, cover * share, nodes);
        nodes[at] = split(nodes.len() as u32);
        self.grow(model, depth - 1, cover * (1.0 - share), nodes);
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
