//! Copies a node's rows for the host, and takes back the leaves that it has grown from them.

use stumpwise_model::{Result, Table};

use super::CpuBackend;
use super::feature_block::CpuFeatureBlock;
use super::row_set::RowSet;
use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::quantize_weight;
use crate::backend::{LeafRows, LocalRows, NodeCounts, NodeId, NodeRows};

impl LocalRows for CpuBackend<'_> {
    fn table(&self) -> &Table<'_> {
        self.store.data().table()
    }

    fn copy_node(&self, node: NodeId, out: &mut NodeRows) {
        out.numbers.clear();
        out.classes.clear();
        out.covers.clear();
        out.is_sampled.clear();
        out.contributions.clear();
        // Every block has the same rows, and the first never defers a step.
        for shard in self.blocks[0].shards.shards() {
            shard.append_node(node, out);
        }
    }

    fn set_leaves(&mut self, leaves: &[LeafRows], replaces_tree: bool) -> Result<()> {
        let set = |block: &mut CpuFeatureBlock| {
            block.catch_up()?;
            let shards = block.shards.shards_mut();
            self.threads.map(shards, |shard| shard.set_leaves(leaves, replaces_tree));
            Ok(())
        };
        self.threads.map(&mut self.blocks, set).into_iter().collect()
    }
}

impl FitState {
    pub fn append_node(&self, data: ShardData, node: NodeId, out: &mut NodeRows) {
        let first_row = data.first_row_number as u32;
        rows_of(&self.nodes, node).for_each_chunk(|rows| {
            let positions = || rows.iter().map(|&row| row as usize);
            out.numbers.extend(rows.iter().map(|row| first_row + row));
            out.classes.extend(positions().map(|row| self.classes[row]));
            if let Some(weights) = data.sample_weights() {
                let cover = |row: usize| quantize_weight(weights[row] * self.weight_unit);
                out.covers.extend(positions().map(cover));
            }
            if !self.sample_counts.is_empty() {
                out.is_sampled.extend(positions().map(|row| self.sample_counts[row] > 0));
            }
            let first = out.contributions.len();
            self.append_contributions(rows, &self.sample_counts, &mut out.contributions);
            if self.sums_weights() && !self.sample_counts.is_empty() {
                for (weight, row) in out.contributions[first..].iter_mut().zip(positions()) {
                    *weight *= u64::from(self.sample_counts[row]);
                }
            }
        });
    }

    pub fn set_leaves(&mut self, data: ShardData, leaves: &[LeafRows], replaces_tree: bool) {
        if replaces_tree {
            self.discard_tree(data);
        }
        let first = data.first_row_number as u32;
        for &LeafRows { node, rows } in leaves {
            let position_of = |bound: u32| rows.partition_point(|&row| row < bound);
            let own = &rows[position_of(first)..position_of(first + data.rows as u32)];
            let own = own.iter().map(|row| row - first).collect();
            // A leaf is never partitioned, so nothing reads its counts.
            self.set_node(node, RowSet::List(own), NodeCounts::default());
        }
    }
}
