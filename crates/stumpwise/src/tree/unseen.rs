//! Where a split sends the values that its node never saw: missing values, and absent categories.
//!
//! They go to the child with more *cover*, which is the sum of its rows' sample weights. Without
//! sample weights that is the child with more rows, as in scikit-learn.
//!
//! Cover is known only after the rows are partitioned. That is too late if the tree is fitted to a
//! sample and a row outside it may hold such a value, since that row has to be sent somewhere. Only
//! then do the weights that the tree is fitted to decide, before partitioning.
//!
//! A split starts with its unseen values on the right, where a tie leaves them. A numeric split
//! moves them by its `missing_left`. A categorical split always sends them right, so it moves them
//! by swapping its two sides.

use stumpwise_model::{SplitCondition, SplitRule};

use crate::backend::FeatureBins;

/// Two weights are a tie if they differ by less than this share. Sums are rounded row by row, so a
/// row of weight 3 and three rows of weight 1 differ in their last digits.
const TIE_TOLERANCE: f64 = 1e-9;

/// The values on which no sampled row of a node had a say.
#[derive(Clone, Debug)]
pub enum UnseenValues {
    /// The missing values of a numeric feature.
    Missing,
    /// Missing values, and the categories that are neither in the rule nor among these on the right.
    Categories { right: Vec<u32> },
}

/// What moving the unseen values did to a split's children.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sides {
    Kept,
    Swapped,
}

impl UnseenValues {
    /// Whether any row of the table holds one.
    pub fn occur_in_table(&self, condition: &SplitCondition, bins: &FeatureBins) -> bool {
        let occupied = bins.occupied.map_or(0..0, |(first, last)| first..last + 1);
        match (self, &condition.rule) {
            (Self::Categories { right }, SplitRule::OneOf(left)) => {
                occupied.contains(&0) || left.len() + right.len() < occupied.len()
            }
            _ => occupied.contains(&0),
        }
    }

    /// Changes the condition so that they go to the heavier of its sides.
    pub fn send_to_heavier(self, condition: &mut SplitCondition, left: f64, right: f64) -> Sides {
        if left <= right * (1.0 + TIE_TOLERANCE) {
            return Sides::Kept;
        }
        match self {
            Self::Missing => {
                condition.missing_left = true;
                Sides::Kept
            }
            Self::Categories { right } => {
                condition.rule = SplitRule::OneOf(right);
                Sides::Swapped
            }
        }
    }
}
