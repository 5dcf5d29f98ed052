//! Margins: by how much each row's true class leads the vote.
//!
//! A row's *lead* is the score of its class less the best score of any other. Its *margin* is that
//! lead over the largest that the trees could give, so it lies between -1 and 1.

use ndarray::aview1;
use stumpwise_model::{Dataset, LeafValue, Model, Result, Task, Tree, Work};

use super::rows::EncodedRows;

pub(super) fn of_rows(model: &Model, data: &Dataset, work: Work) -> Result<Vec<f64>> {
    model.require(Task::Classification)?;
    let rows = EncodedRows::new(model, data)?;
    let scores = model.final_scores(&rows.table, work)?.values.into_raw_vec_and_offset().0;
    let largest = largest_lead(model, model.round_count());
    let by_row = scores.chunks_exact(model.base_scores().len()).zip(rows.target.codes());
    Ok(by_row.map(|(scores, &class)| lead(model, scores, class) / largest).collect())
}

/// How far a class is ahead of the best other that can be predicted.
pub(super) fn lead(model: &Model, scores: &[f64], class: u32) -> f64 {
    // With two classes there is one score, which is the lead of the second.
    if let [score] = *scores {
        return if class == 1 { score } else { -score };
    }
    let others = model.class_scores(aview1(scores)).filter(|&(other, _)| other != class as usize);
    let best_other = others.map(|(_, score)| score).reduce(f64::max).unwrap_or(0.0);
    scores[class as usize] - best_other
}

/// The largest lead that the first `rounds` rounds could give. It is never 0.
pub(super) fn largest_lead(model: &Model, rounds: usize) -> f64 {
    let of_tree = |tree: &Tree| {
        let of_leaf = |value: &LeafValue| match value {
            LeafValue::Class(_) => tree.vote,
            LeafValue::Values(values) => spread(values),
            LeafValue::ClassScore { score, .. } => score.abs(),
        };
        tree.leaves().map(|leaf| of_leaf(&leaf.value)).fold(0.0, f64::max)
    };
    let by_tree = model.rounds().take(rounds).flatten().map(of_tree);
    by_tree.fold(spread(model.base_scores()), |sum, lead| sum + lead).max(f64::MIN_POSITIVE)
}

/// The most by which adding these to a row's scores can move one class ahead of another.
fn spread(scores: &[f64]) -> f64 {
    if let [score] = *scores {
        return score.abs();
    }
    let highest = scores.iter().copied().fold(0.0, f64::max);
    let lowest = scores.iter().copied().fold(0.0, f64::min);
    highest - lowest
}
