//! Trees whose leaves hold plain numbers, and whose splits every format can express.

use stumpwise_model::{Kind, LeafValue, Model, SplitCondition, SplitRule, Tree};

use super::features::are_booleans;
use super::first_score;

/// A tree, or a part of one.
#[derive(Clone, Debug)]
pub enum Node {
    /// An end node.
    Leaf(Leaf),
    /// An inner node.
    Split(Box<Split>),
}

/// What a row adds to some neighbouring scores.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// The first of those scores.
    pub first_score: usize,
    /// What each of them gets. There is at least one.
    pub values: Vec<f64>,
    /// The leaf's weight in the tree's mean, which SHAP values are measured from.
    pub cover: f64,
}

/// An inner node. A row that passes the test goes left.
#[derive(Clone, Debug)]
pub struct Split {
    /// The position of the feature.
    pub feature: usize,
    /// Which rows go left.
    pub test: Test,
    /// The fall in impurity.
    pub gain: f64,
    /// The left child and the right.
    pub children: [Node; 2],
}

/// A test of one feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// For every feature but categories.
    AtMost {
        /// It may be infinite.
        threshold: f64,
        /// Whether a missing value passes.
        or_missing: bool,
    },
    /// These codes pass, and a missing value never does. They ascend, and there is at least one.
    OneOf(Vec<u32>),
}

/// A tree as two lists, in depth-first order. The first split is the root, if there is any.
#[derive(Clone, Debug, Default)]
pub struct FlatTree<'a> {
    /// The inner nodes.
    pub splits: Vec<FlatSplit<'a>>,
    /// The end nodes.
    pub leaves: Vec<&'a Leaf>,
}

/// A split of a [`FlatTree`].
#[derive(Clone, Debug)]
pub struct FlatSplit<'a> {
    /// What it tests.
    pub split: &'a Split,
    /// Where its left and right children are.
    pub children: [Child; 2],
}

/// A position in one of the lists of a [`FlatTree`].
#[derive(Clone, Copy, Debug)]
pub enum Child {
    /// Among the splits.
    Split(usize),
    /// Among the leaves.
    Leaf(usize),
}

impl Leaf {
    pub(super) fn single(score: usize, value: f64, cover: f64) -> Self {
        Self { first_score: score, values: vec![value], cover }
    }

    /// What it adds to a score.
    pub fn value(&self, score: usize) -> f64 {
        let position = score.checked_sub(self.first_score);
        position.and_then(|at| self.values.get(at)).copied().unwrap_or(0.0)
    }

    pub(super) fn add_to(&self, scores: &mut [f64], factor: f64) {
        let scores = scores[self.first_score..].iter_mut();
        scores.zip(&self.values).for_each(|(score, value)| *score += factor * value);
    }

    fn lower(model: &Model, tree: &Tree, leaf: &stumpwise_model::Leaf) -> Self {
        match &leaf.value {
            value if model.base_scores().len() == 1 => {
                Self::single(first_score(model), value.only_score(tree.vote), leaf.cover)
            }
            LeafValue::Class(class) => Self::single(*class as usize, tree.vote, leaf.cover),
            &LeafValue::ClassScore { class, score } => {
                Self::single(class as usize, score, leaf.cover)
            }
            LeafValue::Values(values) => {
                Self { first_score: 0, values: values.clone(), cover: leaf.cover }
            }
        }
    }
}

impl Test {
    /// Whether a row with this value, or NaN for a missing one, goes left.
    pub fn passes(&self, value: f64) -> bool {
        match *self {
            Self::AtMost { or_missing, .. } if value.is_nan() => or_missing,
            Self::AtMost { threshold, .. } => value <= threshold,
            Self::OneOf(ref codes) => value >= 0.0 && codes.binary_search(&(value as u32)).is_ok(),
        }
    }
}

