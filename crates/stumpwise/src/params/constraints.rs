//! The parameters that constrain a model's shape, and how they find their features in a schema.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stumpwise_model::support::ColumnNames;
use stumpwise_model::{Error, Kind, Result, Schema};

use super::{ColumnRef, Params};

const BOOLEANS: [&str; 2] = ["false", "true"];

/// The way in which the prediction may move with one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Monotonic {
    /// With 1 a higher value never lowers it, with -1 it never raises it, and 0 leaves it free.
    Direction(i64),
    /// The feature's categories, from that of the lowest prediction to that of the highest.
    Order(Vec<String>),
}

/// The features with which the prediction may move only one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected -1, 0 or 1 for each feature, in a list or by name")]
pub enum MonotonicConstraints {
    /// One for each feature.
    ByPosition(Vec<Monotonic>),
    /// For the features named. The others are free.
    ByName(BTreeMap<String, Monotonic>),
}

impl FromStr for MonotonicConstraints {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let one = |text: &str| match text.contains('<') {
            true => Some(Monotonic::Order(text.split('<').map(|own| own.trim().into()).collect())),
            false => text.trim().parse().ok().map(Monotonic::Direction),
        };
        let named = |entry: &str| {
            let (name, constraint) = entry.split_once('=')?;
            Some((name.trim().to_owned(), one(constraint)?))
        };
        // JSON can hold any name, even one with these separators in it.
        let parsed = serde_json::from_str(text).ok().or_else(|| match text.contains('=') {
            true => text.split(',').map(named).collect::<Option<_>>().map(Self::ByName),
            false => text.split(',').map(one).collect::<Option<_>>().map(Self::ByPosition),
        });
        parsed.ok_or_else(|| "expected a list such as age=1,debt=-1,grade=A<B<C".into())
    }
}

impl MonotonicConstraints {
    /// Those that are not 0.
    fn in_force(&self) -> Vec<(ColumnRef, &Monotonic)> {
        let mut all: Vec<_> = match self {
            Self::ByPosition(all) => (0..).map(ColumnRef::Position).zip(all).collect(),
            Self::ByName(all) => {
                all.iter().map(|(name, own)| (ColumnRef::Name(name.clone()), own)).collect()
            }
        };
        all.retain(|(_, own)| **own != Monotonic::Direction(0));
        all
    }

    pub(super) fn check_range(&self) -> Result<()> {
        for (column, own) in self.in_force() {
            if let Monotonic::Direction(direction @ (..-1 | 2..)) = own {
                return Err(Error::Parameter {
                    name: "monotonic_cst",
                    expected: "-1, 0 or 1 for each feature".into(),
                    value: format!("{direction} for column {column}"),
                });
            }
        }
        Ok(())
    }
}

/// The features that may meet on one path from a tree's root to a leaf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(
    rename_all = "snake_case",
    expecting = "expected pairwise, no_interactions, or lists of names or positions"
)]
pub enum InteractionConstraints {
    /// Any two.
    Pairwise,
    /// None, so that the model is a sum of one function for each feature.
    NoInteractions,
    /// Those of one group. The features that no group has make one more.
    #[serde(untagged)]
    Groups(Vec<Vec<ColumnRef>>),
}

impl FromStr for InteractionConstraints {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let group =
            |text: &str| text.split(':').map(|name| ColumnRef::Name(name.trim().into())).collect();
        let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_value(text.into()));
        Ok(parsed.unwrap_or_else(|_| Self::Groups(text.split(',').map(group).collect())))
    }
}

impl Params {
    /// Whether `monotonic_cst` constrains any feature.
    pub(crate) fn is_monotonic(&self) -> bool {
        self.monotonic_cst.as_ref().is_some_and(|all| !all.in_force().is_empty())
    }

    /// Whether either kind of constraint is given, even if it leaves every feature free.
    pub(crate) fn has_constraints(&self) -> bool {
        self.monotonic_cst.is_some() || self.interaction_cst.is_some()
    }

