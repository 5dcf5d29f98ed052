//! Grows a tree or its subtrees from rows that are in this process's memory, by histograms of rounded sums.
//!
//! The [search](super::search) over a back end's histograms works in exact sums throughout, since
//! it cannot look at a row without a step. Here rows are at hand, so nearly all the work is done on
//! *rounded* sums of 32 bits, and only bounds the gains from above. The one or two candidates of a
//! node that those bounds cannot rule out are then summed exactly. Their cost, their validity and
//! the rule for ties are those of the other search, so a node gets the same split either way.
//!
//! | Module | Its job |
//! |---|---|
//! | [`subtrees`] | Splits nodes in turn, and hands large children to other threads |
//! | [`search`], [`categories`] | Find a node's best split, among those that the bounds leave |
//! | [`cells`], [`listing`] | Bound the gains within each cell, and then after each row of the cells that are left |
//! | [`pairwise`] | Bounds the gain after each row of a tiny node |
//! | [`bounds`] | Gives those bounds from rounded sums |
//! | [`histogram`] | Builds a node's histogram of rounded sums, from its rows or by subtraction |
//! | [`rounding`] | Rounds what a row contributes |
//! | [`finder`], [`partition`] | Find a node's rows between two cuts, and divide them between its children |
//! | [`prefix`], [`rows`] | Sum rows exactly, and count them |
//!
//! # Terms
//!
//! Ranks and cuts are as in [`ranks`](crate::prepare::ranks), and groups, lanes and shifts as in
//! [`byte_bins`](crate::prepare::byte_bins).

mod bounds;
mod categories;
mod cells;
mod finder;
mod histogram;
mod listing;
mod pairwise;
mod partition;
mod prefix;
mod rounding;
mod rows;
mod search;
mod subtrees;

pub use subtrees::{RoundedMemory, grow_subtrees};
