//! The types of parameters that are more than a number, each with its spelling as a flag.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stumpwise_model::Error;
use stumpwise_model::support::ColumnNames;

words! {
    /// A variant of boosting.
    Algorithm {
        /// Discrete AdaBoost: each tree votes for one class.
        Samme = "SAMME",
        /// Each leaf votes with the logarithms of its class shares.
        SammeR = "SAMME.R",
        /// Real AdaBoost, and AdaBoost.MH for many classes.
        Real = "real",
        /// Gentle AdaBoost, and AdaBoost.MH for many classes.
        Gentle = "gentle",
        /// Newton steps on a differentiable loss.
        Gradient = "gradient",
        /// Friedman's gradient boosting machine, as in scikit-learn: a tree on the gradient for each
        /// class, and a line search in each leaf.
        Gbm = "gbm",
        /// LogitBoost: gradient with log_loss.
        Logit = "logit",
        /// AdaBoost.R2, for regression.
        R2 = "R2",
    }
}

words! {
    /// What a split minimises.
    Criterion {
        /// Gini impurity.
        Gini = "gini",
        /// Entropy, in bits.
        Entropy = "entropy",
        /// The weight of the misclassified rows: the textbook stump.
        Error = "error",
        /// Squared error, for R2, gradient and gbm.
        SquaredError = "squared_error",
    }
}

words! {
    /// How scores become probabilities.
    Calibration {
        /// Softmax of the scores, with a fitted temperature.
        Auto = "auto",
        /// Softmax of the scores.
        None = "none",
        /// scikit-learn's formula, for SAMME and SAMME.R.
        Sklearn = "sklearn",
    }
}

words! {
    /// The scores with which gbm starts.
    Init {
        /// All are 0.
        Zero = "zero",
        /// Marks a model that started from the predictions of an estimator of your own.
        Custom = "custom",
    }
}

/// A number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a count or a fraction")]
pub enum RowCount {
    /// This many rows.
    Count(u64),
    /// This share of the training rows, rounded up.
    Fraction(f64),
}

impl RowCount {
    pub(crate) fn of(self, rows: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Fraction(share) => (share * rows as f64).ceil() as u64,
        }
    }
}

impl FromStr for RowCount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|_| "expected a count or a fraction".into())
    }
}

impl fmt::Display for RowCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Fraction(share) => write!(f, "{share:?}"),
        }
    }
}

/// How many features a split may choose from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", expecting = "expected a count, a fraction, sqrt or log2")]
pub enum MaxFeatures {
    /// The square root of their number.
    Sqrt,
    /// The base-2 logarithm of their number.
    Log2,
    /// This many.
    #[serde(untagged)]
    Count(usize),
    /// This share of them, rounded down.
    #[serde(untagged)]
    Fraction(f64),
}

impl MaxFeatures {
    /// The count that this stands for in a table of `features` columns.
    pub fn of(self, features: usize) -> usize {
        let count = match self {
            Self::Sqrt => features.isqrt(),
            Self::Log2 => features.max(1).ilog2() as usize,
            Self::Count(count) => count,
            Self::Fraction(share) => (share * features as f64) as usize,
        };
        count.min(features).max(1)
    }
}

impl FromStr for MaxFeatures {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str(text)
            .or_else(|_| serde_json::from_value(text.into()))
            .map_err(|_| "expected a count, a fraction, sqrt or log2".into())
    }
}

/// Factors on the starting weights, by class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", expecting = "expected balanced, or labels mapped to factors")]
pub enum ClassWeight {
    /// Every class starts with the same total weight.
    Balanced,
    /// A factor for each label named, which is written as [`Label`](stumpwise_model::Label) prints it.
    #[serde(untagged)]
    ByLabel(BTreeMap<String, f64>),
}

impl FromStr for ClassWeight {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "balanced" {
            return Ok(Self::Balanced);
        }
        let entry = |pair: &str| {
            let (label, factor) = pair.rsplit_once('=')?;
            Some((label.trim().to_owned(), factor.trim().parse().ok()?))
        };
        let factors: Option<_> = text.split(',').map(entry).collect();
        factors.map(Self::ByLabel).ok_or_else(|| "expected balanced or LABEL=FACTOR,...".into())
    }
}

/// The lowest and highest multiple of its starting weight that a row may hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct WeightBounds(pub f64, pub f64);

impl FromStr for WeightBounds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str(&format!("[{text}]")).map_err(|_| "expected LOW,HIGH".into())
    }
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum ColumnRef {
    /// The column at this position, counted from 0.
    Position(usize),
    /// The column of this name.
    Name(String),
}

impl ColumnRef {
    /// Its position among `width` columns of these names, for the parameter that refers to it.
    pub(crate) fn position(
        &self,
        names: &ColumnNames,
        width: usize,
        parameter: &str,
    ) -> Result<usize, Error> {
        let position = match self {
            Self::Position(position) => Some(*position),
            Self::Name(name) => names.position(name).or_else(|| name.parse().ok()),
        };
        position.filter(|&at| at < width).ok_or_else(|| Error::Column {
            column: self.to_string(),
            problem: format!("is named in {parameter}, but the table does not have it"),
        })
    }
}

impl fmt::Display for ColumnRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(position) => write!(f, "{position}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

/// The columns that are split by category.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", expecting = "expected auto, or a list of names or positions")]
pub enum CategoricalFeatures {
    /// Text, boolean and category columns.
    #[default]
    Auto,
    /// Those, and these too.
    #[serde(untagged)]
    Also(Vec<ColumnRef>),
}

impl FromStr for CategoricalFeatures {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        Ok(Self::Also(text.split(',').map(|name| ColumnRef::Name(name.trim().into())).collect()))
    }
}
