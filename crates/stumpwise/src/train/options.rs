//! What a fit can be given beside its parameters, and which of that goes together.

use stumpwise_model::{Dataset, Error, Model, Result, Schema};

use crate::backend::Client;
use crate::boost::{
    CheckedParams, CustomLearners, CustomLoss, InitialEstimator, Learner, Monitor, Observer,
};
use crate::params::Init;

/// What a fit can be given beside its parameters.
#[derive(Default)]
pub struct FitOptions<'a> {
    /// Rows for early stopping and calibration, in place of rows held out of training.
    pub validation: Option<&'a Dataset<'a>>,
    /// A number for each row of the table. Rows of one number stay together in whatever is held out.
    pub groups: Option<&'a [u64]>,
    /// A model to add rounds to, up to `n_estimators` in all. If its classes or categories may
    /// differ from the rows', make the trainer with [`Trainer::with_known_schema`](super::Trainer).
    pub warm_start: Option<&'a Model>,
    /// Rows to leave out, ascending, as cross-validation does.
    pub held_out: &'a [u32],
    /// Is told of progress, and may stop the fit.
    pub observer: Option<&'a mut dyn Observer>,
    /// Is shown the model after every round, and may end the fit.
    pub monitor: Option<&'a mut dyn Monitor>,
    /// Replaces the `loss` parameter.
    pub loss: Option<&'a mut dyn CustomLoss>,
    /// Replaces the built-in trees.
    pub learner: Option<&'a mut dyn Learner>,
    /// Gives the scores with which the rows start. The parameter `init` must be [`Init::Custom`].
    pub init: Option<&'a mut dyn InitialEstimator>,
}

impl FitOptions<'_> {
    /// Refuses options that do not go with the parameters or the table.
    pub(super) fn check(&self, params: &CheckedParams, schema: &Schema) -> Result<()> {
        let name = params.algorithm_for(schema.task());
        if self.loss.is_none() && params.has_custom_loss() {
            return Err(Error::Unsupported(
                "loss=custom marks a model that was fitted with a function of your own, which its \
                 file cannot hold: give that function as the loss again, or name another loss"
                    .into(),
            ));
        }
        if self.init.is_some() != (params.init == Some(Init::Custom)) {
            return Err(Error::Unsupported(
                "init=custom marks a fit that starts from an estimator of your own, so it needs \
                 one, and one needs it"
                    .into(),
            ));
        }
        if self.learner.is_some() && params.has_constraints() {
            let reason = "only the built-in trees can be constrained, so set them on the estimator";
            return Err(Error::conflict("monotonic_cst or interaction_cst", "estimator", reason));
        }
        if self.learner.is_some() && params.max_categories.is_some() {
            let reason = "it is for the built-in trees, so drop those columns";
            return Err(Error::conflict("max_categories", "estimator", reason));
        }
        params.scoring.check_classes(schema.labels().len())?;
        params.cost_matrix.iter().try_for_each(|costs| costs.check(schema.labels().len()))?;
        match self.learner.as_ref().map(|_| params.properties.custom_learners) {
            Some(CustomLearners::Refused) => {
                let reason = "only SAMME, SAMME.R and R2 boost other estimators";
                return Err(Error::conflict("estimator", format!("algorithm={name}"), reason));
            }
            Some(CustomLearners::WithoutSampling) if params.samples_rows() => {
                return Err(Error::conflict(
                    format!("estimator under {name}"),
                    "subsample, undersample or weight_trimming",
                    "its probabilities would vote against the rows left out; SAMME allows this",
                ));
            }
            None if schema.kinds.is_empty() => {
                return Err(Error::Data("the table has no feature columns".into()));
            }
            _ => {}
        }
        if self.validation.is_some_and(has_no_weight) {
            return Err(Error::Data("the validation data has no rows of positive weight".into()));
        }
        Ok(())
    }

    /// The back end's numbers of the rows in `held_out`, of its `rows` rows.
    pub(super) fn held_out_numbers(&self, client: &Client, rows: u64) -> Result<Vec<u64>> {
        let refuse = |value| {
            let expected = "rows of the table, strictly ascending".into();
            Err(Error::Parameter { name: "held_out", expected, value })
        };
        if let Some(pair) = self.held_out.windows(2).find(|pair| pair[0] >= pair[1]) {
            return refuse(format!("given row {} after row {}", pair[1], pair[0]));
        }
        let numbers = client.row_numbers(self.held_out);
        match numbers.last() {
            Some(&last) if last >= rows => refuse(format!("given row {last} of {rows}")),
            _ => Ok(numbers),
        }
    }
}

fn has_no_weight(data: &Dataset) -> bool {
    data.table().rows() == 0
        || data.weights().is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0))
}

#[cfg(test)]
mod tests {
    use stumpwise_model::Threads;

    use super::*;
    use crate::conformance;
    use crate::cpu::CpuBackend;
    use crate::params::Params;
    use crate::train::Trainer;

    #[test]
    fn held_out_rows_must_be_in_the_table_and_ascend() {
        let (data, params) =
            (conformance::dataset(50, 2, false, false).unwrap(), Params::default());
        let backend = CpuBackend::new(data, Threads::ONE);
        let mut trainer = Trainer::new(backend, &params, Threads::ONE).unwrap();
        let mut fit =
            |held_out| trainer.fit(&params, FitOptions { held_out, ..Default::default() });
        assert!(fit(&[3, 50]).unwrap_err().to_string().contains("row 50 of 50"));
        assert!(fit(&[9, 3]).unwrap_err().to_string().contains("row 3 after row 9"));
        let first_tree = fit(&[3, 49]).unwrap().model.trees()[0].clone();
        assert_eq!(first_tree.leaves().map(|leaf| leaf.rows).sum::<u64>(), 48);
    }
}
