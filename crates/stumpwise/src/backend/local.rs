//! Direct access to rows that are in this process, for growing [trees](crate::tree) without steps.
//!
//! The host takes a copy of what some rows contribute, grows all that lies below their node, and
//! hands back the leaves. Rows are given by their position in [`LocalRows::table`], which is also
//! their row number.

use stumpwise_model::{Result, Table};

use super::{NodeCounts, NodeId};

/// The rows of a back end that shares the host's memory.
pub trait LocalRows: Sync {
    /// The encoded table.
    fn table(&self) -> &Table<'_>;

    /// Appends all rows of a node, sampled or not, ascending.
    fn append_rows(&self, node: NodeId, out: &mut Vec<u32>);

    /// Overwrites `out` with what is known of those rows.
    fn copy_node(&self, node: NodeId, out: &mut NodeRows);

    /// Overwrites `out` with what is known of every row.
    fn copy_rows(&self, out: &mut RowCopy) -> Result<()>;

    /// Makes these the leaves below the nodes that were grown, as partitioning would have. With
    /// `replaces_tree`, that node was the root, and the tree before is discarded.
    fn set_leaves(&mut self, leaves: &[LeafRows], replaces_tree: bool) -> Result<()>;
}

/// A copy of what a back end knows of a node's rows.
#[derive(Default)]
pub struct NodeRows {
    /// Ascending.
    pub numbers: Vec<u32>,
    /// Each row's active class.
    pub classes: Vec<u16>,
    /// Each row's cover, or nothing if all have the same.
    pub covers: Vec<u64>,
    /// Whether each row is in the sample, or nothing if all are.
    pub is_sampled: Vec<bool>,
    /// Each row's [contributions](super::Channels::contributions_per_row), multiplied by the
    /// number of times that it counts in the sample, which may be 0.
    pub contributions: Vec<u64>,
}

/// A copy of what a back end knows of each row.
#[derive(Default)]
pub struct RowCopy {
    /// Each row's active class.
    pub classes: Vec<u16>,
    /// Each row's cover, or nothing if all have the same.
    pub covers: Vec<u64>,
    /// How many times each row counts in the sample, or nothing if all count once.
    pub sample_counts: Vec<u32>,
    /// For each row in turn, one pair if the channels are class weights and otherwise one for each
    /// output.
    pub pairs: Vec<ContributionPair>,
}

/// What a row adds to the channels of one output, each time that it counts. Both are whole numbers,
/// which were rounded from floats and so fit floats exactly.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct ContributionPair {
    /// Its weight or Hessian.
    pub(crate) weight: f64,
    /// Its negative gradient, or its weight if it is in the class that is set against the rest. For
    /// [class weights](super::Channels::ClassWeights), the bits of this are its class.
    pub(crate) numerator: f64,
}

impl ContributionPair {
    /// Its weight, as the integer that it is.
    #[inline(always)]
    pub(crate) fn whole_weight(self) -> u64 {
        integer(self.weight) as u64
    }

    /// What it adds to an output's [gradient channels](super::Channels::Gradients).
    #[inline(always)]
    pub(crate) fn gradient_channels(self) -> [u64; 3] {
        let gradient = integer(self.numerator);
        [self.whole_weight(), gradient.max(0) as u64, (gradient.max(0) - gradient) as u64]
    }

    /// What it adds to the [channels of a class and the rest](super::Channels::OneVsRest).
    #[inline(always)]
    pub(crate) fn one_vs_rest_channels(self) -> [u64; 2] {
        let inside = integer(self.numerator) as u64;
        [self.whole_weight() - inside, inside]
    }
}

#[inline(always)]
fn integer(whole: f64) -> i64 {
    // SAFETY: only this crate makes pairs, of numbers that it has rounded to at most 9e18 in size.
    unsafe { whole.to_int_unchecked() }
}

impl NodeCounts {
    /// The counts of some of its node's rows, which are positions in a copy's classes and covers.
    pub(crate) fn of_some_rows(&self, rows: &[u32], classes: &[u16], covers: &[u64]) -> Self {
        let class_of = |&row: &u32| classes[row as usize];
        let rows_by_class = match self.rows_by_class.len() {
            1 => vec![rows.len() as u64],
            // In a register, since each addition to the same memory waits for the last.
            2 => {
                let second: u64 = rows.iter().map(|row| u64::from(class_of(row))).sum();
                vec![rows.len() as u64 - second, second]
            }
            active_classes => {
                let mut counts = vec![0; active_classes];
                rows.iter().for_each(|row| counts[usize::from(class_of(row))] += 1);
                counts
            }
        };
        let cover = match covers.is_empty() {
            true => self.cover / self.rows() * rows.len() as u64,
            false => rows.iter().map(|&row| covers[row as usize]).sum(),
        };
        Self { rows_by_class, cover }
    }
}

/// A leaf and its rows.
pub struct LeafRows<'a> {
    /// The leaf.
    pub node: NodeId,
    /// Ascending.
    pub rows: &'a [u32],
}
