//! Checks everything that the rest of the crate assumes of a model.
//!
//! Every model passes through here when it is saved or loaded. Other code may therefore index,
//! recurse and divide without checks of its own:
//!
//! - The nodes of each tree form one whole tree of limited depth.
//! - Every feature, category and class that a node names is in the schema.
//! - The link, the combination and the leaves suit the task and each other.
//! - No sum of scores or votes overflows, and no total that is divided by is zero.

use std::collections::HashSet;

use crate::{
    Combination, Kind, Leaf, LeafValue, Link, Model, Node, Split, SplitRule, Task, Tree, limits,
};

/// A share of a total, with room for rounding.
const SHARE: std::ops::RangeInclusive<f64> = 0.0..=1.001;
/// The largest sum of votes, and of a classifier's scores, so that products of them are finite.
const MAX_SUM: f64 = 1e100;
/// The least weight of the first round, so that dividing by it gives a finite number.
const MIN_FIRST_WEIGHT: f64 = 1e-300;
/// Counts of rows stay exact as floats.
const MAX_ROWS: u64 = 1 << 53;

const TREES_OF_CLASSES: &str =
    "if a tree is for one class, every round must have one for each class, in order";

/// What is wrong, if anything.
pub(crate) type Checked<T = ()> = Result<T, String>;

fn require(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.into()) }
}

pub(crate) fn within(what: &'static str, found: usize, limit: usize) -> Checked {
    limits::check(what, found, limit).map_err(|error| error.to_string())
}

fn strictly_ascend<T: Ord>(items: impl IntoIterator<Item = T>) -> bool {
    items.into_iter().is_sorted_by(|a, b| a < b)
}

impl Model {
    pub(crate) fn validate(&self) -> Checked {
        self.validate_given(self.trees.iter().map(|tree| self.check_tree(tree)))
    }

    /// Validates with what [`Model::check_tree`] gave for each tree. A large model does not fit in
    /// the cache, so the file checks each tree while it is there to be written or read.
    pub(crate) fn validate_given(&self, trees: impl IntoIterator<Item = Checked<f64>>) -> Checked {
        self.check_features()
            .and_then(|()| self.check_classes())
            .and_then(|()| self.check_link_and_combination())
            .and_then(|()| self.check_rounds(trees))
    }

    fn check_features(&self) -> Checked {
        let kinds = &self.schema.kinds;
        // A custom learner holds the features itself.
        require(!kinds.is_empty() || self.has_custom_learner(), "it has no features")?;
        require(self.schema.reading.first_index.unwrap_or(0) <= 1, "first_index must be 0 or 1")?;
        within("columns", kinds.len(), limits::COLUMNS)?;
        if let Some(names) = &self.schema.names {
            require(names.len() == kinds.len(), "names and kinds differ in length")?;
            let distinct: HashSet<_> = names.iter().collect();
            require(distinct.len() == names.len(), "a feature's name is repeated")?;
        }
        for kind in kinds {
            if let Kind::Categories(names) = kind {
                within("categories", names.len(), limits::CATEGORIES)?;
                require(strictly_ascend(names), "categories must be sorted and distinct")?;
            }
        }
        Ok(())
    }

    fn check_classes(&self) -> Checked {
        let (labels, shares) = (self.schema.labels(), &self.class_shares);
        within("classes", labels.len(), limits::CLASSES)?;
        require(strictly_ascend(labels), "classes must be sorted and distinct")?;
        require(shares.len() == labels.len(), "class_shares needs one share for each class")?;
        require(shares.iter().all(|share| SHARE.contains(share)), "class_shares must be shares")?;
        let can_predict = self.task() == Task::Regression || self.present_classes() > 0;
        require(can_predict, "no class has any share")?;
        if let Some(costs) = &self.cost_matrix {
            require(!labels.is_empty(), "a cost_matrix needs classes")?;
            costs.check(labels.len()).map_err(|error| error.to_string())?;
        }
        let score_count = self.schema.score_count();
        require(self.base_scores.len() == score_count, "base_scores has the wrong length")
    }

