//! Writes LightGBM's text format, version 4.
//!
//! A tree of that format adds to one score, and the trees take the scores in turn. The leaves are
//! scaled, so that LightGBM's raw score is the log odds of our probabilities.

use std::collections::HashSet;

use serde_json::Value;
use stumpwise_model::text::quoted;
use stumpwise_model::{Model, Result};

use crate::lowering::{
    Child, Feature, FlatTree, Input, Leaf, Lowered, Node, Output, Test, refusal,
};
use crate::{bit_set, join};

const FORMAT: &str = "LightGBM";
/// LightGBM reads a number up to this size as zero.
const ZERO: f64 = 1e-35_f32 as f64;
/// Stands for an infinite score. Tools that read the file as float32 can still hold it.
const CERTAIN: f64 = 1e30;
/// The counts of a tree's leaves add up to this. SHAP values go by the counts, which are 32-bit
/// integers, so they hold the covers and not the rows.
const TOTAL_COUNT: f64 = 1e9;

/// The text of a file from which `lightgbm.Booster` predicts the model's probabilities or values.
pub fn to_lightgbm(model: &Model) -> Result<String> {
    let lowered = Lowered::new(model, FORMAT)?;
    let Objective { name, scores, factor } = Objective::of(&lowered)?;
    lowered.trees().try_for_each(|tree| check(&lowered.features, &tree))?;
    let categories: Vec<_> = lowered.features.iter().map(FrameCategories::of).collect();
    let by_score: Vec<Vec<_>> =
        scores.iter().map(|&(score, _)| lowered.terms_of_score(score).collect()).collect();
    let nothing = Node::Leaf(Leaf { first_score: 0, values: vec![0.0], cover: 1.0 });
    let mut trees = Vec::new();
    for round in 0..by_score.iter().map(Vec::len).fold(1, usize::max) {
        for (terms, (_, base)) in by_score.iter().zip(&scores) {
            let tree = terms.get(round).map(|term| term.to_tree());
            let base = if round == 0 { *base } else { 0.0 };
            let value = |leaf: &Leaf| match factor * (base + leaf.values[0]) {
                infinite if infinite.is_infinite() => CERTAIN.copysign(infinite),
                value => value,
            };
            let flat = tree.as_deref().unwrap_or(&nothing).flatten();
            let (splits, nodes) = (split_lines(&flat, &categories), node_lines(&flat, value));
            trees.push(format!(
                "Tree={}\n{splits}{nodes}is_linear=0\nshrinkage=1\n\n\n",
                trees.len()
            ));
        }
    }
    let lists: Vec<_> = categories.iter().flatten().map(|list| &list.values).collect();
    Ok(format!(
        "tree\nversion=v4\nnum_class={count}\nnum_tree_per_iteration={count}\nlabel_index=0\n\
         max_feature_idx={}\nobjective={name}\nfeature_names={}\nfeature_infos={}\n\
         tree_sizes={}\n\n{}end of trees\n\npandas_categorical:{}\n",
        lowered.features.len() - 1,
        plain_names(&lowered.features).join(" "),
        join(categories.iter().map(feature_info), " "),
        join(trees.iter().map(String::len), " "),
        trees.concat(),
        serde_json::json!(lists),
        count = scores.len(),
    ))
}

/// What the user should hear if [`to_lightgbm`] has to leave a part of the model out.
pub fn lightgbm_warning(model: &Model) -> Option<&'static str> {
    model.cost_matrix().map(|_| {
        "LightGBM's format gives probabilities and no labels, so it cannot hold cost_matrix. To \
         predict as the model does, multiply them by that matrix and take the least."
    })
}

struct Objective {
    name: String,
    /// The position and the base of each score that LightGBM keeps.
    scores: Vec<(usize, f64)>,
    factor: f64,
}

