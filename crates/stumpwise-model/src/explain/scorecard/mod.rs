//! A model of two classes, whose trees each test one feature, as a table of whole points.
//!
//! # Terms
//!
//! - **Level**: one step of a feature's [step function](crate::StepFunction): an interval, a
//!   category, or last of all the missing values.
//! - **Bin**: some levels of one feature that get the same points. It is one *line* of the card.
//! - **Base points**: the score of the average training row, which the features share evenly.
//!
//! # Invariants
//!
//! - Without a [`ScorecardSize`], a row's points are within half a point, for each feature that the
//!   model tests, of its scaled log odds.
//! - If the model is monotonic in a feature, so is every card.

mod bins;
mod labels;
mod shrink;

use serde::{Deserialize, Serialize};

use crate::{Error, Kind, Model, Result, StepFunction, Table, Task, Work};
use bins::FeatureBins;
pub use shrink::ScorecardSize;

/// Floats hold whole numbers exactly up to a little beyond this.
const MAX_POINTS: f64 = 1e15;

/// How log odds become points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScorecardScale {
    /// The score of a row whose odds on the good class are `odds` to one.
    pub points: f64,
    /// See `points`.
    pub odds: f64,
    /// The points that double the odds.
    pub pdo: f64,
    /// The position of the class that high scores stand for.
    pub good: usize,
}

impl Default for ScorecardScale {
    fn default() -> Self {
        Self { points: 600.0, odds: 50.0, pdo: 20.0, good: 0 }
    }
}

impl ScorecardScale {
    fn check(&self) -> Result<()> {
        let refuse = |name, expected: &str, value: f64| {
            Err(Error::Parameter { name, expected: expected.into(), value: value.to_string() })
        };
        for (name, value) in [("odds", self.odds), ("pdo", self.pdo)] {
            if !(value > 0.0 && value.is_finite()) {
                return refuse(name, "finite and above 0", value);
            }
        }
        if self.points.is_finite() { Ok(()) } else { refuse("points", "finite", self.points) }
    }

    fn score_at_odds(&self, odds: f64) -> f64 {
        let ln = crate::support::math::ln;
        self.points + self.pdo * (ln(odds) - ln(self.odds)) / std::f64::consts::LN_2
    }

    /// The points that one unit of the model's log odds, which are on the second class, is worth.
    fn per_log_odds(&self) -> f64 {
        self.pdo / std::f64::consts::LN_2 * if self.good == 0 { -1.0 } else { 1.0 }
    }
}

/// A table of points. A row gets those of one line of each feature, and their sum is its score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scorecard {
    /// By feature. Intervals ascend, and sets of categories are listed by rising points.
    pub lines: Vec<ScorecardLine>,
    /// The score above which the model predicts the good class, under any
    /// [cost matrix](Model::cost_matrix). There is none unless both mistakes have a cost.
    pub cutoff: Option<f64>,
    /// The scale and the cutoff, in a sentence each.
    pub legend: String,
    features: Vec<FeaturePoints>,
}

/// One bin of a [`Scorecard`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScorecardLine {
    /// The feature's name.
    pub feature: String,
    /// Its values that get these points, such as `(12, 24]` or `rent, free`.
    pub bin: String,
    /// What they add to the score.
    pub points: i64,
}

/// One feature's part of a card, in the form that is quick to look up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FeaturePoints {
    feature: usize,
    thresholds: Vec<f64>,
    /// By level.
    points: Vec<i64>,
}

/// The level of an encoded value, of a feature with this many.
fn level_of(value: f64, kind: &Kind, thresholds: &[f64], levels: usize) -> usize {
    match kind {
        _ if value.is_nan() => levels.saturating_sub(1),
        Kind::Categories(_) => value as usize,
        _ => thresholds.partition_point(|&threshold| threshold < value),
    }
}

impl Scorecard {
    /// Each row's score. The card must be one of `model`, which says how to read the table.
    pub fn scores(&self, model: &Model, table: &Table) -> Result<Vec<i64>> {
        let encoded = model.encode(table.view())?;
        let mismatch = || Error::Data("the scorecard is not one of this model".into());
        let mut scores = vec![0_i64; encoded.rows];
        for FeaturePoints { feature, thresholds, points } in &self.features {
            let kind = model.schema.kinds.get(*feature).ok_or_else(mismatch)?;
            for (row, score) in scores.iter_mut().enumerate() {
                let value = encoded.columns[*feature].get(row);
                let level = level_of(value, kind, thresholds, points.len());
                *score = score.saturating_add(*points.get(level).ok_or_else(mismatch)?);
            }
        }
        Ok(scores)
    }
}

impl Model {
    /// The model as a scorecard, which differs from it only by rounding.
    pub fn scorecard(&self, scale: ScorecardScale) -> Result<Scorecard> {
        let (base, features) = self.exact_points(scale)?;
        Ok(self.rounded(base, features, scale))
    }

