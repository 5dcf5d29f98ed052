//! What an export is given for each feature.

use stumpwise_model::support::CategoryLookup;
use stumpwise_model::{Kind, Model, Tree, Unit};

/// One of the model's features.
#[derive(Clone, Debug)]
pub struct Feature {
    /// Its name, or `x0`, `x1` and so on.
    pub name: String,
    /// What it holds.
    pub input: Input,
    /// The values that stand for a missing one, beside NaN.
    pub markers: Vec<f64>,
    /// Whether any tree tests it.
    pub is_used: bool,
}

/// What a feature holds, and so which number the terms test.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// The number itself.
    Number,
    /// 0 or 1. The model has these as two categories.
    Boolean,
    /// Seconds since 1970-01-01 00:00 UTC.
    Date,
    /// Seconds.
    Duration,
    /// The *code* of a name, which is its position here. Any other name is a missing value.
    Categories(Vec<String>),
}

impl Feature {
    pub(super) fn all_of(model: &Model) -> Vec<Self> {
        let (schema, used) = (model.schema(), Tree::features_of(model.trees()));
        let markers = schema.reading.missing_markers();
        let numbers: Vec<f64> = markers.numbers.iter().copied().filter(|n| !n.is_nan()).collect();
        let lower = |(position, kind): (usize, &Kind)| {
            let (input, markers) = match kind {
                Kind::Number => (Input::Number, numbers.clone()),
                Kind::Date => (Input::Date, markers.times(Unit::Date)),
                Kind::Duration => (Input::Duration, markers.times(Unit::Duration)),
                Kind::Categories(names) if are_booleans(names) => (Input::Boolean, Vec::new()),
                Kind::Categories(names) => (Input::Categories(names.clone()), Vec::new()),
            };
            let is_used = used.binary_search(&(position as u32)).is_ok();
            Self { name: schema.feature_name(position), input, markers, is_used }
        };
        schema.kinds.iter().enumerate().map(lower).collect()
    }

    /// Each text that stands for a category or a boolean, with its number. Beside the stored names,
    /// these are what a typed column gives when it is cast to text, such as `7.0` for `7`.
    pub fn spellings(&self) -> Vec<(String, u32)> {
        let names = match &self.input {
            Input::Categories(names) => names.clone(),
            Input::Boolean => vec!["false".into(), "true".into()],
            Input::Number | Input::Date | Input::Duration => Vec::new(),
        };
        let casts = names.iter().flat_map(|name| [format!("{name}.0"), format!("{name} 00:00:00")]);
        let booleans = ["false", "true", "False", "True", "0", "1", "0.0", "1.0"].map(String::from);
        let mut texts: Vec<String> = names.iter().cloned().chain(casts).chain(booleans).collect();
        texts.sort();
        texts.dedup();
        // The model itself says which of them it would take, and for what.
        let lookup = CategoryLookup::default();
        let with_code = |text: String| Some((lookup.position(&names, &text)? as u32, text));
        texts.into_iter().filter_map(with_code).map(|(code, text)| (text, code)).collect()
    }
}

pub(super) fn are_booleans(names: &[String]) -> bool {
    !names.is_empty() && names.iter().all(|name| name == "false" || name == "true")
}
