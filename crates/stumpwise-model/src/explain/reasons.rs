//! The reasons for each row's prediction: the features with the highest SHAP values.

use ndarray::{ArrayView1, Axis};

use crate::{Error, Model, Result, Table, Task, Work};

/// The most SHAP values held at once: 32 MiB.
const VALUES_AT_ONCE: usize = 1 << 22;
/// A classifier's SHAP value below this is rounding, and no reason.
const LEAST_LOG_ODDS: f64 = 1e-12;

/// A feature that pushes a row's prediction one way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason {
    /// The feature's position in the schema.
    pub feature: usize,
    /// Its [calibrated SHAP value](Model::calibrated_shap_values), which is above 0.
    pub value: f64,
}

impl Model {
    /// For each row, up to `top` features that push it towards a class, the strongest first.
    ///
    /// Unless `towards` gives its position, the class is the second of two, or the predicted one of
    /// more. A regressor's reasons are the features that raise its prediction.
    pub fn reasons<'w>(
        &self,
        table: &Table,
        top: usize,
        towards: Option<usize>,
        work: impl Into<Work<'w>>,
    ) -> Result<Vec<Vec<Reason>>> {
        self.require_sum("reasons")?;
        towards.map_or(Ok(()), |class| self.check_class("towards", class))?;
        let (work, encoded) = (work.into(), self.encode(table.view())?);
        let score_count = self.base_scores.len();
        let predicted = match towards {
            None if score_count > 1 => self.predict_classes(table, work)?,
            _ => Vec::new(),
        };
        // The one score of two classes is the second's.
        let sign = if score_count == 1 && towards == Some(0) { -1.0 } else { 1.0 };
        let least = if self.task() == Task::Regression { 0.0 } else { LEAST_LOG_ODDS };
        let rows: Vec<u32> = (0..encoded.rows as u32).collect();
        let mut reasons = Vec::with_capacity(rows.len());
        for block in rows.chunks(VALUES_AT_ONCE.div_ceil(self.schema.kinds.len() * score_count)) {
            let shap = self.calibrated(self.shap_values_of_encoded(&encoded.take(block), work)?);
            for (values, &row) in shap.values.outer_iter().zip(block) {
                let score = match score_count {
                    1 => 0,
                    _ => towards.unwrap_or_else(|| predicted[row as usize] as usize),
                };
                reasons.push(strongest(values.index_axis(Axis(1), score), sign, least, top));
            }
        }
        Ok(reasons)
    }

    /// Refuses a value of the parameter `name` that is not the position of a class.
    pub(super) fn check_class(&self, name: &'static str, class: usize) -> Result<()> {
        self.require(Task::Classification)?;
        let classes = self.class_shares.len();
        if class >= classes {
            let expected = format!("the position of one of the {classes} classes");
            return Err(Error::Parameter { name, expected, value: class.to_string() });
        }
        Ok(())
    }
}

/// Of equal values, the earlier feature comes first.
fn strongest(values: ArrayView1<f64>, sign: f64, least: f64, top: usize) -> Vec<Reason> {
    let all = values.iter().enumerate().map(|(feature, own)| Reason { feature, value: sign * own });
    let mut reasons: Vec<_> = all.filter(|reason| reason.value > least).collect();
    reasons.sort_by(|a, b| b.value.total_cmp(&a.value));
    reasons.truncate(top);
    reasons.shrink_to_fit();
    reasons
}
