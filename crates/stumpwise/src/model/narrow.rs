//! A model without the features that it never looks at.

use super::{Model, Node};

impl Model {
    /// The positions of the features that its trees test, ascending, and a model that predicts
    /// the same from a table of just those columns. That is quicker if they are few of many.
    pub fn narrowed(&self) -> (Vec<u32>, Model) {
        let splits = self.trees.iter().flat_map(|tree| tree.splits());
        let mut used: Vec<u32> = splits.map(|split| split.test.feature).collect();
        used.sort_unstable();
        used.dedup();

        let mut narrow = self.clone();
        for node in narrow.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            if let Node::Split(split) = node {
                split.test.feature = used.partition_point(|&at| at < split.test.feature) as u32;
            }
        }
        let kept = || used.iter().map(|&at| at as usize);
        narrow.schema.kinds = kept().map(|at| self.schema.kinds[at].clone()).collect();
        narrow.schema.names =
            self.schema.names.as_ref().map(|names| kept().map(|at| names[at].clone()).collect());
        (used, narrow)
    }
}
