//! The sums from which gbm finds the values of its leaves, and the steps that add to its scores.

use stumpwise_model::{Result, vectorized};

use super::row_set::CHUNK_ROWS;
use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::round_signed;
use crate::backend::{
    AddRowScores, AddToOneScore, Done, LeafSums, LeafTerm, SumLeafTerms, out_of_order,
};

impl FitState {
    pub fn sum_leaf_terms(&self, data: ShardData, step: &SumLeafTerms) -> Result<LeafSums> {
        let (targets, scores) = (data.targets(), &*self.scores);
        let sums = step.leaves.iter().enumerate().map(|(at, &leaf)| match &step.term {
            &LeafTerm::Hessian { output } => {
                let hessians = self.derivatives.as_ref().ok_or_else(out_of_order)?.hessians(output);
                Ok(self.sum_terms(data, step, leaf, |row| hessians[row]))
            }
            LeafTerm::ClippedResidual { centres, limit } => {
                let term =
                    |row: usize| (targets[row] - scores[row] - centres[at]).max(-limit).min(*limit);
                Ok(self.sum_terms(data, step, leaf, term))
            }
        });
        sums.collect::<Result<_>>().map(LeafSums)
    }

    /// The terms are gathered first, so that the arithmetic becomes vector code.
    fn sum_terms(
        &self,
        data: ShardData,
        step: &SumLeafTerms,
        leaf: u32,
        term_of: impl Fn(usize) -> f64,
    ) -> u64 {
        let (by_class, sample_weights) = (&step.class_factors, data.sample_weights());
        let are_equal = sample_weights.is_none() && by_class.iter().all(|&own| own == by_class[0]);
        let factor_of = |row: usize| {
            let factor = by_class[usize::from(self.classes[row])];
            sample_weights.map_or(factor, |weights| factor * weights[row])
        };
        let (mut terms, mut factors, mut sum) =
            ([0.0; CHUNK_ROWS], [by_class[0]; CHUNK_ROWS], 0u64);
        self.sampled_rows(leaf).for_each_chunk(|rows| {
            terms.iter_mut().zip(rows).for_each(|(term, &row)| *term = term_of(row as usize));
            if !are_equal {
                factors.iter_mut().zip(rows).for_each(|(own, &row)| *own = factor_of(row as usize));
            }
            sum = sum.wrapping_add(rounded_sum(&terms[..rows.len()], step.factor, &factors));
        });
        sum
    }

    pub fn add_to_one_score(&mut self, step: &AddToOneScore) -> Done {
        let (outputs, scores) = (self.scores_per_row, &mut *self.scores);
        for (&leaf, value) in step.leaves.iter().zip(&step.values) {
            rows_of(&self.nodes, leaf).for_each_chunk(|rows| {
                rows.iter().for_each(|&row| scores[row as usize * outputs + step.output] += value);
            });
        }
        Done
    }

    pub fn add_row_scores(&mut self, data: ShardData, step: &AddRowScores) -> Done {
        let own = &step.values[data.first_row_number as usize * self.scores_per_row..];
        self.scores.iter_mut().zip(own).for_each(|(score, value)| *score += value);
        Done
    }
}

vectorized! {
    fn rounded_sum(terms: &[f64], factor: f64, row_factors: &[f64]) -> u64 {
        let weighted = terms.iter().zip(row_factors).map(|(term, own)| own * (term * factor));
        weighted.map(round_signed).fold(0, u64::wrapping_add)
    }
}
