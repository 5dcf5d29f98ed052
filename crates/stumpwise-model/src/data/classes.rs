//! Turns a target's labels into a model's classes, and finds them again in later targets.
//!
//! Labels that differ only in their Unicode form are one class. No others are merged, since `hid`
//! and `hId` may be two vowels, but the user is told of those that look like slips.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::lookup::CategoryLookup;
use super::spelling::composed;
use super::{Label, Schema, Target};
use crate::text::{counted, quoted};
use crate::{Error, Result};

/// A label is taken for a slip if one that looks like it has at least this many times its rows.
const COMMON_TO_RARE: u64 = 5;

/// Marks that are typed by habit or accident. Signs such as `<`, `+` and `#` carry meaning.
const PUNCTUATION: [char; 13] = ['.', ',', ';', ':', '!', '?', '\'', '"', '`', '’', '_', '-', ' '];

/// How many rows of a target hold each label. Only text is counted, and other labels have 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelCounts(BTreeMap<Label, u64>);

impl LabelCounts {
    /// `None` for regression.
    pub fn of(target: &Target) -> Option<Self> {
        let Target::Classes { codes, labels } = target else { return None };
        let mut counts = vec![0; labels.len()];
        if labels.iter().any(|label| matches!(label, Label::Text(_))) {
            codes.iter().for_each(|&code| counts[code as usize] += 1);
        }
        let mut all = Self(BTreeMap::new());
        labels.iter().zip(counts).for_each(|(label, count)| all.add(label.clone(), count));
        Some(all)
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(label, count)| self.add(label, count));
    }

    fn add(&mut self, label: Label, count: u64) {
        *self.0.entry(label).or_default() += count;
    }

    /// The classes, sorted.
    pub fn classes(&self) -> Vec<Label> {
        self.by_class().0.into_keys().collect()
    }

    /// A class that is written in several forms takes the composed one. If it is written in one, it
    /// keeps that, so that predictions equal the labels.
    fn by_class(&self) -> Self {
        let composed_label = |label: &Label| match label {
            Label::Text(text) => Label::Text(composed(text).into_owned()),
            other => other.clone(),
        };
        let mut forms = Self(BTreeMap::new());
        self.0.keys().for_each(|label| forms.add(composed_label(label), 1));
        let mut classes = Self(BTreeMap::new());
        for (label, &count) in &self.0 {
            let class = Some(composed_label(label)).filter(|class| forms.0[class] > 1);
            classes.add(class.unwrap_or_else(|| label.clone()), count);
        }
        classes
    }

    /// A warning for each label that differs from a common one only by case or punctuation.
    pub fn warnings(&self) -> Vec<String> {
        let classes = self.by_class();
        let mut look_alikes: BTreeMap<String, Vec<Class>> = BTreeMap::new();
        for (label, &rows) in &classes.0 {
            if let Label::Text(name) = label
                && rows > 0
            {
                look_alikes.entry(outline(name)).or_default().push(Class { name, rows });
            }
        }
        look_alikes.remove("");
        let mut warnings = Vec::new();
        for mut group in look_alikes.into_values() {
            group.sort_by_key(|class| std::cmp::Reverse(class.rows));
            let slips = group[1..].iter().filter(|class| class.looks_like_slip_for(&group[0]));
            warnings.extend(slips.map(|slip| {
                format!(
                    "The label {slip} differs from {} only by case, spaces or punctuation. \
                     They are two classes: correct it if they are one.",
                    group[0]
                )
            }));
        }
        warnings
    }
}

struct Class<'a> {
    name: &'a str,
    rows: u64,
}

impl Class<'_> {
    fn looks_like_slip_for(&self, common: &Self) -> bool {
        // Two files that were joined may differ by an outer space or a full stop, in any proportion.
        let [own, other] = [self, common].map(|class| class.name.trim().trim_end_matches('.'));
        own == other || COMMON_TO_RARE * self.rows <= common.rows
    }
}

impl std::fmt::Display for Class<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", quoted(self.name), counted(self.rows as usize, "row", "rows"))
    }
}

