//! The costs of a classifier's decisions, and the decision of least expected cost.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The cost of each prediction, by true class and then by predicted class, in the order of
/// [`Schema::labels`](crate::Schema::labels). A gain is a negative cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CostMatrix(pub Vec<Vec<f64>>);

impl FromStr for CostMatrix {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let row = |text: &str| text.split(',').map(|cell| cell.trim().parse().ok()).collect();
        let rows = serde_json::from_str(text).ok().or_else(|| text.split(';').map(row).collect());
        rows.map(Self).ok_or("expected a row for each class, such as 0,1;5,0")
    }
}

impl CostMatrix {
    /// Refuses it unless it has a finite cost for each pair of this many classes.
    pub fn check(&self, classes: usize) -> Result<()> {
        let refuse = |expected: String, value: String| {
            Err(Error::Parameter { name: "cost_matrix", expected, value })
        };
        let square = || format!("{classes} by {classes}, with a row and a column for each class");
        if self.0.len() != classes {
            return refuse(square(), format!("of length {}", self.0.len()));
        }
        for (at, row) in self.0.iter().enumerate() {
            if row.len() != classes {
                return refuse(square(), format!("of length {} in row {at}", row.len()));
            } else if let Some(cost) = row.iter().find(|cost| !cost.is_finite()) {
                return refuse("finite".into(), format!("{cost} in row {at}"));
            }
        }
        Ok(())
    }

    /// The cost of predicting a class for a row whose classes have these probabilities.
    pub fn expected_cost(&self, probabilities: &[f64], predicted: usize) -> f64 {
        self.0.iter().zip(probabilities).map(|(costs, share)| share * costs[predicted]).sum()
    }

    /// The first class of least expected cost, among those with a share above 0 in `class_shares`.
    pub(crate) fn cheapest(&self, probabilities: &[f64], class_shares: &[f64]) -> u32 {
        let present = (0..class_shares.len()).filter(|&class| class_shares[class] > 0.0);
        let costs = present.map(|class| (self.expected_cost(probabilities, class), class as u32));
        costs
            .reduce(|best, other| if other.0 < best.0 { other } else { best })
            .unwrap_or_default()
            .1
    }

    /// The mean cost of the rows of a [confusion matrix](crate::ClassMetrics::confusion).
    pub(crate) fn mean_cost(&self, confusion: &[Vec<f64>]) -> f64 {
        let unit = crate::support::unit_of(confusion.iter().flatten());
        let weights = || confusion.iter().flatten().map(|weight| weight / unit);
        let total: f64 = weights().sum();
        weights().zip(self.0.iter().flatten()).map(|(weight, cost)| weight / total * cost).sum()
    }

    /// The odds on `class`, of two, above which it is the cheaper prediction. There are none unless
    /// both mistakes cost more than being right.
    pub(crate) fn break_even_odds(&self, class: usize) -> Option<f64> {
        let regret = |truth: usize| self.0[truth][1 - truth] - self.0[truth][truth];
        (regret(0) > 0.0 && regret(1) > 0.0).then(|| regret(1 - class) / regret(class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_has_rows_or_json() {
        let expected = Ok(CostMatrix(vec![vec![0.0, 1.0], vec![5.0, -0.5]]));
        assert_eq!("0,1; 5,-0.5".parse(), expected);
        assert_eq!("[[0, 1], [5, -0.5]]".parse(), expected);
        assert!("0,1;five,0".parse::<CostMatrix>().is_err());
    }
}