    /// A smaller scorecard, whose bins are merged where that changes the scores of these rows least.
    pub fn small_scorecard<'w>(
        &self,
        scale: ScorecardScale,
        size: ScorecardSize,
        table: &Table,
        weights: Option<&[f64]>,
        work: impl Into<Work<'w>>,
    ) -> Result<Scorecard> {
        let (base, mut features) = self.exact_points(scale)?;
        let encoded = self.encode(table.view())?;
        shrink::shrink(&mut features, size, &encoded, weights, work.into())?;
        Ok(self.rounded(base, features, scale))
    }

    /// The base points, and at least one feature with a bin for each level.
    fn exact_points(&self, scale: ScorecardScale) -> Result<(f64, Vec<FeatureBins<'_>>)> {
        scale.check()?;
        if self.task() == Task::Regression || self.class_shares.len() != 2 {
            return Err(Error::Unsupported("only a model of two classes has a scorecard".into()));
        } else if self.present_classes() < 2 {
            return Err(Error::Unsupported("a scorecard needs rows of both classes".into()));
        }
        self.check_class("good", scale.good)?;
        let functions = self.step_functions()?;
        let (mut functions, intercept) = (functions.features, functions.intercept[0]);
        if functions.is_empty() {
            let levels =
                if let Kind::Categories(all) = &self.schema.kinds[0] { all.len() } else { 1 };
            let (steps, missing) = (vec![vec![0.0]; levels], vec![0.0]);
            functions.push(StepFunction { feature: 0, thresholds: Vec::new(), steps, missing });
        }
        let factor = scale.per_log_odds();
        let base = scale.score_at_odds(1.0) + factor * intercept;
        let bins_of =
            |own: StepFunction| FeatureBins::new(&self.schema.kinds[own.feature], own, factor);
        let features: Vec<_> = functions.into_iter().map(bins_of).collect();
        let largest = base.abs() + features.iter().map(FeatureBins::largest_points).sum::<f64>();
        if largest > MAX_POINTS || largest.is_nan() {
            let problem = "the scores would pass 1e15, so use fewer points or a smaller pdo";
            return Err(Error::Data(problem.into()));
        }
        Ok((base, features))
    }

    fn rounded(
        &self,
        base: f64,
        mut features: Vec<FeatureBins>,
        scale: ScorecardScale,
    ) -> Scorecard {
        // The base's fraction is rounded along with a feature, so that it adds no error of its own.
        let mut whole_base = base.round();
        features[0].add(base - whole_base);
        features.iter_mut().for_each(FeatureBins::round);
        let (mut kept, mut flat): (Vec<_>, Vec<_>) =
            features.into_iter().partition(|feature| feature.len() > 1);
        if kept.is_empty() {
            kept.push(flat.remove(0));
        }
        whole_base += flat.iter().flat_map(FeatureBins::iter).map(|bin| bin.points).sum::<f64>();
        for (later, feature) in kept.iter_mut().rev().enumerate().rev() {
            let share = (whole_base / (later + 1) as f64).round();
            feature.add(share);
            whole_base -= share;
        }
        let lines = kept.iter().flat_map(|feature| {
            feature.iter().map(move |bin| ScorecardLine {
                feature: self.schema.feature_name(feature.feature),
                bin: labels::of_bin(feature, bin),
                points: bin.points as i64,
            })
        });
        let odds = self.cost_matrix().map_or(Some(1.0), |costs| costs.break_even_odds(scale.good));
        let cutoff = odds.map(|odds| scale.score_at_odds(odds));
        Scorecard {
            lines: lines.collect(),
            cutoff,
            legend: labels::legend(self, scale, cutoff),
            features: kept.iter().map(FeatureBins::to_points).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;
    use crate::samples::ModelGenerator;

    #[test]
    fn points_are_the_scaled_log_odds_and_small_cards_keep_their_size() {
        let mut cards = 0;
        for seed in 0..200 {
            let mut generator = ModelGenerator::new(seed);
            let (features, depth) = generator.pick(&[(4, 1), (4, 1), (1, 3), (2, 0)]);
            let model = generator.model(features, 30, depth);
            let (pdo, good) = (generator.pick(&[0.5, 20.0, 1e4]), generator.below(2));
            let scale = ScorecardScale { points: 500.3, odds: 7.0, pdo, good };
            let Ok(card) = model.scorecard(scale) else {
                assert_ne!(model.class_shares.len(), 2, "seed {seed}");
                continue;
            };
            cards += 1;
            let table = generator.table(&model, 80);
            let probabilities = model.predict_proba(&table).unwrap();
            let scores = card.scores(&model, &table).unwrap();
            for (&score, shares) in scores.iter().zip(probabilities.rows()) {
                let expected = 500.3 + pdo * (shares[good] / shares[1 - good] / 7.0).log2();
                let gap = (score as f64 - expected).abs();
                assert!(gap <= 0.5 * features as f64 + 1e-6, "seed {seed}");
            }

            let small = |max_lines| {
                let size = ScorecardSize { max_lines: Some(max_lines), min_share: 0.0 };
                model.small_scorecard(scale, size, &table, None, Threads::ONE).unwrap()
            };
            assert!(small(5).lines.len() <= 5, "seed {seed}");
            assert_eq!(small(usize::MAX).scores(&model, &table).unwrap(), scores, "seed {seed}");
        }
        assert!(cards > 30);
    }
}
