//! The decision surface: a model's scores on a grid over two features.
//!
//! Every other feature is held at its typical value in the rows given, which is the median or the
//! commonest category.

use ndarray::{Array1, aview1};
use stumpwise_model::{Column, Dataset, Error, Kind, Model, Result, Scores, Table, Target, Work};

use super::quantiles::{WeightedValue, median};
use super::rows::EncodedRows;

/// The points along each side of the grid: about one for every two pixels of a usual plot.
const GRID_SIDE: usize = 300;
/// The grid reaches past the rows by this share of their range, so that no point is on its edge.
const GRID_PADDING: f64 = 0.06;

/// A grid of scores over two features, with some rows placed on it.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionSurface {
    /// The grid's values of each feature, evenly spaced and a little wider than the rows'.
    pub axes: [Vec<f64>; 2],
    /// The scores at the grid's points, with the first feature changing fastest. Every other
    /// feature is at the rows' median or commonest category.
    pub scores: Scores,
    /// The rows' values of each feature.
    pub points: [Vec<f64>; 2],
    /// The rows' [encoded](stumpwise_model::Schema::encode_target) target.
    pub target: Target,
}

impl DecisionSurface {
    pub(super) fn new(
        model: &Model,
        data: &Dataset,
        features: [usize; 2],
        work: Work,
    ) -> Result<Self> {
        let kinds = &model.schema().kinds;
        let is_number = |&feature: &usize| kinds.get(feature) == Some(&Kind::Number);
        if features[0] == features[1] || !features.iter().all(is_number) {
            return Err(Error::Parameter {
                name: "features",
                expected: "two different features that hold numbers".into(),
                value: format!("{features:?}"),
            });
        }
        let rows = EncodedRows::new(model, data)?;
        let values_of = |feature: usize| {
            let mut values = vec![0.0; rows.table.rows()];
            rows.table.columns()[feature].read(0, &mut values);
            values
        };
        let points = features.map(values_of);
        let axes = [axis(&points[0]), axis(&points[1])];

        // A feature that no split tests can have any value.
        let typical_row: Vec<f64> = (model.feature_counts().iter().enumerate())
            .map(|(feature, &splits)| match splits {
                0 => 0.0,
                _ => typical_value(&kinds[feature], &values_of(feature)),
            })
            .collect();
        let (typical_row, grid_rows) = (aview1(&typical_row), GRID_SIDE * GRID_SIDE);
        let repeated = typical_row
            .broadcast((grid_rows, kinds.len()))
            .unwrap_or_else(|| unreachable!("a row can be repeated any number of times"));
        let mut columns = Table::from_f64(repeated)?.into_columns();
        let across = Array1::from_shape_fn(grid_rows, |point| axes[0][point % GRID_SIDE]);
        let up = Array1::from_shape_fn(grid_rows, |point| axes[1][point / GRID_SIDE]);
        columns[features[0]] = Column::F64(across.into());
        columns[features[1]] = Column::F64(up.into());
        let scores = model.final_scores(&Table::new(grid_rows, columns)?, work)?;
        Ok(Self { axes, scores, points, target: rows.target })
    }
}

/// Evenly spaced values that cover the finite ones of these.
fn axis(values: &[f64]) -> Vec<f64> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let low = finite().reduce(f64::min).unwrap_or(0.0);
    let high = finite().reduce(f64::max).unwrap_or(0.0);
    // Both ends are scaled before they are subtracted, since `high - low` can overflow.
    let padding =
        if high > low { GRID_PADDING * high - GRID_PADDING * low } else { low.abs().max(1.0) };
    let gaps = (GRID_SIDE - 1) as f64;
    let step = (high + padding) / gaps - (low - padding) / gaps;
    (0..GRID_SIDE).map(|point| low - padding + step * point as f64).collect()
}

/// The commonest category or the median, or NaN if there is none.
fn typical_value(kind: &Kind, values: &[f64]) -> f64 {
    let present = values.iter().copied().filter(|value| !value.is_nan());
    if let Kind::Categories(names) = kind {
        let mut counts = vec![0_usize; names.len()];
        present.for_each(|category| counts[category as usize] += 1);
        let commonest = (0..names.len()).max_by_key(|&category| counts[category]);
        return commonest.map_or(f64::NAN, |category| category as f64);
    }
    median(present.map(|value| WeightedValue { value, weight: 1.0 })).unwrap_or(f64::NAN)
}