    fn check_link_and_combination(&self) -> Checked {
        use Combination::{MeanLogProbability, Sum, WeightedMedian, WeightedVote};

        let is_regression = self.task() == Task::Regression;
        let combination_suits = match self.combination {
            Sum => true,
            WeightedVote | MeanLogProbability => !is_regression,
            WeightedMedian => is_regression,
        };
        require(combination_suits, "its combination is for the other task")?;
        let gives_values = matches!(self.link, Link::Identity | Link::Log);
        require(gives_values == is_regression, "its link is for the other task")?;
        let is_mean = matches!(self.combination, WeightedVote | MeanLogProbability);
        let link_suits = match self.link {
            Link::ScikitLearn => is_mean,
            Link::Log => self.combination == Sum,
            Link::Identity | Link::Softmax { .. } => true,
        };
        require(link_suits, "its link is not for its combination")?;
        let factor = self.inverse_temperature();
        require(factor > 0.0 && factor <= MAX_SUM, "inverse_temperature must be above 0 and finite")
    }

    fn check_rounds(&self, checked: impl IntoIterator<Item = Checked<f64>>) -> Checked {
        within("rounds", self.trees.len(), limits::ROUNDS)?;
        let first = self.trees.first().ok_or("it has no trees")?;
        // Every prefix of the rounds is divided by its total weight.
        require(self.round_weight(first) >= MIN_FIRST_WEIGHT, "the first tree has no vote")?;
        let losses_are_finite = self.validation_loss().iter().all(|loss| loss.is_finite());
        require(losses_are_finite, "validation_loss must be finite")?;
        self.check_trees_of_classes()?;
        let mut largest_score: f64 = self.base_scores.iter().map(|score| score.abs()).sum();
        let mut votes = 0.0;
        for (round, (tree, step)) in self.trees.iter().zip(checked).enumerate() {
            let step = step.map_err(|problem| format!("tree {round}: {problem}"))?;
            // A median picks one tree's value, where the other combinations add them all.
            largest_score +=
                if self.combination == Combination::WeightedMedian { 0.0 } else { step };
            votes += tree.vote + tree.rate;
        }
        let bound = if self.task() == Task::Regression { f64::MAX } else { MAX_SUM };
        require(
            largest_score <= bound && votes <= MAX_SUM,
            "its scores or votes are too large to add",
        )
    }

    /// Either no leaf adds to the score of one class, or every round has a tree for each in order.
    fn check_trees_of_classes(&self) -> Checked {
        let (per_round, has_any) = (self.trees_per_round(), self.trees[0].class().is_some());
        let are_allowed = per_round > 2 && self.combination == Combination::Sum;
        require(!has_any || are_allowed, "a tree for each class needs a sum and three classes")?;
        let is_in_place = |(at, tree): (usize, &Tree)| {
            tree.class().map(|class| class as usize) == has_any.then_some(at % per_round)
        };
        let are_whole = self.trees.len().is_multiple_of(per_round);
        require(are_whole && self.trees.iter().enumerate().all(is_in_place), TREES_OF_CLASSES)
    }

