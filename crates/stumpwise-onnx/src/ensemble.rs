//! Trees, as the attributes of the `TreeEnsemble` operator.

use stumpwise_model::{Leaf, Node, SplitRule, Tree};

use crate::proto::{self, Attribute, Tensor, data_type};

/// The operator set that has `TreeEnsemble`.
pub const DOMAIN: &str = "ai.onnx.ml";

#[derive(Default)]
pub struct Ensemble {
    roots: Vec<i64>,
    features: Vec<i64>,
    thresholds: Vec<f64>,
    missing_left: Vec<i64>,
    /// For the left children and then the right: each one's position, and whether among leaves.
    children: [(Vec<i64>, Vec<i64>); 2],
    targets: Vec<i64>,
    weights: Vec<f64>,
}

impl Ensemble {
    /// Adds a tree, each of whose leaves adds to one target the weight that `vote` gives.
    pub fn add(&mut self, tree: &Tree, vote: impl Fn(&Leaf) -> (usize, f64)) {
        self.keep_root_children_apart(tree);
        self.roots.push(self.features.len() as i64);
        let mut next = [self.features.len() as i64, self.targets.len() as i64];
        let mut place = |is_leaf: bool| {
            next[usize::from(is_leaf)] += 1;
            (next[usize::from(is_leaf)] - 1, is_leaf)
        };
        let mut leaves: Vec<_> = tree.leaves().collect();
        if let [only] = leaves[..] {
            // onnxruntime misreads the standard's form of a lone leaf, so it becomes a stump.
            self.add_split(0, 0.0, false, [place(true), place(true)]);
            leaves.push(only);
        }
        let places: Vec<_> =
            tree.nodes.iter().map(|node| place(matches!(node, Node::Leaf(_)))).collect();
        for (at, node) in tree.nodes.iter().enumerate() {
            if let Node::Split(split) = node {
                let SplitRule::AtMost(threshold) = split.condition.rule else {
                    unreachable!("models with categories are refused")
                };
                let children = [places[at + 1], places[split.right as usize]];
                self.add_split(
                    split.condition.feature,
                    threshold,
                    split.condition.missing_left,
                    children,
                );
            }
        }
        for (target, weight) in leaves.into_iter().map(vote) {
            self.targets.push(target as i64);
            self.weights.push(weight);
        }
    }

    /// onnxruntime 1.22 and 1.23 take a root for a lone leaf if its children have equal positions,
    /// even if one is among the leaves and the other among the splits. A leaf that no split refers
    /// to moves the tree's leaves along by one.
    fn keep_root_children_apart(&mut self, tree: &Tree) {
        let Some(Node::Split(root)) = tree.nodes.first() else { return };
        let position = |child: usize| {
            let is_leaf = |node: &Node| matches!(node, Node::Leaf(_));
            let leaves_before = tree.nodes[..child].iter().filter(|node| is_leaf(node)).count();
            match is_leaf(&tree.nodes[child]) {
                true => self.targets.len() + leaves_before,
                false => self.features.len() + child - leaves_before,
            }
        };
        if position(1) == position(root.right as usize) {
            self.targets.push(0);
            self.weights.push(0.0);
        }
    }

    fn add_split(&mut self, feature: u32, at_most: f64, missing_left: bool, to: [(i64, bool); 2]) {
        self.features.push(feature.into());
        self.thresholds.push(at_most);
        self.missing_left.push(missing_left.into());
        for ((positions, are_leaves), (position, is_leaf)) in self.children.iter_mut().zip(to) {
            positions.push(position);
            are_leaves.push(is_leaf.into());
        }
    }

    /// The operator that sums the trees into `targets` columns.
    pub fn into_node(self, input: &str, output: &str, targets: usize) -> proto::Node {
        const AT_MOST: i32 = 0;
        let splits = self.features.len();
        let modes = Tensor {
            int32_data: vec![AT_MOST; splits],
            ..Tensor::vector(data_type::UINT8, splits)
        };
        let [left, right] = self.children;
        let attribute = vec![
            Attribute::int("n_targets", targets as i64),
            Attribute::ints("tree_roots", self.roots),
            Attribute::tensor("nodes_modes", modes),
            Attribute::ints("nodes_featureids", self.features),
            Attribute::tensor("nodes_splits", Tensor::doubles(self.thresholds)),
            Attribute::ints("nodes_missing_value_tracks_true", self.missing_left),
            Attribute::ints("nodes_truenodeids", left.0),
            Attribute::ints("nodes_trueleafs", left.1),
            Attribute::ints("nodes_falsenodeids", right.0),
            Attribute::ints("nodes_falseleafs", right.1),
            Attribute::ints("leaf_targetids", self.targets),
            Attribute::tensor("leaf_weights", Tensor::doubles(self.weights)),
        ];
        let (input, output) = (vec![input.into()], vec![output.into()]);
        proto::Node {
            input,
            output,
            op_type: "TreeEnsemble".into(),
            attribute,
            domain: DOMAIN.into(),
        }
    }
}
