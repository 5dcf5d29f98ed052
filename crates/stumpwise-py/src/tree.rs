//! One tree as arrays with an entry for each node, for `estimators_`.

use numpy::ndarray::{Array2, ArrayViewMut1, aview1};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::{Combination, Kind, Leaf, LeafValue, Model, Node, Split, SplitRule};

use crate::errors::Result;
use crate::interrupt::interruptibly;
use crate::model::PyModel;
use crate::table::PyTable;

/// scikit-learn's mark in place of a leaf's children.
const NO_CHILD: isize = -1;
/// Its mark in place of a leaf's feature and threshold.
const NO_FEATURE: isize = -2;

/// Whether scikit-learn would have fitted classification trees, whose leaves hold class shares.
fn leaves_hold_classes(model: &Model) -> bool {
    matches!(model.combination(), Combination::WeightedVote | Combination::MeanLogProbability)
}

fn value_count(model: &Model) -> usize {
    match leaves_hold_classes(model) {
        true => model.class_shares().len(),
        false => model.base_scores().len() / model.trees_per_round(),
    }
}

/// A leaf's class shares if the trees are classifiers, and otherwise its scores or its prediction.
fn write_value(model: &Model, leaf: &Leaf, mut value: ArrayViewMut1<f64>) {
    match &leaf.value {
        LeafValue::Values(values) if !leaves_hold_classes(model) => value.assign(&aview1(values)),
        LeafValue::ClassScore { score, .. } => value.fill(*score),
        _ if leaf.class_weights.is_empty() => value.assign(&aview1(model.class_shares())),
        _ => {
            let total: f64 = leaf.class_weights.iter().map(|(_, weight)| weight).sum();
            for &(class, weight) in &leaf.class_weights {
                value[class as usize] = weight / total;
            }
        }
    }
    // The engine picks the class from integer sums, which can differ where their floats are equal.
    // scikit-learn would take the first of such a tie, so the chosen class is nudged ahead.
    if let LeafValue::Class(class) = leaf.value
        && let Some(best_earlier) = value.iter().take(class as usize).copied().reduce(f64::max)
        && let Some(winner) = value.get_mut(class as usize)
    {
        *winner = winner.max(best_earlier.next_up());
    }
}

/// A split's threshold for scikit-learn, and whether its sides must swap. `None` if no threshold
/// on float32 values would send the rows the same way.
fn float32_threshold(model: &Model, split: &Split) -> Option<(f64, bool)> {
    match (&model.schema().kinds[split.condition.feature as usize], &split.condition.rule) {
        (Kind::Number, SplitRule::AtMost(threshold)) if !split.needs_f64 => {
            Some((for_float32(*threshold), false))
        }
        (Kind::Categories(names), SplitRule::OneOf(left)) if names == &["false", "true"] => {
            Some((if left.len() == 1 { 0.5 } else { f64::INFINITY }, !left.contains(&0)))
        }
        _ => None,
    }
}

/// Midway between 1.6 and 1.8 lies 1.7, which other rows may hold, and which float32 rounds to
/// one side. Such a threshold is moved just far enough to keep those rows on their own side.
fn for_float32(threshold: f64) -> f64 {
    let rounded = threshold as f32;
    let decimal: f64 = rounded.to_string().parse().unwrap_or(f64::NAN);
    let is_that_decimal = (decimal - threshold).abs() <= 1e-12 * threshold.abs();
    match (decimal <= threshold, f64::from(rounded) <= threshold) {
        (true, false) if is_that_decimal => rounded.into(),
        (false, true) if is_that_decimal => f64::from(rounded).next_down(),
        _ => threshold,
    }
}

/// One entry of [`tree_arrays`].
#[derive(Clone, Copy)]
struct NodeEntry {
    children: [isize; 2],
    feature: isize,
    threshold: f64,
    missing_left: bool,
    rows: u64,
    weight: f64,
    gain: f64,
    /// The weight times the squared error, as far as the model knows it.
    squared_error: f64,
    height: usize,
}

const EMPTY_LEAF: NodeEntry = NodeEntry {
    children: [NO_CHILD; 2],
    feature: NO_FEATURE,
    threshold: NO_FEATURE as f64,
    missing_left: false,
    rows: 0,
    weight: 0.0,
    gain: 0.0,
    squared_error: 0.0,
    height: 0,
};