impl Objective {
    fn of(Lowered { output, base, .. }: &Lowered) -> Result<Self> {
        let all = base.iter().copied().enumerate().collect();
        let binary = "binary sigmoid:1".to_owned();
        let (name, scores, factor) = match (output, &base[..]) {
            (Output::Median { .. }, _) => {
                let reason = "R2 takes a weighted median of its trees, and LightGBM can only add \
                              them; fit with algorithm=\"gradient\"";
                return Err(refusal(FORMAT, reason));
            }
            (Output::Value, _) => ("regression".into(), all, 1.0),
            (Output::Exponential, _) => ("poisson".into(), all, 1.0),
            (Output::Classes { .. }, [_]) => (binary, vec![(0, f64::INFINITY)], 1.0),
            (Output::Classes { factor, .. }, [first, second]) => {
                (binary, vec![(1, second - first)], *factor)
            }
            (Output::Classes { factor, .. }, _) => {
                (format!("multiclass num_class:{}", base.len()), all, *factor)
            }
        };
        Ok(Self { name, scores, factor })
    }
}

/// Refuses a split at which LightGBM would send some rows the wrong way.
fn check(features: &[Feature], tree: &Node) -> Result<()> {
    for split in tree.flatten().splits.iter().map(|flat| flat.split) {
        let Test::AtMost { threshold, or_missing } = split.test else { continue };
        let Feature { name, markers, .. } = &features[split.feature];
        let problem = match markers.iter().find(|&&marker| split.test.passes(marker) != or_missing)
        {
            Some(marker) => format!(
                "takes {marker} for a missing value, where LightGBM takes only NaN; \
                 train on a table that has gaps in its place"
            ),
            None if threshold != 0.0 && threshold.abs() <= ZERO => format!(
                "is split at {threshold:e}, and LightGBM takes numbers up to 1e-35 for zero; \
                 scale it before training"
            ),
            None => continue,
        };
        return Err(refusal(FORMAT, format_args!("the feature {} {problem}", quoted(name))));
    }
    Ok(())
}

/// The values by which LightGBM turns a category column of pandas into codes.
struct FrameCategories {
    /// The names, and then as numbers those that are numbers. The model does not record which of
    /// the two its frame held, and LightGBM would take the other for a missing value.
    values: Vec<Value>,
    /// Our code for each value.
    codes: Vec<u32>,
}

impl FrameCategories {
    fn of(feature: &Feature) -> Option<Self> {
        let Input::Categories(names) = &feature.input else { return None };
        let as_number = |name: &String| match (name.parse::<i64>(), name.parse::<f64>()) {
            (Ok(whole), _) if whole.to_string() == *name => Some(Value::from(whole)),
            (_, Ok(real)) if real.fract().abs() > 0.0 && real.to_string() == *name => {
                Some(real.into())
            }
            _ => None,
        };
        let texts = names.iter().map(|name| Value::from(name.as_str())).zip(0..);
        let numbers =
            names.iter().zip(0..).filter_map(|(name, code)| Some((as_number(name)?, code)));
        let (values, codes) = texts.chain(numbers).unzip();
        Some(Self { values, codes })
    }

    fn positions_of(&self, codes: &[u32]) -> Vec<u32> {
        let is_wanted = |&at: &u32| codes.binary_search(&self.codes[at as usize]).is_ok();
        (0..self.codes.len() as u32).filter(is_wanted).collect()
    }
}

fn feature_info(categories: &Option<FrameCategories>) -> String {
    match categories {
        Some(list) => join(-1..list.values.len() as i64, ":"),
        None => "[-inf:inf]".into(),
    }
}

/// Distinct names with `_` for each space or mark, which the format has no way to escape.
fn plain_names(features: &[Feature]) -> Vec<String> {
    let is_mark = |letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter);
    let is_plain = |name: &str| !name.is_empty() && !name.contains(is_mark);
    let names = || features.iter().map(|feature| &feature.name);
    let mut taken: HashSet<String> = names().filter(|name| is_plain(name)).cloned().collect();
    let plain = |name: &String| {
        let mut plain = name.replace(is_mark, "_");
        while !is_plain(name) && (plain.is_empty() || !taken.insert(plain.clone())) {
            plain.push('_');
        }
        plain
    };
    names().map(plain).collect()
}

