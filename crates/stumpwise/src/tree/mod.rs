//! Grows one tree from the sums that a back end gives.

mod categories;
mod cost;
mod cuts;
mod grow;
mod impurity;
mod objective;
#[cfg(test)]
mod plain_scan;
mod plan;
mod search;
mod split;

pub use grow::{Grower, Twig, replay};
pub use objective::Objective;
pub use plan::Plan;
