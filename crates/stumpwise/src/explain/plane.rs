//! A model's scores over two features, with the others held still.

use ndarray::{Array1, aview1};

use super::labelled::{Labelled, quantiles};
use crate::{Column, Dataset, Error, Kind, Model, Result, Scores, Table, Target, Work};

/// The points along each side of the grid.
const STEPS: usize = 300;

/// A grid over two features, with some rows placed on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Plane {
    /// The grid's values of each feature, evenly spaced and a little wider than the rows'.
    pub axes: [Vec<f64>; 2],
    /// The scores at the grid's points, with the first feature changing fastest. Every other
    /// feature is at the rows' median or commonest category.
    pub scores: Scores,
    /// The rows' values of each feature.
    pub points: [Vec<f64>; 2],
    /// The rows' [encoded](crate::Schema::encode_target) target.
    pub target: Target,
}

impl Model {
    /// Scores a grid over two features that hold numbers, to draw the decision boundary.
    pub fn plane<'w>(
        &self,
        data: &Dataset,
        features: [usize; 2],
        work: impl Into<Work<'w>>,
    ) -> Result<Plane> {
        let is_number = |&feature: &usize| self.schema.kinds.get(feature) == Some(&Kind::Number);
        if features[0] == features[1] || !features.iter().all(is_number) {
            let expected = "two different features that hold numbers".into();
            return Err(Error::Parameter {
                name: "features",
                expected,
                value: format!("{features:?}"),
            });
        }
        let rows = Labelled::new(self, data)?;
        let read = |feature: usize| {
            let mut values = vec![0.0; rows.encoded.rows];
            rows.encoded.columns[feature].read(0, &mut values);
            values
        };
        let points = features.map(read);
        let axes = [axis(&points[0]), axis(&points[1])];
        let typical = |(feature, count): (usize, &u64)| match count {
            0 => 0.0,
            _ => typical(&self.schema.kinds[feature], &read(feature)),
        };
        let typical: Vec<f64> = self.feature_counts().iter().enumerate().map(typical).collect();
        let one_row = aview1(&typical);
        let still =
            one_row.broadcast((STEPS * STEPS, typical.len())).unwrap_or_else(|| unreachable!());
        let mut grid = Table::from_f64(still)?;
        for (side, stride) in [1, STEPS].into_iter().enumerate() {
            let values = Array1::from_shape_fn(grid.rows, |at| axes[side][at / stride % STEPS]);
            grid.columns[features[side]] = Column::F64(values.into());
        }
        Ok(Plane {
            scores: self.final_scores(&grid, work.into())?,
            axes,
            points,
            target: rows.target,
        })
    }
}

fn axis(values: &[f64]) -> Vec<f64> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().reduce(f64::min), finite().reduce(f64::max));
    let (low, high) = (low.unwrap_or(0.0), high.unwrap_or(0.0));
    let room = if high > low { 0.06 * high - 0.06 * low } else { low.abs().max(1.0) };
    let step = (high + room) / (STEPS - 1) as f64 - (low - room) / (STEPS - 1) as f64;
    (0..STEPS).map(|at| low - room + step * at as f64).collect()
}

fn typical(kind: &Kind, values: &[f64]) -> f64 {
    let present = values.iter().copied().filter(|value| !value.is_nan());
    if let Kind::Categories(names) = kind {
        let mut counts = vec![0_usize; names.len()];
        present.for_each(|code| counts[code as usize] += 1);
        return (0..names.len())
            .max_by_key(|&code| counts[code])
            .map_or(f64::NAN, |code| code as f64);
    }
    let mut weighed: Vec<_> = present.map(|value| (value, 1.0)).collect();
    quantiles(&mut weighed, [0.5].into_iter()).pop().unwrap_or(f64::NAN)
}
