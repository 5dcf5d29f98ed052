//! Class labels and category names, to and from Python.

use std::borrow::Cow;
use std::hash::Hash;

use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use numpy::{PyArrayDescrMethods, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::{Label, Schema, Target};
use stumpwise_model::support::{LabelCounts, large_vec};

use crate::model::PyModel;

/// Each cell's position among the distinct cells, and the row where each of those first appears.
type Factors = (Vec<u32>, Vec<usize>);

/// [`Factors`] as arrays.
type FactorArrays<'py> = (Bound<'py, PyArray1<u32>>, Bound<'py, PyArray1<usize>>);

/// Numbers the distinct cells of a contiguous one-dimensional array in one pass.
///
/// Objects are told apart as a dictionary does it, and anything else by its bytes.
#[pyfunction]
pub fn factorize<'py>(cells: Bound<'py, PyUntypedArray>) -> PyResult<FactorArrays<'py>> {
    let py = cells.py();
    let (codes, firsts) = if let Ok(objects) = cells.cast::<PyArray1<Py<PyAny>>>() {
        factorize_objects(objects)?
    } else {
        let bytes: PyReadonlyArray1<u8> = cells.call_method1("view", ("u1",))?.extract()?;
        let bytes = bytes.as_slice()?;
        match cells.dtype().itemsize() {
            1 => factorize_words(bytes.iter().map(|&cell| cell.into())),
            4 => factorize_words(
                bytes.as_chunks().0.iter().map(|cell| u32::from_ne_bytes(*cell).into()),
            ),
            8 => factorize_words(bytes.as_chunks().0.iter().map(|cell| u64::from_ne_bytes(*cell))),
            width => factorize_keys(bytes.chunks_exact(width.max(1))),
        }
    };
    Ok((PyArray1::from_vec(py, codes), firsts.to_pyarray(py)))
}

/// Labels are mostly 0, 1, 2 and so on already, and are then their own positions.
fn factorize_words(words: impl ExactSizeIterator<Item = u64> + Clone) -> Factors {
    if words.clone().take(1024).all(|word| word < 32) {
        let mut codes = large_vec(words.len());
        let mut bits = 0;
        codes.extend(words.clone().map(|word| (bits |= word, word as u32).1));
        let count = codes.iter().max().map_or(0, |&last| last.saturating_add(1));
        let first_of = |code| codes.iter().position(|&other| other == code);
        if let Some(firsts) = (bits < 32).then(|| (0..count).map(first_of).collect()).flatten() {
            return (codes, firsts);
        }
    }
    factorize_keys(words)
}

fn factorize_keys<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Factors {
    let mut known = foldhash::HashMap::default();
    let mut firsts = Vec::new();
    let code_of = |(row, key)| {
        *known.entry(key).or_insert_with(|| {
            firsts.push(row);
            firsts.len() as u32 - 1
        })
    };
    (keys.enumerate().map(code_of).collect(), firsts)
}

fn factorize_objects(cells: &Bound<PyArray1<Py<PyAny>>>) -> PyResult<Factors> {
    let known = PyDict::new(cells.py());
    let (mut codes, mut firsts) = (Vec::with_capacity(cells.len()), Vec::new());
    for (row, cell) in cells.try_iter()?.enumerate() {
        let cell = cell?;
        if let Some(code) = known.get_item(&cell)? {
            codes.push(code.extract()?);
        } else {
            known.set_item(cell, firsts.len())?;
            codes.push(firsts.len() as u32);
            firsts.push(row);
        }
    }
    Ok((codes, firsts))
}

/// A Python `bool`, `int`, `float` or `str` as a label.
pub fn label_of(value: &Bound<PyAny>) -> PyResult<Label> {
    pythonize::depythonize(value).map_err(|_| {
        PyValueError::new_err(format!(
            "Unknown label type: {value:?} is not text, a boolean or a number of up to 64 bits"
        ))
    })
}

/// How the core names a label or a category.
#[pyfunction]
pub fn label_name(value: Bound<PyAny>) -> PyResult<String> {
    Ok(label_of(&value)?.to_string())
}

/// Each label as the model spells its class, or as a new model of these labels would. A label that
/// is no class of the model stays as it is.
#[pyfunction]
pub fn spell_as_classes(labels: Vec<String>, model: Option<&PyModel>) -> Vec<String> {
    let labels: Vec<Label> = labels.into_iter().map(Label::Text).collect();
    let of_new_model = || {
        let counts = LabelCounts::of(&Target::from_labels(labels.iter().cloned()));
        Cow::Owned(Schema { classes: counts.map(|counts| counts.classes()), ..Schema::default() })
    };
    let schema = model.map_or_else(of_new_model, |model| Cow::Borrowed(model.0.schema()));
    let spell = |(label, class): (&Label, Option<usize>)| {
        class.map_or(label, |class| &schema.labels()[class]).to_string()
    };
    labels.iter().zip(schema.class_positions(&labels)).map(spell).collect()
}