impl Node {
    pub(super) fn lower(model: &Model, tree: &Tree) -> Self {
        // Children come after their parent, so from the end each split finds its own on the stack.
        let mut subtrees = Vec::new();
        let pop = |subtrees: &mut Vec<Self>| subtrees.pop().expect("a valid tree is whole");
        for node in tree.nodes.iter().rev() {
            let subtree = match node {
                stumpwise_model::Node::Leaf(leaf) => Self::Leaf(Leaf::lower(model, tree, leaf)),
                stumpwise_model::Node::Split(split) => {
                    let children = [pop(&mut subtrees), pop(&mut subtrees)];
                    Self::lower_split(&model.schema().kinds, split, children)
                }
            };
            subtrees.push(subtree);
        }
        pop(&mut subtrees)
    }

    fn lower_split(
        kinds: &[Kind],
        split: &stumpwise_model::Split,
        mut children: [Self; 2],
    ) -> Self {
        let SplitCondition { feature, ref rule, missing_left } = split.condition;
        let (feature, gain) = (feature as usize, split.gain);
        let node = |test, children| Self::Split(Box::new(Split { feature, test, gain, children }));
        let names = match (rule, &kinds[feature]) {
            (&SplitRule::AtMost(threshold), _) => {
                return node(Test::AtMost { threshold, or_missing: missing_left }, children);
            }
            (SplitRule::OneOf(_), Kind::Categories(names)) => names,
            (SplitRule::OneOf(_), _) => unreachable!("a valid model has sets only for categories"),
        };
        // An unknown name goes where a missing value does, and that side is made the right.
        if missing_left {
            children.reverse();
        }
        let is_apart = |&code: &u32| split.condition.goes_left(code.into()) != missing_left;
        let codes: Vec<u32> = (0..names.len() as u32).filter(is_apart).collect();
        match codes[..] {
            [] => {
                let [_, with_missing] = children;
                with_missing
            }
            _ if !are_booleans(names) => node(Test::OneOf(codes), children),
            [only] => {
                let is_true = names[only as usize] == "true";
                if is_true {
                    children.reverse();
                }
                node(Test::AtMost { threshold: 0.5, or_missing: is_true }, children)
            }
            _ => node(Test::AtMost { threshold: f64::INFINITY, or_missing: false }, children),
        }
    }

    pub(super) fn is_stump_or_leaf(&self) -> bool {
        match self {
            Self::Leaf(_) => true,
            Self::Split(split) => split.children.iter().all(|node| matches!(node, Self::Leaf(_))),
        }
    }

    /// The tree for one score, without the splits that make no difference to it.
    pub(super) fn of_score(&self, score: usize) -> Self {
        let split = match self {
            Self::Leaf(leaf) => {
                return Self::Leaf(Leaf::single(score, leaf.value(score), leaf.cover));
            }
            Self::Split(split) => split,
        };
        let [left, right] = &split.children;
        match [left.of_score(score), right.of_score(score)] {
            [Self::Leaf(left), Self::Leaf(right)] if left.values == right.values => {
                Self::Leaf(Leaf { cover: left.cover + right.cover, ..left })
            }
            children => {
                Self::Split(Box::new(Split { test: split.test.clone(), children, ..**split }))
            }
        }
    }

    /// The tree as lists.
    pub fn flatten(&self) -> FlatTree<'_> {
        let mut flat = FlatTree::default();
        flat.add(self);
        flat
    }
}

impl<'a> FlatTree<'a> {
    /// Adds a tree to those that the lists already hold, and gives its root.
    pub fn add(&mut self, node: &'a Node) -> Child {
        match node {
            Node::Leaf(leaf) => {
                self.leaves.push(leaf);
                Child::Leaf(self.leaves.len() - 1)
            }
            Node::Split(split) => {
                let position = self.splits.len();
                self.splits.push(FlatSplit { split, children: [Child::Leaf(0); 2] });
                let [left, right] = &split.children;
                self.splits[position].children = [self.add(left), self.add(right)];
                Child::Split(position)
            }
        }
    }
}

impl Child {
    /// The position of a split, or -1 for the first leaf, -2 for the second and so on.
    pub fn signed(self) -> i64 {
        match self {
            Self::Split(position) => position as i64,
            Self::Leaf(position) => -1 - position as i64,
        }
    }
}
