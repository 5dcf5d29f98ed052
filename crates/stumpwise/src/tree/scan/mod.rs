//! Finds the splits of small nodes by scanning their rows in the order of each feature.
//!
//! A histogram costs the same however few rows a node has, and a scan costs in proportion to them.
//! So below some size a node becomes the root of a *subtree*: its rows are copied from the back
//! end, listed in the order of every feature, and partitioned together with those lists. Subtrees
//! share nothing, so each is a task for a thread.
//!
//! A scan only supplies sums. Costs, validity and the rule for ties are those of the search over
//! histograms, so a node gets the same split either way.
//!
//! | Module | Its job |
//! |---|---|
//! | [`subtrees`] | Splits a subtree's nodes in turn, and divides the subtrees among the threads |
//! | [`lists`] | A node's rows in the order of every feature |
//! | [`roots`], [`partition`] | Make those lists for a subtree's root, and for a node's children |
//! | [`screen`] | Bounds the gain of every candidate from above, in quick, rounded arithmetic |
//! | [`exact`] | Sums and scores exactly the few candidates whose bound is high enough |
//!
//! # Terms
//!
//! - A *run* is some rows in the order of one feature, as in [`presort`](crate::prepare::presort).
//! - Within a subtree, a *row* is a position in its [`NodeRows`](crate::backend::NodeRows).
//! - An *entry* of a run is a row, together with the *rank* of its value in the whole table's run.

mod exact;
mod lists;
mod partition;
mod roots;
mod screen;
mod subtrees;

pub use subtrees::{ScanMemory, grow_subtrees};
