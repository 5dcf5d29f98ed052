//! Monotonic and interaction constraints, as the growth of a tree needs them.
//!
//! # Monotonic constraints
//!
//! A node's *value* is its Newton step, or the first class's share of its weight. Each node has
//! *limits*, to which its value and those of all below it are clipped. A split of a constrained
//! feature is ruled out unless its clipped values go the feature's way, and it divides its limits
//! halfway between them. [`cost`](super::cost) scores splits so, and
//! [`leaf_order`](super::leaf_order) keeps the leaves' final values in the same order.
//!
//! Missing values have no place in a feature's order. They go to either side of a split, and the
//! split that parts them from all other values is free.
//!
//! # Interaction constraints
//!
//! A node may split on a feature if some group has it and all the features on the path to the node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stumpwise_model::support::{CategoryLookup, ColumnNames};
use stumpwise_model::text::quoted;
use stumpwise_model::{Error, Kind, Result, Schema, SplitCondition, SplitRule};

use super::Objective;
use super::cost::ValueLimits;
use crate::params::{ColumnRef, InteractionConstraints, Monotonic, Params};

/// The constraints of a fit, by the positions of features and categories.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// By feature, 1 or -1 if it is constrained. It is empty if none is.
    directions: Vec<i8>,
    /// For each constrained categorical feature, all its categories by rising prediction.
    orders: BTreeMap<u32, Vec<u32>>,
    interactions: Option<Interactions>,
}

#[derive(Clone, Debug, PartialEq)]
enum Interactions {
    /// A path may have any features, up to this many.
    AtMost(usize),
    /// Every feature is in at least one of these.
    Groups(BTreeSet<BTreeSet<u32>>),
}

/// What the splits above a node leave it free to do.
#[derive(Clone, Default)]
pub struct NodeConstraints {
    pub limits: ValueLimits,
    /// The features that it may split on, ascending, or `None` for all.
    pub allowed_features: Option<Arc<[u32]>>,
    /// The features of those splits, if interactions are constrained.
    path: BTreeSet<u32>,
}

impl Constraints {
    /// Finds the parameters' features in a schema, and refuses what cannot be constrained.
    pub fn new(params: &Params, schema: &Schema) -> Result<Self> {
        let (monotonic, classes) = (params.monotonic_features(schema)?, schema.labels().len());
        if !monotonic.is_empty() && classes > 2 {
            let reason = "there is no one probability that should rise or fall";
            return Err(Error::conflict("monotonic_cst", format!("{classes} classes"), reason));
        }
        let interactions = params.interaction_cst.as_ref().map(|given| match given {
            InteractionConstraints::Pairwise => Ok(Interactions::AtMost(2)),
            InteractionConstraints::NoInteractions => Ok(Interactions::AtMost(1)),
            InteractionConstraints::Groups(groups) => Interactions::of_groups(groups, schema),
        });
        let mut constraints = Self { interactions: interactions.transpose()?, ..Self::default() };
        for (feature, own) in monotonic {
            constraints.directions.resize(schema.kinds.len(), 0);
            constraints.directions[feature] = match own {
                Monotonic::Direction(direction) => direction as i8,
                Monotonic::Order(names) => {
                    let order = category_order(&names, schema, feature)?;
                    constraints.orders.insert(feature as u32, order);
                    1
                }
            };
        }
        Ok(constraints)
    }

