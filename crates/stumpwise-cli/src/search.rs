//! What `train` and `tune` share: running a search, and saying what its model is made of.

use std::time::Instant;

use anyhow::Result;
use clap::ArgMatches;
use serde_json::Value;
use stumpwise::Params;
use stumpwise::text::percent;
use stumpwise::tune::{self, Search, Settings, Tuned};
use stumpwise_io::Loaded;

use crate::output::{counted, printable};
use crate::train::params_given_as_flags;

#[derive(clap::Args)]
pub struct TimeLimit {
    /// End the search after about this many seconds, and keep the best model so far. The model then
    /// depends on the speed of the machine.
    #[arg(long, value_name = "SECONDS")]
    pub max_time: Option<f64>,
}

impl TimeLimit {
    /// The time counts from this call.
    pub fn start(&self) -> Result<Option<Instant>> {
        Ok(tune::deadline(self.max_time)?)
    }
}

/// The default search, in which the parameters that the command line names hold for every candidate.
pub fn with_flags<'a>(
    params: &Params,
    flags: &ArgMatches,
    loaded: &'a Loaded,
) -> Result<Search<'a>> {
    let mut fixed = params_given_as_flags(params, flags)?;
    // Here it ranks the candidates, none of which stops early.
    fixed.shift_remove("scoring");
    let (groups, scoring) = (loaded.groups.as_deref(), Some(params.scoring));
    Ok(Search { fixed, groups, scoring, ..Search::default() })
}

/// A line for each member of the final model, with the flags that would fit it alone.
pub fn describe_members(tuned: &Tuned) -> Vec<String> {
    let line = |own: &tune::WeightedSettings| {
        let flags = printable(&as_flags(&own.params)).into_owned();
        match tuned.members.len() {
            1 => format!("  {flags}"),
            _ => format!("  {}  {flags}", percent(own.weight)),
        }
    };
    tuned.members.iter().map(line).collect()
}

/// What the user should know if the search or its last fit was not whole.
pub fn describe_shortcuts(tuned: &Tuned) -> Option<String> {
    let unfitted = counted(tuned.unfitted_rows as usize, "row", "rows");
    match (tuned.ran_out_of_time, tuned.unfitted_rows) {
        (false, 0) => None,
        (true, 0) => Some("The time ran out, so this is the best model so far.".into()),
        (true, _) => Some(format!(
            "The time ran out, so this is the best model so far, and is not fitted to the \
             {unfitted} that scored it."
        )),
        (false, _) => Some(format!("It is not fitted to the {unfitted} that scored it.")),
    }
}

/// The flags that give these parameters to `stumpwise train`.
pub fn as_flags(params: &Settings) -> String {
    fn flag_value(value: &Value) -> String {
        let parts: Vec<String> = match value {
            Value::String(word) => vec![word.clone()],
            Value::Array(items) => items.iter().map(flag_value).collect(),
            Value::Object(pairs) => pairs.iter().map(|(key, to)| format!("{key}={to}")).collect(),
            other => vec![other.to_string()],
        };
        parts.join(",")
    }
    let flags = params.iter().filter_map(|(name, value)| {
        let flag = format!("--{}", name.replace('_', "-"));
        match value {
            Value::Null | Value::Bool(false) => None,
            Value::Bool(true) => Some(flag),
            value => Some(format!("{flag} {}", flag_value(value))),
        }
    });
    flags.collect::<Vec<_>>().join(" ")
}
