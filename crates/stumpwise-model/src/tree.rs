//! A fitted tree.
//!
//! A tree is a list of nodes, depth first and left first. So a split's left child is the next node,
//! and only its right child's position is stored. Statistics are kept for leaves alone, since those
//! of an inner node are the sums of its leaves'.
//!
//! Under serde these types have the names that format 1 of the model file gave them.

use serde::{Deserialize, Serialize};

/// A tree of a model, and the statistics of fitting it. Most models have one in each round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// The round's weight as scikit-learn reports it: α for SAMME and R2, and otherwise 1.
    pub vote: f64,
    /// The learning rate of the round, after decay.
    pub rate: f64,
    /// The tree's weighted error. For gradient losses, the mean size of the gradient that it
    /// was fitted to.
    pub error: f64,
    /// The logarithm of Z, the factor by which the round changed the exponential loss.
    /// It is 0 for algorithms that have no such loss.
    pub log_normalizer: f64,
    /// Depth first, left first, so a split's left child is the next node. Empty if the round
    /// was fitted by a custom learner.
    pub nodes: Vec<Node>,
}

/// A node of a [`Tree`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Node {
    /// An inner node.
    Split(Split),
    /// An end node.
    Leaf(Leaf),
}

/// An inner node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// Which rows go left.
    #[serde(rename = "test")]
    pub condition: SplitCondition,
    /// The position of the right child.
    pub right: u32,
    /// The fall in weighted impurity, for weights that sum to 1.
    pub gain: f64,
    /// Whether the threshold separates training values that are equal as float32.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_f64: bool,
}

/// Decides which rows of a split go left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplitCondition {
    /// The feature's position in the schema.
    pub feature: u32,
    /// Which of its values go left.
    #[serde(rename = "left")]
    pub rule: SplitRule,
    /// Whether a missing value goes left.
    pub missing_left: bool,
}

/// The values that go left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SplitRule {
    /// Numbers up to and including this one. Infinity separates present values from missing ones.
    AtMost(#[serde(with = "threshold")] f64),
    /// The categories at these positions in the schema, ascending.
    OneOf(Vec<u32>),
}

impl Node {
    /// The split, unless this is a leaf.
    pub fn as_split(&self) -> Option<&Split> {
        if let Self::Split(split) = self { Some(split) } else { None }
    }

    /// The leaf, unless this is a split.
    pub fn as_leaf(&self) -> Option<&Leaf> {
        if let Self::Leaf(leaf) = self { Some(leaf) } else { None }
    }
}

impl SplitCondition {
    /// Whether a row with this [encoded](crate::Schema::encode) value goes left.
    #[inline]
    pub fn goes_left(&self, value: f64) -> bool {
        match &self.rule {
            _ if value.is_nan() => self.missing_left,
            SplitRule::AtMost(threshold) => value <= *threshold,
            SplitRule::OneOf(categories) => categories.binary_search(&(value as u32)).is_ok(),
        }
    }
}

/// An end node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leaf {
    /// What it adds to the scores of its rows.
    #[serde(rename = "output")]
    pub value: LeafValue,
    /// The rows that the tree was fitted to here, with repeats for R2.
    pub rows: u64,
    /// Its share of the rows' original weights, before any boosting.
    pub cover: f64,
    /// Its share of this round's weights.
    pub weight: f64,
    /// That share by class, for the classes present. Empty for gradient losses and R2.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub class_weights: Vec<(u32, f64)>,
    /// For R2, the mean squared error of those rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub squared_error: Option<f64>,
}

/// What a leaf adds to a row's scores. Scores are on the scale of log odds for every classifier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeafValue {
    /// Adds the tree's vote to this class's score. With two classes, class 0 subtracts it.
    Class(u32),
    /// Adds these to the scores; the learning rate is already in them. For R2, the prediction.
    Values(Vec<f64>),
    /// Adds to one score of three or more, in a model that has a tree for each class in each round.
    ClassScore {
        /// The class, which is the same for all leaves of a tree.
        class: u32,
        /// What is added. The learning rate is already in it.
        score: f64,
    },
}

impl LeafValue {
    /// What a leaf of a tree with this `vote` adds to the score of a model that has only one.
    pub fn only_score(&self, vote: f64) -> f64 {
        let mut score = [0.0];
        self.add_to(vote, &mut score);
        score[0]
    }

    /// Adds the value of a leaf, in a tree with this `vote`, to one row's scores.
    #[inline]
    pub fn add_to(&self, vote: f64, scores: &mut [f64]) {
        match (self, scores) {
            (Self::Class(class), [score]) => *score += if *class == 0 { -vote } else { vote },
            (Self::Class(class), scores) => scores[*class as usize] += vote,
            (Self::Values(values), scores) => {
                scores.iter_mut().zip(values).for_each(|(score, value)| *score += value)
            }
            (Self::ClassScore { class, score }, scores) => scores[*class as usize] += score,
        }
    }
}

impl Tree {
    /// The leaf of a row whose [encoded](crate::Schema::encode) features `value_of` gives.
    ///
    /// # Panics
    /// If the tree has no nodes.
    pub fn leaf(&self, value_of: impl Fn(usize) -> f64) -> &Leaf {
        self.leaf_with_position(value_of).1
    }

    /// [`Tree::leaf`], after its position among the nodes.
    pub fn leaf_with_position(&self, value_of: impl Fn(usize) -> f64) -> (usize, &Leaf) {
        let mut at = 0;
        loop {
            match &self.nodes[at] {
                Node::Leaf(leaf) => return (at, leaf),
                Node::Split(split)
                    if split.condition.goes_left(value_of(split.condition.feature as usize)) =>
                {
                    at += 1
                }
                Node::Split(split) => at = split.right as usize,
            }
        }
    }

    /// The one class whose score it adds to, if its leaves are [`LeafValue::ClassScore`].
    pub fn class(&self) -> Option<u32> {
        match self.nodes.last()?.as_leaf()?.value {
            LeafValue::ClassScore { class, .. } => Some(class),
            LeafValue::Class(_) | LeafValue::Values(_) => None,
        }
    }

    /// The features that some trees test, ascending.
    pub fn features_of(trees: &[Self]) -> Vec<u32> {
        let splits = trees.iter().flat_map(Self::splits);
        let mut features: Vec<u32> = splits.map(|split| split.condition.feature).collect();
        features.sort_unstable();
        features.dedup();
        features.shrink_to_fit();
        features
    }

    /// The inner nodes, in order.
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.nodes.iter().filter_map(Node::as_split)
    }

    /// The rows of all its leaves, up to `u64::MAX`.
    pub(crate) fn rows(&self) -> u64 {
        self.leaves().fold(0, |rows, leaf| rows.saturating_add(leaf.rows))
    }

    pub(crate) fn leaves_mut(&mut self) -> impl Iterator<Item = &mut Leaf> {
        self.nodes
            .iter_mut()
            .filter_map(|node| if let Node::Leaf(leaf) = node { Some(leaf) } else { None })
    }

    /// The leaves, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.nodes.iter().filter_map(Node::as_leaf)
    }
}

/// A threshold may be infinite, which JSON has no number for.
mod threshold {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::file::floats::JsonFloat;

    pub fn serialize<S: Serializer>(value: &f64, out: S) -> Result<S::Ok, S::Error> {
        JsonFloat(*value).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
        Ok(JsonFloat::deserialize(input)?.0)
    }
}