    /// The monotonic constraints that are not 0, by feature. That of a boolean is given as an order.
    pub(crate) fn monotonic_features(&self, schema: &Schema) -> Result<BTreeMap<usize, Monotonic>> {
        let (mut found, width) = (BTreeMap::new(), schema.kinds.len());
        let Some(given) = &self.monotonic_cst else { return Ok(found) };
        if let MonotonicConstraints::ByPosition(all) = given
            && all.len() != width
        {
            let expected = format!("a list with an entry for each of the {width} features");
            let value = format!("one of {}", all.len());
            return Err(Error::Parameter { name: "monotonic_cst", expected, value });
        }
        let names = ColumnNames::new(schema.names.as_deref().unwrap_or_default());
        for (column, own) in given.in_force() {
            let feature = column.position(&names, width, "monotonic_cst")?;
            let refuse = |problem: String| Err(schema.column_error(feature, problem));
            let own = match (&schema.kinds[feature], own) {
                (Kind::Categories(known), &Monotonic::Direction(direction)) => {
                    if known.is_empty() || known.iter().any(|name| !BOOLEANS.contains(&&**name)) {
                        return refuse(UNORDERED.into());
                    }
                    let mut order = BOOLEANS.map(String::from).to_vec();
                    order.rotate_left(usize::from(direction < 0));
                    Monotonic::Order(order)
                }
                (Kind::Categories(_), _) | (_, Monotonic::Direction(_)) => own.clone(),
                (kind, Monotonic::Order(_)) => {
                    let kind = kind.plural();
                    return refuse(format!("holds {kind}, so monotonic_cst takes 1 or -1 for it"));
                }
            };
            if found.insert(feature, own).is_some() {
                return refuse("is named twice in monotonic_cst".into());
            }
        }
        Ok(found)
    }

    /// Gives the schema every category that `monotonic_cst` lists, however few rows have it.
    /// Otherwise it would count as missing, and so have no place in the order.
    pub(crate) fn include_ordered_categories(&self, schema: &mut Schema) -> Result<()> {
        // A custom learner holds the features itself, and its fit refuses the constraints.
        if schema.kinds.is_empty() {
            return Ok(());
        }
        for (feature, own) in self.monotonic_features(schema)? {
            if let Monotonic::Order(order) = own {
                schema.include_categories(feature, &order)?;
            }
        }
        Ok(())
    }
}

const UNORDERED: &str = "holds categories that have no order, so monotonic_cst cannot take 1 or -1 \
    for it. List them there in order, from the lowest prediction to the highest, or in Python give \
    the column an ordered type";

#[cfg(test)]
mod tests {
    use serde_json::{json, to_value};

    use super::*;

    #[test]
    fn flags_mean_what_json_does() {
        let monotonic = |text: &str| text.parse::<MonotonicConstraints>().map(|own| json!(own));
        assert_eq!(monotonic("-1, 0,+1"), Ok(json!([-1, 0, 1])));
        assert_eq!(monotonic("1"), Ok(json!([1])));
        assert_eq!(monotonic("a b=1,c=x<y"), Ok(json!({"a b": 1, "c": ["x", "y"]})));
        assert_eq!(monotonic(r#"{"a,b": ["<1", "1"]}"#), Ok(json!({"a,b": ["<1", "1"]})));
        assert!(monotonic("age").is_err() && monotonic("age=up").is_err());

        let interaction = |text: &str| to_value(text.parse::<InteractionConstraints>().unwrap());
        assert_eq!(interaction("pairwise").unwrap(), json!("pairwise"));
        assert_eq!(interaction("a:b,c").unwrap(), json!([["a", "b"], ["c"]]));
        assert_eq!(interaction(r#"[["a:b", 2]]"#).unwrap(), json!([["a:b", 2]]));
    }
}
