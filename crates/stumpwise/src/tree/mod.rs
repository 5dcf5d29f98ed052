//! Grows one decision tree from the histograms that a back end builds.
//!
//! As in LightGBM, splits are looked for in histograms, and the larger child's histogram comes from
//! subtraction. Unlike there, a numeric feature's split is exact: it is the one that sorting the
//! node's rows by every feature would find. [`search`] explains how.
//!
//! # Terms
//!
//! Bins, cells, channels and contributions are as in [`backend`](crate::backend).
//!
//! - A split's *left sums* are the channels, summed over the sampled rows that go left.
//! - Its *cost* is the weighted impurity of its two sides, as if the node weighed 1. The best split
//!   has the lowest cost, and so the highest gain.
//! - A split is *valid* if both sides are large enough to be leaves.
//! - A *candidate* is a split whose left sums are known, and an *interval* is the rows between two
//!   neighbouring candidates of a feature.
//! - A *column* of the candidates is a channel that matters in a node, and not a column of the
//!   table. A class that the node lacks has none.
//!
//! # Modules, from the top down
//!
//! | Module | Its job |
//! |---|---|
//! | [`grower`] | Decides which histograms are built, and which nodes are left for subtrees |
//! | [`rounded`] | Grows all that lies below a node whose rows are at hand, from histograms of rounded sums |
//! | [`scan`] | Grows all that lies below a small node, by scanning its sorted rows |
//! | [`growing_tree`] | Decides which nodes are split, and in what order |
//! | [`splitter`] | Draws the features, and runs the searches of a batch of nodes |
//! | [`search`] | Finds one node's best split among some features, by branch and bound |
//! | [`categorical`] | Finds the best subset of a categorical feature |
//! | [`many_categories`] | Smooths that choice where the categories are so many that it would fit noise |
//! | [`candidates`] | Holds the candidates that are being scored |
//! | [`evaluator`], [`cost`], [`impurity`] | Give a candidate's validity and cost, and an interval's lower bound |
//! | [`constraints`], [`ordered`], [`leaf_order`] | Keep a tree within its monotonic and interaction constraints |
//! | [`unseen`] | Chooses the side of the values that a node never saw |
//! | [`uncounted`] | Completes a tree whose last partition was postponed |
//! | [`objective`] | Says what the channels of a round weigh, and names the criterion |
//! | [`node_stats`] | Keeps what is known of a node's rows |
//!
//! # Invariants
//!
//! - A tree depends on the rows' integer contributions, the parameters and the random key alone.
//!   Bins, the [`Plan`](crate::plan::Plan), threads and the back end change only the time taken.
//! - All that is known here of rows comes in a back end's replies, or in its copy of some rows.

mod candidates;
mod categorical;
mod constraints;
mod cost;
mod evaluator;
mod grower;
mod growing_tree;
mod impurity;
mod leaf_order;
mod many_categories;
mod node_stats;
mod objective;
mod ordered;
mod rounded;
mod scan;
mod search;
mod splitter;
#[cfg(test)]
mod tests;
mod uncounted;
mod unseen;

pub use constraints::Constraints;
pub use grower::{SubtreeMemory, TreeGrower};
pub use growing_tree::TreeParams;
pub use leaf_order::LeafOrder;
pub use node_stats::{NodeStats, partition_by_tree};
pub use objective::{GradientNoise, Objective};
pub use uncounted::{UncountedSplit, count_leaves};