    /// Gives the most that the tree can add to a score. It assumes nothing of the rest of the model.
    pub(crate) fn check_tree(&self, tree: &Tree) -> Checked<f64> {
        require(tree.vote >= 0.0 && tree.rate >= 0.0, "vote and rate must not be negative")?;
        let errors = if self.errors_are_shares() { SHARE } else { 0.0..=f64::MAX };
        require(errors.contains(&tree.error), "error is out of range")?;
        require(tree.log_normalizer.is_finite(), "log_normalizer must be finite")?;
        if tree.nodes.is_empty() {
            return require(self.combination != Combination::Sum, "it has no nodes").map(|()| 0.0);
        }
        check_shape(&tree.nodes)?;
        let mut step = 0.0f64;
        for (at, node) in tree.nodes.iter().enumerate() {
            let checked = match node {
                Node::Split(split) => self.check_split(split).map(|()| 0.0),
                Node::Leaf(leaf) => self.check_leaf(leaf, tree.vote),
            };
            step = step.max(checked.map_err(|problem| format!("node {at}: {problem}"))?);
        }
        require(tree.rows() <= MAX_ROWS, "its leaves hold too many rows")?;
        require(tree.leaves().any(|leaf| leaf.cover > 0.0), "no leaf has any cover")?;
        let class = tree.class();
        let has_that_class = |leaf: &Leaf| match leaf.value {
            LeafValue::ClassScore { class: own, .. } => class == Some(own),
            LeafValue::Class(_) | LeafValue::Values(_) => class.is_none(),
        };
        require(tree.leaves().all(has_that_class), TREES_OF_CLASSES)?;
        Ok(step)
    }

    fn check_split(&self, split: &Split) -> Checked {
        require(split.gain.is_finite(), "gain must be finite")?;
        let kind = self.schema.kinds.get(split.condition.feature as usize);
        match (kind.ok_or("its feature is not in the schema")?, &split.condition.rule) {
            (Kind::Categories(names), SplitRule::OneOf(left)) => require(
                strictly_ascend(left) && left.iter().all(|&at| (at as usize) < names.len()),
                "its categories must be its feature's, ascending",
            ),
            (Kind::Categories(_), SplitRule::AtMost(_)) | (_, SplitRule::OneOf(_)) => {
                Err("its rule is not for its feature's kind".into())
            }
            (_, SplitRule::AtMost(threshold)) => {
                require(!threshold.is_nan(), "its threshold is not a number")
            }
        }
    }

    /// Gives the most that the leaf adds to a score.
    fn check_leaf(&self, leaf: &Leaf, vote: f64) -> Checked<f64> {
        let is_class = |class: u32| (class as usize) < self.class_shares.len();
        let by_class = leaf.class_weights.iter();
        let mut shares = by_class.clone().map(|pair| pair.1).chain([leaf.cover, leaf.weight]);
        require(shares.all(|share| SHARE.contains(&share)), "cover and weights must be shares")?;
        let squared_error = leaf.squared_error.unwrap_or(0.0);
        require((0.0..=f64::MAX).contains(&squared_error), "squared_error is out of range")?;
        let classes = by_class.map(|pair| pair.0);
        require(
            strictly_ascend(classes.clone()) && classes.clone().all(is_class),
            "class_weights must list the model's classes, ascending",
        )?;
        match &leaf.value {
            LeafValue::Class(class) => {
                require(
                    self.combination == Combination::WeightedVote,
                    "only weighted_vote lets a leaf name a class",
                )?;
                require(is_class(*class), "its class is not in the schema").map(|()| vote)
            }
            LeafValue::Values(values) => {
                require(
                    values.len() == self.base_scores.len(),
                    "it has the wrong number of values",
                )?;
                require(values.iter().all(|value| value.is_finite()), "its values must be finite")?;
                Ok(values.iter().fold(0.0, |most, value| value.abs().max(most)))
            }
            LeafValue::ClassScore { score, .. } => {
                require(score.is_finite(), "its values must be finite").map(|()| score.abs())
            }
        }
    }
}

/// Checks that the nodes are one whole tree, depth first, within the limit on depth.
pub(crate) fn check_shape(nodes: &[Node]) -> Checked {
    // The position and depth of each node that is still to come, with the nearest last.
    let mut expected = vec![(0, 0)];
    for (at, node) in nodes.iter().enumerate() {
        let next = expected.pop().filter(|&(position, _)| position == at);
        let (_, depth) = next.ok_or_else(|| format!("node {at} is out of place"))?;
        if let Node::Split(split) = node {
            within("levels", depth + 1, limits::DEPTH)?;
            expected.extend([(split.right as usize, depth + 1), (at + 1, depth + 1)]);
        }
    }
    require(expected.is_empty(), "a split lacks a child")
}
