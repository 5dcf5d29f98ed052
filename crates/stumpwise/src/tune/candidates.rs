//! Turns named values into parameters, and groups those that one fit can serve.

use serde_json::Value;
use stumpwise_model::{Error, Result, Task, limits};

use super::trial::{MAX_ROUNDS, Trial, TrialCandidate};
use crate::params::Params;

/// Some of [`Params`], by name and as the model file spells them.
pub type Settings = serde_json::Map<String, Value>;

pub const ROUNDS: &str = "n_estimators";

/// Every combination of these values, in which the last name changes fastest.
pub fn grid(choices: impl IntoIterator<Item = (String, Vec<Value>)>) -> Result<Vec<Settings>> {
    let mut grid = vec![Settings::new()];
    for (name, values) in choices {
        if values.is_empty() || grid[0].contains_key(&name) {
            return Err(bad_grid(format!("{name} twice, or with no values")));
        }
        limits::check("candidates", grid.len().saturating_mul(values.len()), limits::CANDIDATES)?;
        let extended = |settings: &Settings, value: &Value| {
            settings.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
        };
        let each = grid.iter().flat_map(|settings| values.iter().map(|to| extended(settings, to)));
        grid = each.collect();
    }
    Ok(grid)
}

fn bad_grid(given: String) -> Error {
    let expected = "parameters with values that they take".into();
    Error::Parameter { name: "the grid", expected, value: format!("given {given}") }
}

/// The parameters that these settings spell. An error names the setting at fault.
pub fn params_of(settings: &Settings) -> Result<Params> {
    let read = |settings: Settings| serde_json::from_value(Value::Object(settings));
    read(settings.clone()).map_err(|whole| {
        let fault = settings.iter().find_map(|(name, value)| {
            let error = read(Settings::from_iter([(name.clone(), value.clone())])).err()?;
            Some(format!("{name}={value} ({error})"))
        });
        bad_grid(fault.unwrap_or_else(|| whole.to_string()))
    })
}

/// A candidate's parameters, checked.
pub fn combined(own: &Settings, fixed: &Settings, task: Task) -> Result<Params> {
    if let Some(name) = own.keys().find(|name| fixed.contains_key(*name)) {
        let (first, second) = (format!("a fixed {name}"), format!("{name} in the grid"));
        return Err(Error::conflict(first, second, "give it in one place"));
    }
    if own.contains_key("categorical_features") {
        let reason = "the rows are binned once, so it must be fixed";
        return Err(Error::conflict("categorical_features", "the grid", reason));
    }
    if own.contains_key("time_ordered") {
        let reason = "all candidates are scored on the same folds, so it must be fixed";
        return Err(Error::conflict("time_ordered", "the grid", reason));
    }
    let params = params_of(&fixed.clone().into_iter().chain(own.clone()).collect())?;
    if params.stops_early() {
        let reason = "the search chooses the number of rounds itself";
        return Err(Error::conflict("early_stopping", "cross-validation", reason));
    }
    params.validate(task)?;
    Ok(params)
}

/// Gathers the candidates that differ only in a given `n_estimators` into one trial.
pub fn trials(grid: &[Settings], fixed: &Settings, task: Task) -> Result<Vec<Trial>> {
    limits::check("candidates", grid.len(), limits::CANDIDATES)?;
    let mut trials: Vec<Trial> = Vec::new();
    for (candidate, own) in grid.iter().enumerate() {
        let given = combined(own, fixed, task)?;
        let has_open_rounds = !own.contains_key(ROUNDS) && !fixed.contains_key(ROUNDS);
        let rounds = (!has_open_rounds).then_some(given.n_estimators);
        let params = Params { n_estimators: MAX_ROUNDS, ..given };
        let entry = TrialCandidate { candidate, settings: own.clone(), rounds };
        let serves = |trial: &&mut Trial| {
            !has_open_rounds && !trial.has_open_rounds() && trial.params == params
        };
        match trials.iter_mut().rev().find(serves) {
            Some(trial) => trial.candidates.push(entry),
            None => trials.push(Trial::new(params, entry)),
        }
    }
    Ok(trials)
}
