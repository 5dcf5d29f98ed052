//! A model in the few terms that every export can express.
//!
//! A row has one *score* for each class, or one for regression. Each starts from its base, and
//! each [`Term`] adds to some of them. The [`Output`] says what then becomes of the scores.
//!
//! # Invariants
//!
//! - There is at least one term.
//! - With two classes, terms add only to the second score.
//! - A class that had no weight in training has a base of minus infinity.
//! - The terms are the model's trees in order, so adding them in order gives its scores bit for bit.
//!   Only a sum of stumps is rearranged, into one step function for each feature.

mod features;
mod steps;
mod tree;

use std::borrow::Cow;

use stumpwise_model::{Combination, CostMatrix, Error, Label, Link, Model, Result};

pub use features::{Feature, Input};
pub use steps::{Step, StepFunction};
pub use tree::{Child, FlatSplit, FlatTree, Leaf, Node, Split, Test};

/// A model, ready to be written in another format.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// All of the model's features, in its order.
    pub features: Vec<Feature>,
    /// The scores before any term.
    pub base: Vec<f64>,
    /// What is added to them.
    pub terms: Vec<Term>,
    /// What the scores become.
    pub output: Output,
    /// If a classifier has these, it predicts the first class of least expected cost, among those
    /// with a finite base.
    pub costs: Option<CostMatrix>,
}

/// One part of the sum.
#[derive(Clone, Debug)]
pub enum Term {
    /// One of the model's trees.
    Tree(Node),
    /// All the stumps on one feature.
    Steps(StepFunction),
}

/// How scores become a prediction.
#[derive(Clone, Debug)]
pub enum Output {
    /// The score is the prediction.
    Value,
    /// The score is the logarithm of the prediction.
    Exponential,
    /// The terms are not added. The prediction is the least of their values at which the votes of
    /// that value and the lower ones reach `half`.
    Median {
        /// One for each term.
        votes: Vec<f64>,
        /// Just under half of their sum.
        half: f64,
    },
    /// Without costs, the first class with the highest score is predicted. The probabilities are
    /// `softmax(factor * scores)`.
    Classes {
        /// One for each score.
        labels: Vec<Label>,
        /// Above 0.
        factor: f64,
    },
}

/// The error for something that a format cannot hold.
pub fn refusal(format: &str, reason: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!("cannot export to {format}: {reason}"))
}

impl Lowered {
    /// Lowers a model. `format` names the export if the model is refused.
    pub fn new(model: &Model, format: &str) -> Result<Self> {
        if model.has_custom_learner() {
            let reason = "the model boosted an estimator other than the built-in trees";
            return Err(refusal(format, reason));
        }
        let (features, output) = (Feature::all_of(model), output_of(model));
        let mut base = base_of(model);
        let trees: Vec<Node> = model.trees().iter().map(|tree| Node::lower(model, tree)).collect();
        let is_sum = !matches!(output, Output::Median { .. });
        let mut terms: Vec<Term> = if is_sum && trees.iter().all(Node::is_stump_or_leaf) {
            steps::merge_stumps(&trees, &mut base).into_iter().map(Term::Steps).collect()
        } else {
            trees.into_iter().map(Term::Tree).collect()
        };
        if terms.is_empty() {
            terms.push(Term::Tree(Node::Leaf(Leaf::single(base.len() - 1, 0.0, 1.0))));
        }
        Ok(Self { features, base, terms, output, costs: model.cost_matrix().cloned() })
    }

    /// Every term as a tree.
    pub fn trees(&self) -> impl Iterator<Item = Cow<'_, Node>> {
        self.terms.iter().map(Term::to_tree)
    }

    /// The terms that add to one score, each with nothing but that score in its leaves.
    pub fn terms_of_score(&self, score: usize) -> impl Iterator<Item = Term> {
        let terms = if self.base[score].is_finite() { &self.terms[..] } else { &[] };
        let is_zero =
            |term: &Term| matches!(term, Term::Tree(Node::Leaf(leaf)) if leaf.values[0] == 0.0);
        terms.iter().map(move |term| term.of_score(score)).filter(move |term| !is_zero(term))
    }
}

impl Term {
    /// The term as a tree. That of a step function is a binary search.
    pub fn to_tree(&self) -> Cow<'_, Node> {
        match self {
            Self::Tree(tree) => Cow::Borrowed(tree),
            Self::Steps(function) => Cow::Owned(function.to_tree()),
        }
    }

    fn of_score(&self, score: usize) -> Self {
        match self {
            Self::Tree(tree) => Self::Tree(tree.of_score(score)),
            Self::Steps(function) => match function.of_score(score) {
                constant if constant.steps.is_empty() => Self::Tree(Node::Leaf(constant.missing)),
                function => Self::Steps(function),
            },
        }
    }
}

fn output_of(model: &Model) -> Output {
    match model.link() {
        Link::Softmax { .. } | Link::ScikitLearn => {
            let factor = model.softmax_factor(model.total_weight());
            Output::Classes { labels: model.schema().labels().to_vec(), factor }
        }
        Link::Identity if model.combination() == Combination::WeightedMedian => {
            let (votes, half) = model.median_votes();
            Output::Median { votes, half }
        }
        Link::Identity => Output::Value,
        Link::Log => Output::Exponential,
    }
}

fn base_of(model: &Model) -> Vec<f64> {
    let mut base = vec![0.0; first_score(model)];
    base.extend(model.base_scores());
    base.iter_mut().zip(model.class_masks()).for_each(|(base, mask)| *base += mask);
    base
}

/// Where the model's own scores start. With two classes, its one score is that of the second.
fn first_score(model: &Model) -> usize {
    usize::from(model.class_shares().len() == 2)
}
