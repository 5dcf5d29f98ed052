//! The way back from a file's [columns](super::columns) to trees.
//!
//! The length of every column is checked against the others before any node is built. Building
//! therefore stays within the columns, and allocates only for values that the file really holds.
//! Whether the values make sense is left to validation, which every model goes through.

use std::ops::Range;

use super::columns::{LeafEstimates, Tables, node_kind};
use super::integers::Integers;
use crate::validate::{Checked, within};
use crate::{Leaf, LeafValue, Node, Split, SplitCondition, SplitRule, Tree, limits};

impl Tables {
    /// The trees of a model that has `score_count` scores.
    pub fn to_trees(&self, score_count: usize) -> Checked<impl Iterator<Item = Tree>> {
        self.check_tree_columns()?;
        let kinds = self.count_node_kinds()?;
        self.check_split_columns(&kinds)?;
        self.check_leaf_columns(&kinds, score_count)?;
        let mut reader = TreeReader { tables: self, score_count, next: Positions::default() };
        Ok((0..self.trees.node_count.len()).map(move |round| reader.tree(round)))
    }

    fn check_tree_columns(&self) -> Checked {
        let (trees, rounds) = (&self.trees, self.trees.node_count.len());
        within("rounds", rounds, limits::ROUNDS)?;
        for (name, column) in [
            ("trees.vote", &trees.vote),
            ("trees.rate", &trees.rate),
            ("trees.error", &trees.error),
            ("trees.log_normalizer", &trees.log_normalizer),
        ] {
            column.require_whole_values(name)?;
            check_length(name, column.len(), rounds)?;
        }
        check_length("nodes.kind", self.nodes.kind.len(), trees.node_count.total())
    }

    fn count_node_kinds(&self) -> Checked<[usize; node_kind::COUNT]> {
        let mut counts = [0; node_kind::COUNT];
        for kind in self.nodes.kind.iter() {
            if kind >= node_kind::COUNT as u64 {
                return Err(format!("nodes.kind holds {kind}, which this release does not know"));
            }
            counts[kind as usize] += 1;
        }
        Ok(counts)
    }

    fn check_split_columns(&self, kinds: &[usize; node_kind::COUNT]) -> Checked {
        let splits = &self.splits;
        let on_thresholds = kinds[node_kind::THRESHOLD_SPLIT as usize];
        let on_categories = kinds[node_kind::CATEGORY_SPLIT as usize];
        let all = on_thresholds + on_categories;
        check_length("splits.feature", splits.feature.len(), all)?;
        check_length("splits.missing_left", splits.missing_left.len(), all)?;
        check_length("splits.gain", splits.gain.len(), all)?;
        check_optional_length("splits.needs_f64", splits.needs_f64.len(), all)?;
        check_length("splits.threshold", splits.threshold.len(), on_thresholds)?;
        check_length("splits.category_count", splits.category_count.len(), on_categories)?;
        check_length("splits.categories", splits.categories.len(), splits.category_count.total())?;
        check_flags("splits.missing_left", &splits.missing_left)?;
        check_flags("splits.needs_f64", &splits.needs_f64)?;
        splits.gain.require_whole_values("splits.gain")?;
        splits.threshold.require_whole_values("splits.threshold")
    }

    fn check_leaf_columns(&self, kinds: &[usize; node_kind::COUNT], score_count: usize) -> Checked {
        let leaves = &self.leaves;
        let with_values = kinds[node_kind::VALUES_LEAF as usize];
        let with_class_score = kinds[node_kind::CLASS_SCORE_LEAF as usize];
        let with_class = kinds[node_kind::CLASS_LEAF as usize] + with_class_score;
        let (all, pairs) = (with_values + with_class, leaves.class_weight_count.total());
        check_length(
            "leaves.values",
            leaves.values.len(),
            with_values.saturating_mul(score_count).saturating_add(with_class_score),
        )?;
        check_length("leaves.class", leaves.class.len(), with_class)?;
        check_length("leaves.rows", leaves.rows.len(), all)?;
        check_length("leaves.cover", leaves.cover.len(), all)?;
        check_length("leaves.weight", leaves.weight.len(), all)?;
        check_optional_length("leaves.class_weight_count", leaves.class_weight_count.len(), all)?;
        check_length("leaves.class_weight_classes", leaves.class_weight_classes.len(), pairs)?;
        check_length("leaves.class_weights", leaves.class_weights.len(), pairs)?;
        check_optional_length("leaves.squared_error", leaves.squared_error.len(), all)?;
        leaves.values.require_whole_values("leaves.values")?;
        leaves.class_weights.require_whole_values("leaves.class_weights")?;
        leaves.squared_error.require_whole_values("leaves.squared_error")
    }
}

fn check_length(name: &str, found: usize, expected: usize) -> Checked {
    if found == expected {
        return Ok(());
    }
    Err(format!("{name} has {found} values, but the other columns call for {expected}"))
}

/// For a column that may also be left out.
fn check_optional_length(name: &str, found: usize, expected: usize) -> Checked {
    if found == 0 { Ok(()) } else { check_length(name, found, expected) }
}