/// Each node's entry and value. An inner node holds the sums of its leaves.
fn entries_of(model: &Model, nodes: &[Node]) -> (Vec<NodeEntry>, Array2<f64>) {
    let mut entries = vec![EMPTY_LEAF; nodes.len()];
    let mut values = Array2::zeros((nodes.len(), value_count(model)));
    for (at, node) in nodes.iter().enumerate().rev() {
        entries[at] = match node {
            Node::Leaf(leaf) => {
                write_value(model, leaf, values.row_mut(at));
                let squared_error = leaf.weight * leaf.squared_error.unwrap_or(0.0);
                NodeEntry { rows: leaf.rows, weight: leaf.weight, squared_error, ..EMPTY_LEAF }
            }
            Node::Split(split) => {
                let (threshold, swap) =
                    float32_threshold(model, split).unwrap_or((f64::NAN, false));
                let (first, second) = (at + 1, split.right as usize);
                let children = if swap { [second, first] } else { [first, second] };
                let [left, right] = children.map(|child| entries[child]);
                let weight = left.weight + right.weight;
                let share = if weight > 0.0 { left.weight / weight } else { 0.5 };
                let mean =
                    &values.row(children[0]) * share + &values.row(children[1]) * (1.0 - share);
                values.row_mut(at).assign(&mean);
                NodeEntry {
                    children: children.map(usize::cast_signed),
                    feature: split.condition.feature as isize,
                    threshold,
                    missing_left: split.condition.missing_left != swap,
                    rows: left.rows.saturating_add(right.rows),
                    weight,
                    gain: split.gain,
                    squared_error: split.gain + left.squared_error + right.squared_error,
                    height: 1 + left.height.max(right.height),
                }
            }
        };
    }
    (entries, values)
}

/// The fields of scikit-learn's node type, and each node's `value`, `gain` and weighted
/// `squared_error`. Also the tree's `depth`, and whether it `fits_scikit_learn`, which can then
/// predict with it.
#[pyfunction]
pub fn tree_arrays<'py>(
    py: Python<'py>,
    model: &PyModel,
    number: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let (entries, values) = entries_of(&model.0, &model.tree(number)?.nodes);
    let arrays = PyDict::new(py);
    macro_rules! add {
        ($name:literal, $($field:tt)+) => {
            let field = entries.iter().map(|entry| entry.$($field)+);
            arrays.set_item($name, PyArray1::from_iter(py, field))?
        };
    }
    add!("left_child", children[0]);
    add!("right_child", children[1]);
    add!("feature", feature);
    add!("threshold", threshold);
    add!("missing_go_to_left", missing_left);
    add!("n_node_samples", rows);
    add!("weighted_n_node_samples", weight);
    add!("gain", gain);
    add!("squared_error", squared_error);
    arrays.set_item("value", values.into_pyarray(py))?;
    arrays.set_item("depth", entries.first().map(|root| root.height))?;
    arrays.set_item("fits_scikit_learn", !entries.iter().any(|entry| entry.threshold.is_nan()))?;
    Ok(arrays)
}

/// The `value` of the leaf that each row reaches in one tree.
#[pyfunction]
pub fn leaf_values<'py>(
    py: Python<'py>,
    model: &PyModel,
    number: usize,
    table: &PyTable,
) -> Result<Bound<'py, PyArray2<f64>>> {
    let (tree, model) = (model.tree(number)?, &model.0);
    let encoded = model.schema().encode(table.table().view())?;
    model.check_memory_for_predictions(encoded.rows())?;
    let mut values = Array2::zeros((encoded.rows(), value_count(model)));
    for (row, value) in values.rows_mut().into_iter().enumerate() {
        write_value(model, tree.leaf(|feature| encoded.columns()[feature].get(row)), value);
    }
    Ok(values.into_pyarray(py))
}

/// For each row and tree, the position among the tree's nodes of the leaf that the row reaches.
#[pyfunction]
pub fn leaf_positions<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyArray2<u32>>> {
    Ok(interruptibly(py, n_jobs, |work| model.0.leaf_positions(table.table(), work))?
        .into_pyarray(py))
}
