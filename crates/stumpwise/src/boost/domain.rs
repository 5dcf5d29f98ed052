//! Refuses targets for which the loss of a fit is not defined.

use stumpwise_model::{Dataset, Error, Result};

use super::{FitContext, ValidationRows};
use crate::backend::{BucketResiduals, Client, ROOT, ResidualBucket, ResidualQuery};
use crate::loss::Domain;

/// The row at fault is looked for among this many at a time, which bounds what a cluster sends.
const ROWS_AT_ONCE: u64 = 1 << 20;

/// The rows' scores must still be 0.
pub fn check(client: &mut Client, context: &FitContext) -> Result<()> {
    let spec = context.spec;
    let Some((name, loss)) = spec.params.differentiable_loss() else { return Ok(()) };
    let domain = loss.domain(spec.params.loss_settings());
    let expected = match domain {
        Domain::All => return Ok(()),
        Domain::TwoClasses => return check_two_classes(context),
        Domain::NotNegative => "of at least 0",
        Domain::Positive => "above 0",
    };
    let least = domain.least();
    let check_rows = |data: &Dataset, position_of: &dyn Fn(usize) -> usize, place: &str| {
        let (targets, weights) = (data.target().values(), data.weights());
        let is_outside =
            |&at: &usize| targets[at] < least && weights.is_none_or(|all| all[at] > 0.0);
        let Some(at) = (0..targets.len()).find(is_outside) else { return Ok(()) };
        let problem = format!(
            "{place}has the target {}, but loss={name} needs targets {expected}",
            targets[at]
        );
        Err(Error::Row { row: position_of(at), problem })
    };
    let range = targets_from(client, f64::MIN)?;
    let mut check_numbers = |numbers: Vec<u64>| {
        let data = client.fetch_targets(numbers.clone())?;
        check_rows(&data, &|at| client.position_of(numbers[at]), "")
    };
    let suspects = if range.min < least { spec.prepared.rows } else { 0 };
    for first in (0..suspects).step_by(ROWS_AT_ONCE as usize) {
        check_numbers((first..suspects.min(first + ROWS_AT_ONCE)).collect())?;
    }
    match spec.validation {
        ValidationRows::None => {}
        ValidationRows::HeldOut(numbers) => check_numbers(numbers.to_vec())?,
        ValidationRows::Given(data) => check_rows(data, &|at| at, "of the validation data ")?,
    }
    if range.max == 0.0 && spec.warm_start.is_none() {
        return Err(Error::Data(format!("every target is 0, but loss={name} needs some above 0")));
    }
    Ok(())
}

/// The training rows whose targets are at least `low`. The rows' scores must still be 0, so that
/// the residuals are the targets.
pub fn targets_from(client: &mut Client, low: f64) -> Result<ResidualBucket> {
    let queries = vec![ResidualQuery { node: ROOT, low, high: f64::MAX, buckets: 1 }];
    Ok(client.send(BucketResiduals { is_absolute: false, only_sampled: false, queries })?.0[0][0])
}

fn check_two_classes(context: &FitContext) -> Result<()> {
    match (context.spec.prepared.schema.labels().len(), context.spec.params.loss) {
        (classes @ 3.., Some(loss)) => Err(Error::Data(format!(
            "under gbm, loss='{loss}' is only suitable for a binary classification, but the target \
             has {classes} classes: use log_loss"
        ))),
        _ => Ok(()),
    }
}
