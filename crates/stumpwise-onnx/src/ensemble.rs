//! Trees, as the attributes of an operator that sums them.
//!
//! Every split compares one column of a matrix with a threshold, and every leaf adds to one target.

use stumpwise_export::lowering::{Child, FlatTree, Leaf, Split};

use crate::proto::{Attribute, Graph, Tensor, data_type};

/// A split as the operators have it.
#[derive(Clone, Copy, Default)]
pub struct Comparison {
    pub column: usize,
    pub at_most: f64,
    pub missing_left: bool,
}

/// What a leaf adds, and to which target.
#[derive(Clone, Copy, Default)]
pub struct Vote {
    pub target: usize,
    pub weight: f64,
}

struct Tree {
    /// The root comes first.
    splits: Vec<(Comparison, [Child; 2])>,
    leaves: Vec<Vote>,
}

#[derive(Default)]
pub struct Ensemble(Vec<Tree>);

impl Ensemble {
    pub fn add(
        &mut self,
        tree: &FlatTree,
        compare: impl Fn(&Split) -> Comparison,
        vote: impl Fn(&Leaf) -> Vote,
    ) {
        let mut leaves: Vec<_> = tree.leaves.iter().map(|leaf| vote(leaf)).collect();
        let mut splits: Vec<_> =
            tree.splits.iter().map(|flat| (compare(flat.split), flat.children)).collect();
        if splits.is_empty() {
            // onnxruntime misreads the standard's form of a lone leaf, so it becomes a stump.
            splits.push((Comparison::default(), [Child::Leaf(0), Child::Leaf(1)]));
            leaves.push(leaves[0]);
        }
        self.0.push(Tree { splits, leaves });
    }

    fn comparisons(&self) -> impl Iterator<Item = Comparison> {
        self.0.iter().flat_map(|tree| tree.splits.iter().map(|(comparison, _)| *comparison))
    }

    /// Adds a `TreeEnsemble`, which sums the trees of `features` into `targets` columns of doubles.
    pub fn write(&self, graph: &mut Graph, output: &str, targets: usize) {
        const AT_MOST: i32 = 0;
        let (mut roots, mut votes) = (Vec::new(), Vec::new());
        // For the left children and then the right: each one's position, and whether among leaves.
        let mut children: [(Vec<i64>, Vec<i64>); 2] = Default::default();
        for tree in &self.0 {
            let first_split = children[0].0.len();
            let place = |child, first_leaf: usize| match child {
                Child::Split(at) => ((first_split + at) as i64, 0),
                Child::Leaf(at) => ((first_leaf + at) as i64, 1),
            };
            // onnxruntime 1.22 and 1.23 take a root for a lone leaf if its children have equal
            // positions, even if one is among the leaves and the other among the splits. A leaf
            // that no split refers to moves the tree's leaves along by one.
            let [left, right] = tree.splits[0].1.map(|child| place(child, votes.len()).0);
            if left == right {
                votes.push(Vote::default());
            }
            roots.push(first_split as i64);
            for (_, pair) in &tree.splits {
                children
                    .iter_mut()
                    .zip(pair)
                    .for_each(|(side, &child)| side.extend([place(child, votes.len())]));
            }
            votes.extend(&tree.leaves);
        }
        let [left, right] = children;
        let splits = left.0.len();
        let modes = Tensor {
            int32_data: vec![AT_MOST; splits],
            ..Tensor::vector(data_type::UINT8, splits)
        };
        let mut attributes = vec![
            Attribute::int("n_targets", targets as i64),
            Attribute::ints("tree_roots", roots),
            Attribute::tensor("nodes_modes", modes),
            Attribute::ints("nodes_truenodeids", left.0),
            Attribute::ints("nodes_trueleafs", left.1),
            Attribute::ints("nodes_falsenodeids", right.0),
            Attribute::ints("nodes_falseleafs", right.1),
        ];
        attributes.extend(comparison_attributes(self.comparisons().collect(), "nodes_splits"));
        attributes.extend(vote_attributes(votes, "leaf_targetids", "leaf_weights"));
        graph.add_ml("TreeEnsemble", "features", output, attributes);
    }

    /// The same with `TreeEnsembleRegressor`, of the older operator set 3. It rounds its sums to
    /// float32, and has one list of nodes, in which a tree's leaves here follow its splits.
    pub fn write_for_set_3(&self, graph: &mut Graph, output: &str, targets: usize) {
        let (mut comparisons, mut modes, mut votes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut node_ids, mut leaf_ids, mut children): (IdPairs, IdPairs, IdPairs) =
            Default::default();
        for (Tree { splits, leaves }, tree) in self.0.iter().zip(0..) {
            let id = |child| match child {
                Child::Split(at) => at as i64,
                Child::Leaf(at) => (splits.len() + at) as i64,
            };
            node_ids.extend((0..splits.len() + leaves.len()).map(|node| (tree, node as i64)));
            for &(comparison, [left, right]) in splits {
                comparisons.push(comparison);
                modes.push("BRANCH_LEQ".into());
                children.extend([(id(left), id(right))]);
            }
            for (at, &vote) in leaves.iter().enumerate() {
                comparisons.push(Comparison::default());
                modes.push("LEAF".into());
                children.extend([(0, 0)]);
                leaf_ids.extend([(tree, id(Child::Leaf(at)))]);
                votes.push(vote);
            }
        }
        let mut attributes = vec![
            Attribute::int("n_targets", targets as i64),
            Attribute::strings("nodes_modes", modes),
            Attribute::ints("nodes_treeids", node_ids.0),
            Attribute::ints("nodes_nodeids", node_ids.1),
            Attribute::ints("nodes_truenodeids", children.0),
            Attribute::ints("nodes_falsenodeids", children.1),
            Attribute::ints("target_treeids", leaf_ids.0),
            Attribute::ints("target_nodeids", leaf_ids.1),
        ];
        attributes.extend(comparison_attributes(comparisons, "nodes_values_as_tensor"));
        attributes.extend(vote_attributes(votes, "target_ids", "target_weights_as_tensor"));
        graph.add_ml("TreeEnsembleRegressor", "features", "rounded", attributes);
        graph.cast("rounded", output, data_type::DOUBLE);
    }
}

type IdPairs = (Vec<i64>, Vec<i64>);

fn comparison_attributes(all: Vec<Comparison>, thresholds: &str) -> [Attribute; 3] {
    let missing_left = all.iter().map(|each| each.missing_left.into()).collect();
    [
        Attribute::ints("nodes_featureids", all.iter().map(|each| each.column as i64).collect()),
        Attribute::tensor(
            thresholds,
            Tensor::doubles(all.iter().map(|each| each.at_most).collect()),
        ),
        Attribute::ints("nodes_missing_value_tracks_true", missing_left),
    ]
}

fn vote_attributes(votes: Vec<Vote>, targets: &str, weights: &str) -> [Attribute; 2] {
    [
        Attribute::ints(targets, votes.iter().map(|vote| vote.target as i64).collect()),
        Attribute::tensor(weights, Tensor::doubles(votes.iter().map(|vote| vote.weight).collect())),
    ]
}