fn line<T: ToString>(key: &str, values: impl IntoIterator<Item = T>) -> String {
    format!("{key}={}\n", join(values, " "))
}

fn digits(value: f64) -> String {
    format!("{value:?}")
}

/// The shape of a tree, and what its splits test.
fn split_lines(tree: &FlatTree, categories: &[Option<FrameCategories>]) -> String {
    const CATEGORICAL: u8 = 1;
    const MISSING_GOES_LEFT: u8 = 2;
    const NAN_IS_MISSING: u8 = 8;
    let (mut thresholds, mut decisions) = (Vec::new(), Vec::new());
    let (mut set_starts, mut set_words) = (vec![0], Vec::new());
    let splits = || tree.splits.iter().map(|flat| flat.split);
    for split in splits() {
        match (&split.test, &categories[split.feature]) {
            (&Test::AtMost { threshold, or_missing }, _) => {
                thresholds.push(digits(threshold));
                decisions.push(NAN_IS_MISSING | if or_missing { MISSING_GOES_LEFT } else { 0 });
            }
            (Test::OneOf(codes), list) => {
                let positions = list.as_ref().expect("sets are of categories").positions_of(codes);
                thresholds.push((set_starts.len() - 1).to_string());
                decisions.push(NAN_IS_MISSING | CATEGORICAL);
                set_words.extend(bit_set(&positions, 32));
                set_starts.push(set_words.len());
            }
        }
    }
    let children = |side: usize| tree.splits.iter().map(move |flat| flat.children[side].signed());
    let gains = splits().map(|split| format!("{:?}", (split.gain as f32).clamp(0.0, f32::MAX)));
    let mut lines = vec![
        line("num_leaves", [tree.leaves.len()]),
        line("num_cat", [set_starts.len() - 1]),
        line("split_feature", splits().map(|split| split.feature)),
        line("split_gain", gains),
        line("threshold", thresholds),
        line("decision_type", decisions),
        line("left_child", children(0)),
        line("right_child", children(1)),
    ];
    if !set_words.is_empty() {
        lines.extend([line("cat_boundaries", set_starts), line("cat_threshold", set_words)]);
    }
    lines.concat()
}

/// The value and the count of each leaf, and their mean and sum under each split.
fn node_lines(tree: &FlatTree, value: impl Fn(&Leaf) -> f64) -> String {
    #[derive(Clone, Copy, Default)]
    struct Total {
        value: f64,
        count: f64,
    }
    let cover = tree.leaves.iter().map(|leaf| leaf.cover).sum::<f64>().max(f64::MIN_POSITIVE);
    let count = |leaf: &Leaf| (leaf.cover / cover * TOTAL_COUNT).round().max(1.0);
    let leaves: Vec<_> =
        tree.leaves.iter().map(|leaf| Total { value: value(leaf), count: count(leaf) }).collect();
    let mut inner = vec![Total::default(); tree.splits.len()];
    for (position, split) in tree.splits.iter().enumerate().rev() {
        let [left, right] = split.children.map(|child| match child {
            Child::Split(at) => inner[at],
            Child::Leaf(at) => leaves[at],
        });
        let count = left.count + right.count;
        let value = left.count / count * left.value + right.count / count * right.value;
        inner[position] = Total { value, count };
    }
    let lines = |kind: &str, totals: &[Total]| {
        let column = |name: &str, cell: fn(&Total) -> String| {
            line(&format!("{kind}_{name}"), totals.iter().map(cell))
        };
        column("value", |total| digits(total.value))
            + &column("weight", |total| digits(total.count / TOTAL_COUNT))
            + &column("count", |total| total.count.to_string())
    };
    lines("leaf", &leaves) + &lines("internal", &inner)
}