/// A label in lower case, without the punctuation that makes no difference to its meaning.
fn outline(name: &str) -> String {
    // NFKC turns the fullwidth letters of an East Asian keyboard into ordinary ones.
    let letters: Vec<char> = name.trim().to_lowercase().nfkc().collect();
    let is_kept = |&at: &usize| {
        let (before, after) = (at.checked_sub(1).map(|at| letters[at]), letters.get(at + 1));
        // The marks in `1.5`, `-1` and the grade `A-` do make one.
        let is_in_number = letters[at] != ' ' && after.is_some_and(char::is_ascii_digit);
        let is_sign = letters[at] == '-' && (before.is_none() || after.is_none());
        !PUNCTUATION.contains(&letters[at]) || is_in_number || is_sign
    };
    (0..letters.len()).filter(is_kept).map(|at| letters[at]).collect()
}

impl Schema {
    /// For each label, the position of its class. One that is not a class as it stands may be one
    /// in another spelling, as `" yes"` is `"yes"` and the text `"1.0"` is the number 1.
    pub fn class_positions(&self, labels: &[Label]) -> Vec<Option<usize>> {
        let classes = self.labels();
        let mut positions: Vec<_> =
            labels.iter().map(|label| classes.binary_search(label).ok()).collect();
        if positions.contains(&None) {
            let by_name: BTreeMap<String, usize> =
                classes.iter().map(Label::to_string).zip(0..).collect();
            let names: Vec<String> = by_name.keys().cloned().collect();
            let lookup = CategoryLookup::default();
            for (label, position) in labels.iter().zip(&mut positions) {
                let by_spelling =
                    || Some(by_name[&names[lookup.position(&names, &label.to_string())?]]);
                *position = position.or_else(by_spelling);
            }
        }
        positions
    }

    /// The target with its classes numbered as the schema numbers them.
    pub fn encode_target(&self, target: Target) -> Result<Target> {
        match (target, &self.classes) {
            (Target::Values(values), None) => Ok(Target::Values(values)),
            (Target::Classes { mut codes, labels }, Some(classes)) => {
                let positions = self.class_positions(&labels);
                for (row, code) in codes.iter_mut().enumerate() {
                    let Some(Some(position)) = positions.get(*code as usize) else {
                        let label =
                            labels.get(*code as usize).map(Label::to_string).unwrap_or_default();
                        let problem = format!(
                            "has the label {label:?}, which is not one of the model's classes"
                        );
                        return Err(Error::Row { row, problem });
                    };
                    *code = *position as u32;
                }
                Ok(Target::Classes { codes, labels: classes.clone() })
            }
            (target, _) => Err(Error::Data(format!(
                "the model is for {}, but the target is for {}",
                self.task(),
                target.task()
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(rows_by_label: &[(&str, usize)]) -> LabelCounts {
        let cells =
            rows_by_label.iter().flat_map(|&(label, rows)| std::iter::repeat_n(label, rows));
        LabelCounts::of(&Target::from_labels(cells)).unwrap()
    }

    #[test]
    fn two_unicode_forms_are_one_class_and_one_form_is_kept() {
        let (composed, decomposed) = ("caf\u{e9}", "cafe\u{301}");
        assert_eq!(counts(&[(decomposed, 9)]).classes(), [decomposed.into()]);
        let both = counts(&[(decomposed, 9), (composed, 1)]);
        assert_eq!((both.classes(), both.warnings()), (vec![composed.into()], vec![]));
    }

    #[test]
    fn fullwidth_letters_are_a_slip() {
        assert!(counts(&[("left", 9), ("ｌｅｆｔ", 1)]).warnings()[0].contains("ｌｅｆｔ"));
    }

    #[test]
    fn slips_are_named_and_real_classes_are_not() {
        let warns =
            |common, other, rows| !counts(&[(common, 100), (other, rows)]).warnings().is_empty();
        for (common, slip) in [("up", "UP"), ("up", "up!"), ("no show", "No-show"), ("a", "'a'")] {
            assert!(warns(common, slip, 2), "{slip}");
        }
        assert!(warns(">50K", ">50K.", 50) && warns("up", "up ", 100));
        assert!(!warns("hid", "hId", 100) && !warns("hid", "hId", 60));
        for (common, real) in
            [("<=50K", ">50K"), ("A", "A-"), ("C", "C++"), ("15", "1.5"), (".", ",")]
        {
            assert!(!warns(common, real, 2), "{real}");
        }
    }
}
