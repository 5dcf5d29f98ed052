//! Sends rows to the children of their nodes, and sums the leaves.

use stumpwise::backend::quantize::quantize_weight;
use stumpwise::backend::{
    LeafSums, LeftChildCounts, NodeCounts, NodePartition, PartitionNodes, ROOT, SumLeaves,
};
use stumpwise::{Result, SplitRule};

use super::{DeviceFit, QueuedReply};
use crate::cuda::Stream;
use crate::kernels::{self, NONE, PartitionArgs, SplitTest, SumLeavesArgs};

impl DeviceFit {
    pub(super) fn partition(
        &mut self,
        stream: &mut Stream,
        step: &PartitionNodes,
    ) -> Result<QueuedReply> {
        if step.partitions.is_empty() {
            return Ok(QueuedReply::Ready(LeftChildCounts(Vec::new()).into()));
        }
        self.nodes.receive_sizes(stream)?;
        let parents: Vec<_> = step.partitions.iter().map(|partition| partition.node).collect();
        let nodes = self.nodes.index(stream, &parents)?;
        self.nodes.add_children(&step.partitions)?;
        if parents == [ROOT] {
            self.histograms.retain(|&node, _| node == ROOT);
        }
        let mut category_words = Vec::new();
        let tests: Vec<_> =
            step.partitions.iter().map(|own| self.split_test(own, &mut category_words)).collect();
        let classes = self.state.active_classes as usize;
        let args = PartitionArgs {
            table: self.table.view,
            state: self.state,
            nodes,
            tests: stream.stage(&tests)?,
            category_words: stream.stage(&category_words)?,
            left_counts: stream.zeros(tests.len() * (classes + 1))?,
        };
        // SAFETY: there is a test for each node and at least one, their features exist, and a set
        // of categories has a bit for every bin.
        unsafe { stream.launch(kernels::partition_rows, self.row_grid(stream), &args) }?;
        let left_counts = stream.download(args.left_counts)?;
        self.nodes.await_sizes(parents.len(), left_counts.clone());

        // Without sample weights every row has the same cover, and the kernel sums none.
        let is_unweighted = self.state.sample_weights.len() == 0;
        let row_cover = is_unweighted.then(|| quantize_weight(self.state.weight_unit));
        let child = move |counts: &[u64]| {
            let rows_by_class = counts[..classes].to_vec();
            let rows: u64 = rows_by_class.iter().sum();
            let cover = row_cover.map_or(counts[classes], |cover| cover.wrapping_mul(rows));
            NodeCounts { rows_by_class, cover }
        };
        let decode = move |counts: &[u64]| {
            LeftChildCounts(counts.chunks(classes + 1).map(child).collect()).into()
        };
        Ok(QueuedReply::Pending(left_counts, Box::new(decode)))
    }

    /// A set of categories is appended to `category_words`, as a bit for each.
    fn split_test(&self, partition: &NodePartition, category_words: &mut Vec<u32>) -> SplitTest {
        let condition = &partition.condition;
        let bins = &self.layouts.binning.features[condition.feature as usize];
        let mut test = SplitTest {
            threshold: 0.0,
            threshold_bin: 0,
            first_category_word: NONE,
            feature: condition.feature,
            missing_left: condition.missing_left.into(),
            left: partition.left,
            unused: 0,
        };
        match &condition.rule {
            &SplitRule::AtMost(threshold) => {
                (test.threshold, test.threshold_bin) = (threshold, bins.bin_of(threshold).into());
            }
            SplitRule::OneOf(categories) => {
                let mut words = vec![0; bins.bin_count().div_ceil(32)];
                for &category in categories {
                    if let Some(word) = words.get_mut(category as usize / 32) {
                        *word |= 1 << (category % 32);
                    }
                }
                test.first_category_word = category_words.len() as u32;
                category_words.extend(words);
            }
        }
        test
    }

    pub(super) fn sum_leaves(&self, stream: &mut Stream, step: &SumLeaves) -> Result<QueuedReply> {
        let channels = self.channels.width_without_count();
        let args = SumLeavesArgs {
            state: self.state,
            leaves: self.nodes.index(stream, &step.leaves)?,
            channels: channels as u64,
            sums: stream.zeros(step.leaves.len() * channels)?,
        };
        // SAFETY: there is a sum for each leaf and channel.
        unsafe { stream.launch(kernels::sum_leaves, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.sums, |sums| LeafSums(sums.to_vec()))
    }
}
