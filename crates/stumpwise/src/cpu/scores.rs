//! Adds a tree's leaf values to the rows' scores.
//!
//! Maxima are taken over *keys*: integers that sort as the floats do, whose maximum becomes vector
//! code. The key 0 is below that of every number, and stands for no row.

use stumpwise_model::support::check_interrupt;
use stumpwise_model::support::math::{ordered, unordered};
use stumpwise_model::{Result, vectorized};

use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::{AddScores, Channels, INACTIVE, Maximum};

impl FitState {
    pub fn add_scores(&mut self, data: ShardData, step: &AddScores) -> Result<Maximum> {
        let outputs = self.scores_per_row;
        let is_one_vs_rest = matches!(self.channels, Channels::OneVsRest { .. });
        let scores = &mut *self.scores;
        let own_classes = is_one_vs_rest.then_some(&self.classes[..]);
        for (&leaf, values) in step.leaves.iter().zip(step.values.chunks_exact(outputs)) {
            rows_of(&self.nodes, leaf).try_for_each_chunk(|rows| -> Result<()> {
                if let &[value] = values {
                    rows.iter().for_each(|&row| scores[row as usize] += value);
                } else {
                    check_interrupt()?;
                    add_to_rows(scores, rows, values, own_classes);
                }
                Ok(())
            })?;
        }
        Ok(match data.targets() {
            _ if is_one_vs_rest => self.max_score(),
            [] => Maximum(None),
            targets => self.max_abs_residual(Some(targets)),
        })
    }

    /// The largest score of any active row.
    fn max_score(&self) -> Maximum {
        let outputs = self.scores_per_row;
        let (mut largest, mut rest) = (0, &self.scores[..]);
        for active_rows in self.classes.split(|&class| class == INACTIVE) {
            largest = largest.max(max_key(&rest[..active_rows.len() * outputs]));
            // The inactive row that ended this run is skipped too.
            rest = rest.get((active_rows.len() + 1) * outputs..).unwrap_or_default();
        }
        maximum_of_key(largest)
    }

    /// The largest distance from an active row's only score to its target, or else to 0.
    pub fn max_abs_residual(&self, targets: Option<&[f64]>) -> Maximum {
        maximum_of_key(max_distance_key(&self.scores, targets, &self.classes))
    }
}

fn maximum_of_key(key: u64) -> Maximum {
    Maximum((key > 0).then(|| unordered(key)))
}

vectorized! {
    /// Adds the values to these rows' scores. If classes are given, the value for a row's own class
    /// is subtracted instead.
    fn add_to_rows(scores: &mut [f64], rows: &[u32], values: &[f64], classes: Option<&[u16]>) {
        for &row in rows {
            let scores = &mut scores[row as usize * values.len()..][..values.len()];
            // All values are added in one vector loop, and the own class's score is put right after.
            let own_class = classes.map(|classes| usize::from(classes[row as usize]));
            let own_score = own_class.map_or(0.0, |class| scores[class] - values[class]);
            scores.iter_mut().zip(values).for_each(|(score, value)| *score += value);
            if let Some(class) = own_class {
                scores[class] = own_score;
            }
        }
    }
}

vectorized! {
    fn max_key(values: &[f64]) -> u64 {
        values.iter().fold(0, |largest, &value| largest.max(ordered(value)))
    }
}

vectorized! {
    fn max_distance_key(scores: &[f64], targets: Option<&[f64]>, classes: &[u16]) -> u64 {
        let (mut largest, classes) = (0, &classes[..scores.len()]);
        // A slice that can always be read keeps the loop free of branches.
        let has_targets = targets.is_some();
        let targets = &targets.unwrap_or(scores)[..scores.len()];
        for at in 0..scores.len() {
            let target = if has_targets { targets[at] } else { 0.0 };
            let key = if classes[at] == INACTIVE { 0 } else { ordered((target - scores[at]).abs()) };
            largest = largest.max(key);
        }
        largest
    }
}
