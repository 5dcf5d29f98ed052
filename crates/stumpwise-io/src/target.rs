//! Turns the target's column into classes or numbers, and infers the task if none is given.
//!
//! The target is for classification if it is text or booleans, has at most two values, or has a
//! few whole numbers that repeat. Other numbers are for regression.

use foldhash::HashSet;
use stumpwise::{Column, Error, Label, Result, Schema, Target, Task, limits};
use stumpwise_model::support::has_leading_zero;

use crate::categories::CategoryBuilder;
use crate::error::quoted;

/// Whole numbers are taken for classes if there are no more distinct ones than this. It admits
/// the 26 letters, and leaves ages and counts to regression.
const MAX_INTEGER_CLASSES: usize = 30;

/// A row of totals is more than this many times as large as any other row. Without that test, a
/// value of a short or steeply growing series could equal the sum of the others by chance.
const TOTAL_MIN_RATIO: f64 = 5.0;

/// How far a total may be from the sum, as a share of it: a spreadsheet saves rounded values.
const TOTAL_TOLERANCE: f64 = 1e-4;

/// The target of a new model, for `task` or else for the task that the column suggests.
pub(crate) fn for_training(column: &Column, rows: usize, task: Option<Task>) -> Result<Target> {
    let are_numbers = match column {
        Column::Categories { names, .. } => names.iter().all(|name| parse_number(name).is_some()),
        _ => true,
    };
    if task == Some(Task::Regression) || task.is_none() && are_numbers {
        let values = values(column, rows)?;
        if task.is_some() || !look_like_classes(&values) {
            return regression_target(values);
        }
    }
    classes(column, rows, labels_of)
}

/// The target with its labels spelled as the model's. Labels that the model lacks are kept.
pub(crate) fn for_model(column: &Column, rows: usize, schema: &Schema) -> Result<Target> {
    let Some(labels) = &schema.classes else { return regression_target(values(column, rows)?) };
    classes(column, rows, |names| {
        let written: Vec<Label> = names.iter().cloned().map(Label::Text).collect();
        let positions = schema.class_positions(&written);
        let spell = |(label, at): (Label, Option<usize>)| at.map_or(label, |at| labels[at].clone());
        written.into_iter().zip(positions).map(spell).collect()
    })
}

/// A column's numbers, which may still be text.
pub(crate) fn values(column: &Column, rows: usize) -> Result<Vec<f64>> {
    let Column::Categories { codes, names } = column else {
        return Ok((0..rows).map(|row| column.get(row)).collect());
    };
    let value = |(row, code): (usize, &u32)| match names.get(*code as usize) {
        None => Ok(f64::NAN),
        Some(name) => name.parse().map_err(|_| Error::Row {
            row,
            problem: format!("has {} where a number is needed", quoted(name)),
        }),
    };
    codes.iter().enumerate().map(value).collect()
}

/// The values as a target. A spreadsheet's last row of totals is refused, because it would be an
/// outlier that outweighs all the data.
fn regression_target(values: Vec<f64>) -> Result<Target> {
    if let Some((&last, others)) = values.split_last() {
        let sum: f64 = others.iter().sum();
        let is_far_larger = others.iter().all(|other| TOTAL_MIN_RATIO * other.abs() < last.abs());
        if is_far_larger && (sum - last).abs() < TOTAL_TOLERANCE * last.abs() {
            let problem = "holds the total of the rows above it: remove it".into();
            return Err(Error::Row { row: others.len(), problem });
        }
    }
    Ok(Target::Values(values))
}

fn look_like_classes(values: &[f64]) -> bool {
    let mut distinct = HashSet::default();
    let are_few = values.iter().all(|value| {
        // Adding zero turns -0.0 into 0.0, which has other bits.
        distinct.insert((value + 0.0).to_bits());
        distinct.len() <= MAX_INTEGER_CLASSES
    });
    let are_whole = distinct.iter().all(|&bits| f64::from_bits(bits).fract() == 0.0);
    let repeat_on_average = 2 * distinct.len() <= values.len();
    are_few && (distinct.len() <= 2 || (are_whole && repeat_on_average))
}

/// A target of classes. `labels_of` gives a label for each distinct name in the column.
fn classes(
    column: &Column,
    rows: usize,
    labels_of: impl FnOnce(&[String]) -> Vec<Label>,
) -> Result<Target> {
    let mut used = CategoryBuilder::default();
    used.extend_from_column(column, rows);
    used.drop_unused();
    let names: Vec<String> = used.names().into_iter().map(String::from).collect();
    limits::check("classes", names.len(), limits::CLASSES)?;
    let mut target = Target::from_labels(labels_of(&names));
    // So far the target has one row for each name, which holds the name's class. Two names may
    // share a class, as `1` and `1.0` do. Look up the class of each real row through its name.
    if let Target::Classes { codes, .. } = &mut target {
        let merged = |&code: &u32| *codes.get(code as usize).unwrap_or(&Column::MISSING);
        *codes = used.codes.iter().map(merged).collect();
    }
    Ok(target)
}

/// Numbers or booleans if all the names are, and otherwise text.
fn labels_of(names: &[String]) -> Vec<Label> {
    let booleans = || names.iter().map(|name| name.parse().ok().map(Label::Bool)).collect();
    let numbers = || {
        let labels: Vec<Label> =
            names.iter().map(|name| parse_number(name)).collect::<Option<_>>()?;
        if !labels.iter().any(|label| matches!(label, Label::Float(_))) {
            return Some(labels);
        }
        names.iter().map(|name| name.parse().ok().map(Label::Float)).collect()
    };
    let text = || names.iter().cloned().map(Label::Text).collect();
    numbers().or_else(booleans).unwrap_or_else(text)
}

/// The number that a name stands for, if it is written as programs write numbers.
fn parse_number(name: &str) -> Option<Label> {
    let digits = name.trim_start_matches(['+', '-']);
    if has_leading_zero(digits) {
        return None;
    }
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return name.parse().map(Label::Int).or(name.parse().map(Label::Unsigned)).ok();
    }
    name.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| Label::Float(value + 0.0))
}
