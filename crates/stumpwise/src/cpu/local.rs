//! Copies rows for the host, and takes back the leaves that it has grown from them.

use stumpwise_model::support::try_zeroed_vec;
use stumpwise_model::{Result, Table, vectorized};

use super::CpuBackend;
use super::feature_block::CpuFeatureBlock;
use super::row_set::RowSet;
use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::{quantize_weight, whole_weight};
use crate::backend::{
    ContributionPair, LeafRows, LocalRows, NodeCounts, NodeId, NodeRows, RowCopy, out_of_order,
};

impl CpuBackend<'_> {
    /// Each shard's halves. Every block has the same rows, and the first never defers a step.
    fn started_shards(&self) -> impl Iterator<Item = (&FitState, ShardData<'_>)> {
        self.blocks[0].shards.shards().iter().filter_map(|shard| shard.halves())
    }
}

impl LocalRows for CpuBackend<'_> {
    fn table(&self) -> &Table<'_> {
        self.store.data().table()
    }

    fn append_rows(&self, node: NodeId, out: &mut Vec<u32>) {
        for (state, data) in self.started_shards() {
            let first = data.first_row_number as u32;
            rows_of(&state.nodes, node)
                .for_each_chunk(|rows| out.extend(rows.iter().map(|row| first + row)));
        }
    }

    fn copy_node(&self, node: NodeId, out: &mut NodeRows) {
        out.numbers.clear();
        out.classes.clear();
        out.covers.clear();
        out.is_sampled.clear();
        out.contributions.clear();
        self.started_shards().for_each(|(state, data)| state.append_node(data, node, out));
    }

    fn copy_rows(&self, out: &mut RowCopy) -> Result<()> {
        let (first, _) = self.started_shards().next().ok_or_else(out_of_order)?;
        let (rows, per_row) = (self.table().rows(), first.channels.scores_per_row().max(1));
        // Classes and covers stay the same throughout a fit.
        if out.pairs.is_empty() {
            out.pairs = try_zeroed_vec("the gradients of all rows and classes", &[rows, per_row])?;
            for (state, data) in self.started_shards() {
                out.classes.extend(&state.classes);
                let cover = |weight: &f64| quantize_weight(weight * state.weight_unit);
                out.covers.extend(data.sample_weights().unwrap_or_default().iter().map(cover));
            }
        }
        out.sample_counts.clear();
        let (mut rest, mut parts) = (&mut out.pairs[..], Vec::new());
        for (state, data) in self.started_shards() {
            out.sample_counts.extend(&state.sample_counts);
            parts.extend(rest.split_off_mut(..data.rows * per_row).map(|pairs| (state, pairs)));
        }
        self.threads.map(parts, |(state, pairs)| write_pairs(state, pairs));
        Ok(())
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

vectorized! {
    fn write_pairs(state: &FitState, pairs: &mut [ContributionPair]) {
        if !state.sums_weights() {
            return pairs.copy_from_slice(&state.contributions);
        }
        for ((own, &weight), &class) in pairs.iter_mut().zip(&*state.weights).zip(&state.classes) {
            *own = ContributionPair { weight: whole_weight(weight), numerator: f64::from_bits(class.into()) };
        }
    }
}

impl FitState {
    fn append_node(&self, data: ShardData, node: NodeId, out: &mut NodeRows) {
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
        for LeafRows { node, rows } in leaves {
            let position_of = |bound: u32| rows.partition_point(|&row| row < bound);
            let own = &rows[position_of(first)..position_of(first + data.rows as u32)];
            let own = own.iter().map(|row| row - first).collect();
            // A leaf is never partitioned, so nothing reads its counts.
            self.set_node(*node, RowSet::List(own), NodeCounts::default());
        }
    }
}
