//! One tree as arrays with an entry for each node, for `estimators_`.

use numpy::ndarray::{Array2, ArrayViewMut1, aview1};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::{Algorithm, Kind, Leaf, Model, Node, Output, Rule, Split};

use crate::errors::Result;
use crate::model::PyModel;
use crate::table::PyTable;

/// scikit-learn's mark in place of a leaf's children.
const NO_CHILD: isize = -1;
/// Its mark in place of a leaf's feature and threshold.
const NO_FEATURE: isize = -2;

fn leaves_hold_classes(model: &Model) -> bool {
    matches!(model.algorithm(), Algorithm::Samme | Algorithm::SammeR)
}

fn value_count(model: &Model) -> usize {
    if leaves_hold_classes(model) { model.class_shares().len() } else { model.base_scores().len() }
}

/// A leaf's class shares for SAMME and SAMME.R, and otherwise its scores or its prediction.
fn write_value(model: &Model, leaf: &Leaf, mut value: ArrayViewMut1<f64>) {
    match &leaf.output {
        Output::Values(values) if !leaves_hold_classes(model) => value.assign(&aview1(values)),
        _ if leaf.class_weights.is_empty() => value.assign(&aview1(model.class_shares())),
        _ => {
            let total: f64 = leaf.class_weights.iter().map(|(_, weight)| weight).sum();
            for &(class, weight) in &leaf.class_weights {
                value[class as usize] = weight / total;
            }
        }
    }
    // The engine's sums are finer than floats, so its winner can look like a tie.
    if let Output::Class(class) = leaf.output
        && let Some(rival) = value.iter().take(class as usize).copied().reduce(f64::max)
        && let Some(winner) = value.get_mut(class as usize)
    {
        *winner = winner.max(rival.next_up());
    }
}

/// A split as scikit-learn would hold it, or `None` if that would send some row the wrong way.
fn plain_split(model: &Model, split: &Split) -> Option<f64> {
    match (&model.schema().kinds[split.test.feature as usize], &split.test.left) {
        (Kind::Number, Rule::AtMost(threshold)) => Some(*threshold),
        _ => None,
    }
}

/// The fields of scikit-learn's node type, each node's `value` and `gain`, and whether the tree
/// is `plain` enough for scikit-learn to predict with. Inner nodes hold the sums of their leaves.
#[pyfunction]
pub fn tree_arrays<'py>(
    py: Python<'py>,
    model: &PyModel,
    round: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let (nodes, model) = (&model.tree(round)?.nodes, &model.0);
    let count = nodes.len();
    let (mut left, mut right) = (vec![NO_CHILD; count], vec![NO_CHILD; count]);
    let (mut feature, mut threshold) = (vec![NO_FEATURE; count], vec![NO_FEATURE as f64; count]);
    let (mut missing_left, mut rows) = (vec![0u8; count], vec![0u64; count]);
    let (mut weight, mut gain, mut height) = (vec![0.0; count], vec![0.0; count], vec![0; count]);
    let mut value = Array2::zeros((count, value_count(model)));
    let mut plain = true;
    for (at, node) in nodes.iter().enumerate().rev() {
        match node {
            Node::Leaf(leaf) => {
                (rows[at], weight[at]) = (leaf.rows, leaf.weight);
                write_value(model, leaf, value.row_mut(at));
            }
            Node::Split(split) => {
                let (l, r) = (at + 1, split.right as usize);
                (left[at], right[at]) = (l as isize, r as isize);
                (feature[at], gain[at]) = (split.test.feature as isize, split.gain);
                missing_left[at] = split.test.missing_left.into();
                let cut = plain_split(model, split);
                plain &= cut.is_some();
                threshold[at] = cut.unwrap_or(f64::NAN);
                (rows[at], weight[at]) = (rows[l].saturating_add(rows[r]), weight[l] + weight[r]);
                height[at] = 1 + usize::max(height[l], height[r]);
                let share = if weight[at] > 0.0 { weight[l] / weight[at] } else { 0.5 };
                let mean = &value.row(l) * share + &value.row(r) * (1.0 - share);
                value.row_mut(at).assign(&mean);
            }
        }
    }
    let arrays = PyDict::new(py);
    arrays.set_item("left_child", left.into_pyarray(py))?;
    arrays.set_item("right_child", right.into_pyarray(py))?;
    arrays.set_item("feature", feature.into_pyarray(py))?;
    arrays.set_item("threshold", threshold.into_pyarray(py))?;
    arrays.set_item("missing_go_to_left", missing_left.into_pyarray(py))?;
    arrays.set_item("n_node_samples", rows.into_pyarray(py))?;
    arrays.set_item("weighted_n_node_samples", weight.into_pyarray(py))?;
    arrays.set_item("value", value.into_pyarray(py))?;
    arrays.set_item("gain", gain.into_pyarray(py))?;
    arrays.set_item("depth", height.first())?;
    arrays.set_item("plain", plain)?;
    Ok(arrays)
}

/// The `value` of the leaf that each row reaches in one round's tree.
#[pyfunction]
pub fn leaf_values<'py>(
    py: Python<'py>,
    model: &PyModel,
    round: usize,
    table: &PyTable,
) -> Result<Bound<'py, PyArray2<f64>>> {
    let (tree, model) = (model.tree(round)?, &model.0);
    let encoded = model.schema().encode(table.table().view())?;
    let mut values = Array2::zeros((encoded.rows(), value_count(model)));
    for (row, value) in values.rows_mut().into_iter().enumerate() {
        write_value(model, tree.leaf(|feature| encoded.columns()[feature].get(row)), value);
    }
    Ok(values.into_pyarray(py))
}
