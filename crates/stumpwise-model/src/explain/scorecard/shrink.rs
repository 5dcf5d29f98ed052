//! Makes a scorecard small, by merging its bins.
//!
//! As in Ward's clustering, each step makes the merge that adds least to the squared error of the
//! rows' points. A feature that is left with one bin drops out of the card.

use super::bins::{FeatureBins, Merge};
use super::level_of;
use crate::support::unit_of;
use crate::{Column, Error, Kind, Result, Table, Work};

/// How small a scorecard must be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScorecardSize {
    /// The most lines of the whole card.
    pub max_lines: Option<usize>,
    /// The least share of the rows, by weight, in each bin.
    pub min_share: f64,
}

impl ScorecardSize {
    fn check(self) -> Result<()> {
        let refuse = |name, expected: &str, value| {
            Err(Error::Parameter { name, expected: expected.into(), value })
        };
        match self.max_lines {
            Some(lines @ ..2) => refuse("max_lines", "at least 2", lines.to_string()),
            _ if (0.0..=0.5).contains(&self.min_share) => Ok(()),
            _ => refuse("min_share", "from 0 to 0.5", self.min_share.to_string()),
        }
    }
}

pub fn shrink(
    features: &mut [FeatureBins],
    size: ScorecardSize,
    encoded: &Table,
    weights: Option<&[f64]>,
    work: Work,
) -> Result<()> {
    size.check()?;
    let weights = relative_weights(weights, encoded.rows)?;
    let mut counted = Vec::new();
    for feature in features.iter_mut() {
        work.check()?;
        counted.push(count_rows(feature, &encoded.columns[feature.feature], &weights));
        feature.merge_equal();
        while let Some(merge) =
            feature.merges().filter(|merge| merge.smaller_share < size.min_share).min_by(by_cost)
        {
            work.check()?;
            feature.apply(merge);
        }
    }
    merge_down_to(features, size.max_lines.unwrap_or(usize::MAX), work)?;
    features.iter_mut().zip(&counted).for_each(|(feature, rows)| round_thresholds(feature, rows));
    Ok(())
}

fn by_cost(a: &Merge, b: &Merge) -> std::cmp::Ordering {
    a.cost.total_cmp(&b.cost).then(a.gap.total_cmp(&b.gap))
}

fn merge_down_to(features: &mut [FeatureBins], max_lines: usize, work: Work) -> Result<()> {
    let lines_of = |feature: &FeatureBins| if feature.len() > 1 { feature.len() } else { 0 };
    // A feature's last merge saves two lines.
    let cheapest = |feature: &FeatureBins| {
        let mut merge = feature.merges().min_by(by_cost)?;
        merge.cost /= if feature.len() == 2 { 2.0 } else { 1.0 };
        Some(merge)
    };
    let mut merges: Vec<_> = features.iter().map(cheapest).collect();
    while features.iter().map(lines_of).sum::<usize>() > max_lines {
        work.check()?;
        let all = merges.iter().enumerate().filter_map(|(at, merge)| Some((at, (*merge)?)));
        let Some((at, merge)) = all.min_by(|a, b| by_cost(&a.1, &b.1)) else { break };
        features[at].apply(merge);
        merges[at] = cheapest(&features[at]);
    }
    Ok(())
}

/// The rows' weights, in a unit in which their sum is finite.
fn relative_weights(given: Option<&[f64]>, rows: usize) -> Result<Vec<f64>> {
    let mut weights = given.map_or_else(|| vec![1.0; rows], <[f64]>::to_vec);
    if weights.len() != rows {
        return Err(Error::Data(format!("there are {} weights for {rows} rows", weights.len())));
    } else if let Some(row) = weights.iter().position(|own| !(0.0..f64::INFINITY).contains(own)) {
        let problem =
            format!("has the weight {}, which must be finite and at least 0", weights[row]);
        return Err(Error::Row { row, problem });
    } else if !weights.iter().any(|&weight| weight > 0.0) {
        return Err(Error::Data("there are no rows with any weight to size the bins by".into()));
    }
    let unit = unit_of(&weights);
    weights.iter_mut().for_each(|weight| *weight /= unit);
    Ok(weights)
}

/// The rows of one level.
#[derive(Clone, Copy)]
struct LevelRows {
    weight: f64,
    lowest: f64,
    highest: f64,
}

/// Gives each bin, which is still one level, its share of the rows.
fn count_rows(feature: &mut FeatureBins, column: &Column, weights: &[f64]) -> Vec<LevelRows> {
    let none = LevelRows { weight: 0.0, lowest: f64::INFINITY, highest: f64::NEG_INFINITY };
    let mut levels = vec![none; feature.levels];
    for (row, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
        let value = column.get(row);
        let own = &mut levels[level_of(value, feature.kind, &feature.thresholds, feature.levels)];
        own.weight += weight;
        (own.lowest, own.highest) = (own.lowest.min(value), own.highest.max(value));
    }
    let total: f64 = weights.iter().sum();
    feature.iter_mut().for_each(|bin| bin.share = levels[bin.levels[0]].weight / total);
    levels
}

/// Moves each threshold to a round value that parts the rows in the same way. One beside a level
/// that has no rows stays, so that the thresholds still ascend.
fn round_thresholds(feature: &mut FeatureBins, levels: &[LevelRows]) {
    for (threshold, sides) in feature.thresholds.iter_mut().zip(levels.windows(2)) {
        let (below, above) = (sides[0].highest, sides[1].lowest);
        if below.is_finite() && above.is_finite() {
            *threshold = if *feature.kind == Kind::Date { below } else { roundest(below, above) };
        }
    }
}

/// A number of as few digits as can be, from `low` up to but not including `high`.
fn roundest(low: f64, high: f64) -> f64 {
    let near = [low, low / 2.0 + high / 2.0];
    let rounded = |decimals: usize| near.map(|own| format!("{own:.decimals$e}").parse().ok());
    (0..17).flat_map(rounded).flatten().find(|own| (low..high).contains(own)).unwrap_or(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_become_round() {
        let gaps = [(6849.0, 7298.0), (13.0, 14.0), (0.0, 114.0), (-0.127, -0.119), (2.41, 2.7)];
        assert_eq!(gaps.map(|(low, high)| roundest(low, high)), [7000.0, 13.0, 0.0, -0.12, 2.6]);
    }
}
