//! Parameters, written as a user types them.

use crate::params::Params;

/// The parameters that are listed even at their defaults, since every fit is known by them.
const ALWAYS_LISTED: [&str; 2] = ["n_estimators", "learning_rate"];

/// `name=value` for the number of rounds, the learning rate, and each parameter that is not at
/// its default.
pub fn describe_params(params: &Params) -> Vec<String> {
    let (given, defaults) = (serde_json::json!(params), serde_json::json!(Params::default()));
    let all = given.as_object().into_iter().flatten();
    all.filter(|&(name, value)| ALWAYS_LISTED.contains(&name.as_str()) || defaults[name] != *value)
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}
