//! Sends the rows of nodes to their children, and counts them.

use super::row_set::RowSet;
use super::shard::ShardData;
use super::split_rows::{ChildRows, split_rows};
use super::state::{FitState, ShardNode};
use crate::backend::quantize::quantize_weight;
use crate::backend::{
    Done, INACTIVE, LeftChildCounts, NodeCounts, NodeId, NodePartition, PartitionNodes, ROOT,
};
use crate::bitmask::{count_common_bits, has_bit};

/// With up to this many classes, a pass over a node's mask for each class is quicker than looking
/// up the class of each row. `benchmarks.grid --groups Classes` measures it.
const MAX_CLASSES_COUNTED_BY_MASK: usize = 8;

impl FitState {
    pub fn partition_nodes(&mut self, data: ShardData, step: &PartitionNodes) -> LeftChildCounts {
        let partitions = step.partitions.iter();
        LeftChildCounts(partitions.map(|partition| self.partition_node(data, partition)).collect())
    }

    /// Returns the left child's counts.
    fn partition_node(&mut self, data: ShardData, partition: &NodePartition) -> NodeCounts {
        if partition.node == ROOT {
            self.discard_tree(data);
        }
        let parent = &self.nodes[partition.node as usize];
        let ChildRows { left, right } = split_rows(data, &parent.rows, &partition.condition);
        // Only the smaller child is counted.
        let (left_counts, right_counts);
        if left.len() <= right.len() {
            left_counts = self.count(data, &left);
            right_counts = parent.counts.without(&left_counts);
        } else {
            right_counts = self.count(data, &right);
            left_counts = parent.counts.without(&right_counts);
        }
        if partition.node != ROOT {
            let parent = &mut self.nodes[partition.node as usize];
            parent.rows = RowSet::default();
            parent.sampled_rows.take();
        }
        self.set_node(partition.left, left, left_counts.clone());
        self.set_node(partition.left + 1, right, right_counts);
        left_counts
    }

    pub fn isolate_rows(&mut self, data: ShardData) -> Done {
        self.discard_tree(data);
        for row in 0..data.rows {
            if self.classes[row] != INACTIVE {
                let node = (data.first_row_number + row as u64 + 1) as NodeId;
                self.set_node(node, RowSet::List(vec![row as u32]), NodeCounts::default());
            }
        }
        Done
    }

    /// Drops all nodes but the root.
    pub fn discard_tree(&mut self, data: ShardData) {
        self.nodes.drain(1..).for_each(|mut node| node.histogram.release(data.pool));
    }

    pub fn set_node(&mut self, node: NodeId, rows: RowSet, counts: NodeCounts) {
        *self.node_mut(node) = ShardNode { rows, counts, ..ShardNode::default() };
    }

    fn count(&self, data: ShardData, rows: &RowSet) -> NodeCounts {
        let mut cover = 0;
        if let Some(sample_weights) = data.sample_weights() {
            let cover_of =
                |&row: &u32| quantize_weight(sample_weights[row as usize] * self.weight_unit);
            rows.for_each_chunk(|chunk| cover += chunk.iter().map(cover_of).sum::<u64>());
        } else {
            cover = rows.len() as u64 * quantize_weight(self.weight_unit);
        }
        NodeCounts { rows_by_class: self.count_by_class(rows), cover }
    }

    fn count_by_class(&self, rows: &RowSet) -> Vec<u64> {
        let masks = &self.class_masks;
        match rows {
            _ if self.active_classes == 1 => vec![rows.len() as u64],
            RowSet::Mask { words, .. }
                if (1..=MAX_CLASSES_COUNTED_BY_MASK).contains(&masks.len()) =>
            {
                masks.iter().map(|mask| count_common_bits(words, mask)).collect()
            }
            // In a register, since each addition to the same memory waits for the last.
            RowSet::List(rows) if masks.len() == 2 => {
                let second: u64 = rows.iter().map(|&row| u64::from(has_bit(&masks[1], row))).sum();
                vec![rows.len() as u64 - second, second]
            }
            _ => {
                let mut counts = vec![0; self.active_classes];
                rows.for_each_chunk(|chunk| {
                    chunk
                        .iter()
                        .for_each(|&row| counts[usize::from(self.classes[row as usize])] += 1);
                });
                counts
            }
        }
    }
}