    /// The name of a parameter that trees grown under the `earlier` constraints may break.
    pub fn not_kept_by(&self, earlier: &Self) -> Option<&'static str> {
        let is_kept = |feature: u32| {
            self.direction(feature) == 0
                || (self.direction(feature), self.order(feature))
                    == (earlier.direction(feature), earlier.order(feature))
        };
        if !(0..self.directions.len() as u32).all(is_kept) {
            return Some("monotonic_cst");
        }
        let differ = self.interactions.is_some() && self.interactions != earlier.interactions;
        differ.then_some("interaction_cst")
    }

    /// Whether any feature has a monotonic constraint.
    #[inline]
    pub fn is_monotonic(&self) -> bool {
        !self.directions.is_empty()
    }

    /// 1 if the prediction may only rise with a feature, -1 if it may only fall, and otherwise 0.
    #[inline]
    pub(super) fn direction(&self, feature: u32) -> i8 {
        self.directions.get(feature as usize).copied().unwrap_or(0)
    }

    /// The categories of a feature by rising prediction, if it is constrained.
    #[inline]
    pub(super) fn order(&self, feature: u32) -> Option<&[u32]> {
        self.orders.get(&feature).map(Vec::as_slice)
    }

    /// 1 if a split's right side must predict at least what its left does, -1 if at most, or else 0.
    pub(super) fn direction_of_split(&self, condition: &SplitCondition) -> i8 {
        match (&condition.rule, self.order(condition.feature)) {
            (SplitRule::AtMost(f64::INFINITY), _) | (SplitRule::OneOf(_), None) => 0,
            (SplitRule::AtMost(_), _) => self.direction(condition.feature),
            (SplitRule::OneOf(left), Some(order)) => {
                let is_left = |at: usize| i8::from(left.binary_search(&order[at]).is_ok());
                is_left(0) - is_left(order.len() - 1)
            }
        }
    }

    /// Those of the two children of a split, which have these sums. `None` stands for a node that
    /// is as free as the root.
    #[inline]
    pub(super) fn of_children(
        &self,
        parent: Option<&NodeConstraints>,
        condition: &SplitCondition,
        objective: &Objective,
        sums: [&[u64]; 2],
    ) -> [Option<Box<NodeConstraints>>; 2] {
        if !self.is_monotonic() && self.interactions.is_none() {
            return [None, None];
        }
        let mut child = parent.cloned().unwrap_or_default();
        if let Some(interactions) = &self.interactions
            && child.path.insert(condition.feature)
        {
            child.allowed_features = interactions.allowed_after(&child.path);
        }
        let limits = match self.direction_of_split(condition) {
            0 => [child.limits; 2],
            _ => child.limits.divided(objective, sums),
        };
        limits.map(|limits| Some(Box::new(NodeConstraints { limits, ..child.clone() })))
    }
}

impl Interactions {
    fn of_groups(given: &[Vec<ColumnRef>], schema: &Schema) -> Result<Self> {
        let names = ColumnNames::new(schema.names.as_deref().unwrap_or_default());
        let width = schema.kinds.len();
        let position = |own: &ColumnRef| Ok(own.position(&names, width, "interaction_cst")? as u32);
        let mut groups: BTreeSet<BTreeSet<u32>> = given
            .iter()
            .map(|group| group.iter().map(position).collect())
            .collect::<Result<_>>()?;
        let listed: BTreeSet<u32> = groups.iter().flatten().copied().collect();
        groups.insert((0..width as u32).filter(|feature| !listed.contains(feature)).collect());
        Ok(Self::Groups(groups))
    }

    fn allowed_after(&self, path: &BTreeSet<u32>) -> Option<Arc<[u32]>> {
        match self {
            Self::AtMost(most) => (path.len() >= *most).then(|| path.iter().copied().collect()),
            Self::Groups(groups) => {
                let open = groups.iter().filter(|group| group.is_superset(path));
                Some(open.flatten().copied().collect::<BTreeSet<_>>().into_iter().collect())
            }
        }
    }
}

/// The positions of these categories of a feature. They must be all that it has, each once.
fn category_order(names: &[String], schema: &Schema, feature: usize) -> Result<Vec<u32>> {
    let Kind::Categories(known) = &schema.kinds[feature] else { return Ok(Vec::new()) };
    let refuse = |name: &str, problem: &str| {
        Err(schema.column_error(feature, format!("has the category {}, {problem}", quoted(name))))
    };
    let (lookup, mut is_listed) = (CategoryLookup::default(), vec![false; known.len()]);
    let mut order = Vec::with_capacity(names.len());
    for name in names {
        let Some(position) = lookup.position(known, name) else {
            let problem = "in monotonic_cst, but too few rows of it. Give that parameter when the \
                           rows are prepared, and so outside a search's grid";
            return refuse(name, problem);
        };
        if std::mem::replace(&mut is_listed[position], true) {
            return refuse(name, "which monotonic_cst lists twice");
        }
        order.push(position as u32);
    }
    match is_listed.iter().position(|is_listed| !is_listed) {
        Some(position) => refuse(&known[position], "which its order in monotonic_cst lacks"),
        None if order.is_empty() => Err(schema.column_error(feature, "has no categories".into())),
        None => Ok(order),
    }
}
