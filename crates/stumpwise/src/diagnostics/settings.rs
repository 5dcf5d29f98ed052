//! Parameters, written as a user types them.

use stumpwise_model::Member;
use stumpwise_model::text::percent;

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

/// A member's share of an average, and then its parameters as [`describe_params`] has them.
pub fn describe_member(Member { weight, params }: &Member) -> (String, Vec<String>) {
    let given = serde_json::from_value(params.clone().into()).map(|own| describe_params(&own));
    (percent(*weight), given.unwrap_or_else(|_| vec!["settings of a later release".into()]))
}
