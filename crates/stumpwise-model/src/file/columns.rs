//! The trees of a model as four tables of columns, and the way from trees to those tables.
//!
//! Each table runs through all trees in order: `trees` has a row for each tree, `nodes` for each
//! node, `splits` for each inner node and `leaves` for each leaf. Nodes are listed depth first, so
//! their kinds alone give the shape of a tree. Where a row has a list, such as a split's
//! categories, one column has the lists' lengths and another has all their items.
//!
//! A column that is empty is left out of the file. `docs/model-file.md` describes every column.

use serde::{Deserialize, Serialize};

use super::floats::{EstimatedFloats, Floats};
use super::integers::Integers;
use crate::{Leaf, LeafValue, Node, Split, SplitRule, Tree};

/// The values of the column `nodes.kind`.
pub(super) mod node_kind {
    pub const VALUES_LEAF: u64 = 0;
    pub const CLASS_LEAF: u64 = 1;
    pub const THRESHOLD_SPLIT: u64 = 2;
    pub const CATEGORY_SPLIT: u64 = 3;
    pub const CLASS_SCORE_LEAF: u64 = 4;
    /// The number of kinds.
    pub const COUNT: usize = 5;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TreeColumns {
    pub node_count: Integers,
    pub vote: Floats,
    pub rate: Floats,
    pub error: Floats,
    pub log_normalizer: Floats,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeColumns {
    pub kind: Integers,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SplitColumns {
    pub feature: Integers,
    pub missing_left: Integers,
    pub gain: Floats,
    /// Empty if all are 0.
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub needs_f64: Integers,
    /// Only for splits on a threshold.
    #[serde(skip_serializing_if = "Floats::is_empty")]
    pub threshold: Floats,
    /// Only for splits on categories.
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub category_count: Integers,
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub categories: Integers,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LeafColumns {
    /// Only for leaves that have values: one for each score, or one for the class that it names.
    #[serde(skip_serializing_if = "Floats::is_empty")]
    pub values: Floats,
    /// Only for leaves that name a class.
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub class: Integers,
    pub rows: Integers,
    pub cover: Floats,
    pub weight: Floats,
    /// Empty if all are 0.
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub class_weight_count: Integers,
    #[serde(skip_serializing_if = "Integers::is_empty")]
    pub class_weight_classes: Integers,
    #[serde(skip_serializing_if = "Floats::is_empty")]
    pub class_weights: Floats,
    /// NaN for a leaf that has none, and empty if no leaf has one.
    #[serde(skip_serializing_if = "Floats::is_empty")]
    pub squared_error: Floats,
}

/// The four tables.
#[derive(Default)]
pub(super) struct Tables {
    pub trees: TreeColumns,
    pub nodes: NodeColumns,
    pub splits: SplitColumns,
    pub leaves: LeafColumns,
}

/// What the writer and the reader both expect of a leaf's cover and weight.
pub(super) struct LeafEstimates {
    /// The leaf's share of its tree's rows, which is its cover if rows had equal weights and none
    /// was sampled out.
    pub cover: f64,
    /// The sum of its class weights, which differs from its weight only by rounding. Without
    /// class weights, its share of the rows.
    pub weight: f64,
}

impl LeafEstimates {
    /// Reads neither the leaf's cover nor its weight.
    #[inline]
    pub fn of(leaf: &Leaf, rows_in_tree: u64) -> Self {
        let share_of_rows = leaf.rows as f64 / rows_in_tree.max(1) as f64;
        let class_weights = leaf.class_weights.iter().map(|&(_, weight)| weight);
        let weight = class_weights.reduce(|sum, weight| sum + weight).unwrap_or(share_of_rows);
        Self { cover: share_of_rows, weight }
    }
}

/// Packing takes time, so it is for models whose leaves hold more class weights than this on average.
/// With fewer, the file is already smaller than XGBoost's, as `benchmarks/model_file.py` shows.
const CLASS_WEIGHTS_WORTH_PACKING: usize = 4;

/// Turns one tree after another into columns.
pub(super) struct TreeWriter {
    tables: Tables,
    covers: EstimatedFloats,
    weights: EstimatedFloats,
    score_count: usize,
}

impl TreeWriter {
    /// Makes room for these trees, of a model that has `score_count` scores.
    pub fn for_trees(trees: &[Tree], score_count: usize) -> Self {
        let leaves = trees.iter().map(|tree| tree.nodes.len().div_ceil(2)).sum();
        let mut tables = Tables::default();
        tables.splits.gain = Floats::with_capacity(leaves);
        tables.splits.threshold = Floats::with_capacity(leaves);
        let estimated = || EstimatedFloats::with_capacity(leaves);
        Self { tables, covers: estimated(), weights: estimated(), score_count }
    }

    pub fn push(&mut self, tree: &Tree) {
        let (tables, rows_in_tree) = (&mut self.tables, tree.rows());
        tables.trees.push(tree);
        for node in &tree.nodes {
            let kind = match node {
                Node::Split(split) => tables.splits.push(split),
                Node::Leaf(leaf) => {
                    let estimates = LeafEstimates::of(leaf, rows_in_tree);
                    self.covers.push(leaf.cover, estimates.cover);
                    self.weights.push(leaf.weight, estimates.weight);
                    tables.leaves.push(leaf)
                }
            };
            tables.nodes.kind.push(kind);
        }
    }

    /// The columns, each in its shortest form.
    pub fn finish(self) -> Tables {
        let Self { mut tables, covers, weights, score_count } = self;
        tables.compress();
        (tables.leaves.cover, tables.leaves.weight) = (covers.finish(), weights.finish());
        let Tables { splits, leaves, .. } = &mut tables;
        if leaves.class_weights.len() > CLASS_WEIGHTS_WORTH_PACKING * leaves.rows.len() {
            tables.pack();
        } else if score_count > 1 {
            splits.gain.use_form(Floats::Base64);
            leaves.class_weights.use_form(Floats::Base64);
        }
        if score_count > 1 {
            tables.leaves.values.use_form(Floats::Base64);
        }
        tables
    }
}

impl Tables {
    fn pack(&mut self) {
        let Self { splits, leaves, .. } = self;
        splits.gain.use_form(Floats::Packed);
        leaves.class_weights.use_form(Floats::Packed);
        leaves.cover.pack_corrections();
        leaves.weight.pack_corrections();
        for column in [
            &mut splits.feature,
            &mut splits.missing_left,
            &mut leaves.class,
            &mut leaves.class_weight_count,
            &mut leaves.class_weight_classes,
        ] {
            column.is_worth_packing = true;
        }
    }

    fn compress(&mut self) {
        let Self { trees, splits, leaves, .. } = self;
        splits.needs_f64.clear_if_all_zero();
        leaves.class_weight_count.clear_if_all_zero();
        let columns = [
            &mut trees.vote,
            &mut trees.rate,
            &mut trees.error,
            &mut trees.log_normalizer,
            &mut splits.gain,
            &mut splits.threshold,
            &mut leaves.values,
            &mut leaves.class_weights,
            &mut leaves.squared_error,
        ];
        columns.into_iter().for_each(Floats::compress);
    }
}

impl TreeColumns {
    fn push(&mut self, tree: &Tree) {
        self.node_count.push(tree.nodes.len() as u64);
        self.vote.push(tree.vote);
        self.rate.push(tree.rate);
        self.error.push(tree.error);
        self.log_normalizer.push(tree.log_normalizer);
    }
}

impl SplitColumns {
    /// Appends a split, and gives its kind.
    fn push(&mut self, split: &Split) -> u64 {
        self.feature.push(split.condition.feature.into());
        self.missing_left.push(split.condition.missing_left.into());
        self.gain.push(split.gain);
        self.needs_f64.push(split.needs_f64.into());
        match &split.condition.rule {
            SplitRule::AtMost(threshold) => {
                self.threshold.push(*threshold);
                node_kind::THRESHOLD_SPLIT
            }
            SplitRule::OneOf(categories) => {
                self.category_count.push(categories.len() as u64);
                categories.iter().for_each(|&category| self.categories.push(category.into()));
                node_kind::CATEGORY_SPLIT
            }
        }
    }
}

impl LeafColumns {
    /// Appends a leaf's columns but for its cover and weight, and gives its kind.
    fn push(&mut self, leaf: &Leaf) -> u64 {
        if leaf.squared_error.is_some() || !self.squared_error.is_empty() {
            // The column starts at the first leaf that has one.
            (self.squared_error.len()..self.rows.len())
                .for_each(|_| self.squared_error.push(f64::NAN));
            self.squared_error.push(leaf.squared_error.unwrap_or(f64::NAN));
        }
        self.rows.push(leaf.rows);
        self.class_weight_count.push(leaf.class_weights.len() as u64);
        for &(class, weight) in &leaf.class_weights {
            self.class_weight_classes.push(class.into());
            self.class_weights.push(weight);
        }
        match &leaf.value {
            LeafValue::Class(class) => {
                self.class.push((*class).into());
                node_kind::CLASS_LEAF
            }
            LeafValue::Values(values) => {
                values.iter().for_each(|&value| self.values.push(value));
                node_kind::VALUES_LEAF
            }
            LeafValue::ClassScore { class, score } => {
                self.class.push((*class).into());
                self.values.push(*score);
                node_kind::CLASS_SCORE_LEAF
            }
        }
    }
}