fn check_flags(name: &str, column: &Integers) -> Checked {
    match column.iter().find(|&flag| flag > 1) {
        Some(flag) => Err(format!("{name} holds {flag}, but may only hold 0 and 1")),
        None => Ok(()),
    }
}

/// The next position to read in some columns of one length.
#[derive(Default)]
struct Position(usize);

impl Position {
    fn take(&mut self, count: usize) -> Range<usize> {
        self.0 += count;
        self.0 - count..self.0
    }

    fn take_one(&mut self) -> usize {
        self.take(1).start
    }
}

#[derive(Default)]
struct Positions {
    node: Position,
    split: Position,
    threshold: Position,
    category_split: Position,
    category: Position,
    leaf: Position,
    class: Position,
    value: Position,
    class_weight: Position,
}

/// Builds one tree after another from columns whose lengths agree.
struct TreeReader<'a> {
    tables: &'a Tables,
    score_count: usize,
    next: Positions,
}

impl TreeReader<'_> {
    fn tree(&mut self, round: usize) -> Tree {
        let Tables { trees, leaves, .. } = self.tables;
        let first_leaf = self.next.leaf.0;
        let mut tree = Tree {
            vote: trees.vote.get(round),
            rate: trees.rate.get(round),
            error: trees.error.get(round),
            log_normalizer: trees.log_normalizer.get(round),
            nodes: self.nodes(trees.node_count.get(round) as usize),
        };
        // The estimates need the rows of the whole tree, so these two are filled in last.
        let rows_in_tree = tree.rows();
        for (position, leaf) in (first_leaf..).zip(tree.leaves_mut()) {
            let estimates = LeafEstimates::of(leaf, rows_in_tree);
            leaf.cover = leaves.cover.get_near(position, estimates.cover);
            leaf.weight = leaves.weight.get_near(position, estimates.weight);
        }
        tree
    }

    fn nodes(&mut self, count: usize) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(count);
        // The splits whose left side is being read. The node after a leaf is the right child of
        // the last of them.
        let mut open_splits = Vec::new();
        for position in self.next.node.take(count) {
            let kind = self.tables.nodes.kind.get(position);
            if matches!(kind, node_kind::THRESHOLD_SPLIT | node_kind::CATEGORY_SPLIT) {
                open_splits.push(nodes.len());
                nodes.push(Node::Split(self.split(kind)));
                continue;
            }
            nodes.push(Node::Leaf(self.leaf(kind)));
            let right = to_index(nodes.len() as u64);
            if let Some(Node::Split(parent)) = open_splits.pop().map(|at| &mut nodes[at]) {
                parent.right = right;
            }
        }
        nodes
    }

    /// The next split, without its right child.
    fn split(&mut self, kind: u64) -> Split {
        let (splits, next) = (&self.tables.splits, &mut self.next);
        let rule = if kind == node_kind::THRESHOLD_SPLIT {
            SplitRule::AtMost(splits.threshold.get(next.threshold.take_one()))
        } else {
            let count = splits.category_count.get(next.category_split.take_one()) as usize;
            let category = |position| to_index(splits.categories.get(position));
            SplitRule::OneOf(next.category.take(count).map(category).collect())
        };
        let position = next.split.take_one();
        Split {
            condition: SplitCondition {
                feature: to_index(splits.feature.get(position)),
                rule,
                missing_left: splits.missing_left.get(position) == 1,
            },
            right: 0,
            gain: splits.gain.get(position),
            needs_f64: splits.needs_f64.get_or_zero(position) == 1,
        }
    }

    /// The next leaf, without its cover and weight.
    fn leaf(&mut self, kind: u64) -> Leaf {
        let (leaves, next) = (&self.tables.leaves, &mut self.next);
        let value = if kind == node_kind::CLASS_LEAF {
            LeafValue::Class(to_index(leaves.class.get(next.class.take_one())))
        } else if kind == node_kind::CLASS_SCORE_LEAF {
            LeafValue::ClassScore {
                class: to_index(leaves.class.get(next.class.take_one())),
                score: leaves.values.get(next.value.take_one()),
            }
        } else {
            let positions = next.value.take(self.score_count);
            LeafValue::Values(positions.map(|position| leaves.values.get(position)).collect())
        };
        let position = next.leaf.take_one();
        let pairs =
            next.class_weight.take(leaves.class_weight_count.get_or_zero(position) as usize);
        let pair =
            |at| (to_index(leaves.class_weight_classes.get(at)), leaves.class_weights.get(at));
        let squared_error =
            (!leaves.squared_error.is_empty()).then(|| leaves.squared_error.get(position));
        Leaf {
            value,
            rows: leaves.rows.get(position),
            cover: 0.0,
            weight: 0.0,
            class_weights: pairs.map(pair).collect(),
            squared_error: squared_error.filter(|error| !error.is_nan()),
        }
    }
}

/// A number too large for an index becomes the largest one, which validation then refuses.
fn to_index(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
