//! By how much each row's true class leads the vote.

use super::labelled::Labelled;
use crate::{Dataset, Model, Output, Result, Task, Tree, Work};

impl Model {
    /// For each row, its class's score less the best other's, over the largest lead that the
    /// trees could give: y·H/Σα for SAMME. It is from -1 to 1, and positive if the row is right.
    pub fn margins<'w>(&self, data: &Dataset, work: impl Into<Work<'w>>) -> Result<Vec<f64>> {
        self.require(Task::Classification)?;
        let rows = Labelled::new(self, data)?;
        let scores = self.final_scores(&rows.encoded, work.into())?;
        let reach = self.reach(self.trees.len());
        let margin = |(scores, &class)| self.lead(scores, class) / reach;
        Ok(scores
            .flat()
            .chunks_exact(self.base_scores.len())
            .zip(rows.codes())
            .map(margin)
            .collect())
    }

    /// How far a class is ahead of the best other that can be predicted.
    pub(super) fn lead(&self, scores: &[f64], class: u32) -> f64 {
        if let [lead] = *scores {
            return if class == 1 { lead } else { -lead };
        }
        let rivals =
            self.class_scores(ndarray::aview1(scores)).filter(|rival| rival.0 != class as usize);
        scores[class as usize] - rivals.map(|rival| rival.1).reduce(f64::max).unwrap_or(0.0)
    }

    /// The largest lead that the first `rounds` rounds could give.
    pub(super) fn reach(&self, rounds: usize) -> f64 {
        let spread = |scores: &[f64]| match *scores {
            [lead] => lead.abs(),
            _ => {
                let ends = |pick: fn(f64, f64) -> f64| scores.iter().copied().fold(0.0, pick);
                ends(f64::max) - ends(f64::min)
            }
        };
        let of_tree = |tree: &Tree| {
            let of_leaf = |output: &Output| match output {
                Output::Class(_) => tree.vote,
                Output::Values(values) => spread(values),
            };
            tree.leaves().map(|leaf| of_leaf(&leaf.output)).fold(0.0, f64::max)
        };
        let trees = self.trees[..rounds].iter().map(of_tree);
        trees.fold(spread(&self.base_scores), |sum, reach| sum + reach).max(f64::MIN_POSITIVE)
    }
}
