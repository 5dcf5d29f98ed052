//! Gives a model more classes and categories than it was fitted with, for a warm start.
//!
//! Both are numbered by their place in a sorted list, so a new one renumbers those after it. The
//! rewritten model predicts what the old one did: a new category goes where missing values go, and
//! a new class has no share.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::data::lookup::CategoryLookup;
use crate::{Kind, LeafValue, Model, Node, Schema, SplitCondition, SplitRule, limits};

impl Schema {
    /// Adds the classes and categories of an earlier schema of the same columns, in its
    /// spellings, and takes over its missing markers. `given` is the kind of each column as it
    /// came. One that has no value to tell its kind by takes the earlier one.
    ///
    /// Other differences stay, for [`Model::for_wider_schema`] to refuse.
    pub fn include<'a>(&mut self, earlier: &Self, given: impl Fn(usize) -> Option<&'a Kind>) {
        if self.names != earlier.names || self.kinds.len() != earlier.kinds.len() {
            return;
        }
        self.reading = earlier.reading.clone();
        let markers = earlier.reading.missing_markers();
        for (feature, (kind, old)) in self.kinds.iter_mut().zip(&earlier.kinds).enumerate() {
            match (kind, old) {
                (Kind::Categories(names), Kind::Categories(known)) => {
                    let lookup = CategoryLookup::default();
                    names.retain(|name| {
                        lookup.position(known, name).is_none() && !markers.is_given(name)
                    });
                    names.truncate(limits::CATEGORIES - known.len());
                    names.extend_from_slice(known);
                    names.sort();
                }
                // Format 1 took dates in text for categories.
                (kind @ Kind::Date, Kind::Categories(_)) if given(feature) != Some(&Kind::Date) => {
                    *kind = old.clone()
                }
                (kind, old) if given(feature).is_none() => *kind = old.clone(),
                _ => {}
            }
        }
        if let (Some(labels), Some(known)) = (&mut self.classes, &earlier.classes) {
            // Of equal labels, such as 1 and 1.0, the set keeps the earlier model's.
            let mut all: BTreeSet<_> = known.iter().cloned().collect();
            let positions = earlier.class_positions(labels);
            let new = labels.drain(..).zip(positions).filter(|(_, position)| position.is_none());
            all.extend(new.map(|(label, _)| label));
            labels.extend(all);
        }
    }
}

impl Model {
    /// The same model for a schema that has all its classes and categories, and maybe more. It
    /// gives `None` if the schema differs in any other way, or has a class that would lack its trees.
    pub fn for_wider_schema(&self, wider: &Schema) -> Option<Cow<'_, Self>> {
        let own = &self.schema;
        if own.names != wider.names
            || own.kinds.len() != wider.kinds.len()
            || own.task() != wider.task()
            || (self.trees_per_round() > 1 && own.labels().len() != wider.labels().len())
        {
            return None;
        } else if own.kinds == wider.kinds && own.classes == wider.classes {
            return Some(Cow::Borrowed(self));
        }
        let categories = own.kinds.iter().zip(&wider.kinds).map(|kinds| match kinds {
            (Kind::Categories(old), Kind::Categories(new)) => Renumbering::new(old, new),
            (old, new) => (old == new).then(Renumbering::default),
        });
        let categories: Vec<_> = categories.collect::<Option<_>>()?;
        let classes = Renumbering::new(own.labels(), wider.labels())?;

        let mut model = self.clone();
        (model.schema.kinds, model.schema.classes) = (wider.kinds.clone(), wider.classes.clone());
        // The costs of a new class are not known.
        model.cost_matrix.take_if(|_| own.classes != wider.classes);
        model.class_shares = classes.spread(&self.class_shares);
        classes.rewrite_scores(&mut model.base_scores);
        for node in model.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            match node {
                Node::Split(split) => {
                    categories[split.condition.feature as usize]
                        .rewrite_split(&mut split.condition);
                }
                Node::Leaf(leaf) => {
                    leaf.class_weights
                        .iter_mut()
                        .for_each(|(class, _)| *class = classes.of(*class));
                    match &mut leaf.value {
                        LeafValue::Class(class) | LeafValue::ClassScore { class, .. } => {
                            *class = classes.of(*class)
                        }
                        LeafValue::Values(scores) => classes.rewrite_scores(scores),
                    }
                }
            }
        }
        Some(Cow::Owned(model))
    }
}

/// Where the items of a sorted list are in a longer one.
#[derive(Default)]
struct Renumbering {
    positions: Vec<u32>,
    new_len: usize,
}

impl Renumbering {
    fn new<T: Ord>(old: &[T], new: &[T]) -> Option<Self> {
        let positions = old.iter().map(|item| Some(new.binary_search(item).ok()? as u32));
        Some(Self { positions: positions.collect::<Option<_>>()?, new_len: new.len() })
    }

    fn of(&self, old: u32) -> u32 {
        self.positions[old as usize]
    }

    /// The values in their new places, with 0 in the others.
    fn spread(&self, values: &[f64]) -> Vec<f64> {
        let mut spread = vec![0.0; self.new_len];
        self.positions.iter().zip(values).for_each(|(&at, &value)| spread[at as usize] = value);
        spread
    }

    /// Two classes have one score, the second's lead. With more, each has half of it.
    fn rewrite_scores(&self, scores: &mut Vec<f64>) {
        if self.new_len == self.positions.len() {
            return;
        }
        let by_class = match (&scores[..], self.positions.len()) {
            (_, 1) => vec![0.0; self.new_len],
            (&[lead], _) => self.spread(&[-lead / 2.0, lead / 2.0]),
            (by_class, _) => self.spread(by_class),
        };
        *scores = if self.new_len == 2 { vec![0.0] } else { by_class };
    }

    fn rewrite_split(&self, condition: &mut SplitCondition) {
        let SplitRule::OneOf(left) = &mut condition.rule else { return };
        left.iter_mut().for_each(|category| *category = self.of(*category));
        if condition.missing_left {
            let is_new = |category: &u32| self.positions.binary_search(category).is_err();
            left.extend((0..self.new_len as u32).filter(is_new));
            left.sort_unstable();
        }
    }
}
