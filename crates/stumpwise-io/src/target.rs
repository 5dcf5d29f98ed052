//! Turns the target's column into classes or numbers.

use foldhash::HashSet;
use stumpwise::{Column, Error, Label, Result, Schema, Target, Task, limits};

use crate::categories::Categories;
use crate::error::quoted;
use crate::spelling::{Known, number};

/// Whole numbers are taken for classes if there are no more distinct ones than this.
const MOST_NUMBERED_CLASSES: usize = 30;

/// The target of a new model, for `task` or else for the task that the column suggests.
pub(crate) fn for_training(column: &Column, rows: usize, task: Option<Task>) -> Result<Target> {
    let are_numbers = match column {
        Column::Categories { names, .. } => names.iter().all(|name| number(name).is_some()),
        _ => true,
    };
    if task == Some(Task::Regression) || task.is_none() && are_numbers {
        let values = values(column, rows)?;
        if task.is_some() || !look_like_classes(&values) {
            return without_total(values);
        }
    }
    classes(column, rows, labels_of)
}

/// The target with its labels spelled as the model's. Labels that the model lacks are kept.
pub(crate) fn for_model(column: &Column, rows: usize, schema: &Schema) -> Result<Target> {
    let Some(labels) = &schema.classes else { return without_total(values(column, rows)?) };
    let known = Known::new(&labels.iter().map(Label::to_string).collect::<Vec<_>>());
    let label = |name: &String| {
        known.position(name).map_or_else(|| Label::Text(name.clone()), |at| labels[at].clone())
    };
    classes(column, rows, |names| names.iter().map(label).collect())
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

/// Refuses a spreadsheet's row of totals, which would be an outlier that outweighs all the data.
fn without_total(values: Vec<f64>) -> Result<Target> {
    if let Some((&last, others)) = values.split_last() {
        let sum: f64 = others.iter().sum();
        // In a short or steeply growing series, a value may be the sum by chance.
        let dwarfs_them = others.iter().all(|other| 5.0 * other.abs() < last.abs());
        if dwarfs_them && (sum - last).abs() < 1e-4 * last.abs() {
            let problem = "holds the total of the rows above it: remove it".into();
            return Err(Error::Row { row: others.len(), problem });
        }
    }
    Ok(Target::Values(values))
}

fn look_like_classes(values: &[f64]) -> bool {
    let mut distinct = HashSet::default();
    let are_few = values.iter().all(|value| {
        distinct.insert((value + 0.0).to_bits());
        distinct.len() <= MOST_NUMBERED_CLASSES
    });
    let are_whole = distinct.iter().all(|&bits| f64::from_bits(bits).fract() == 0.0);
    are_few && (distinct.len() <= 2 || are_whole && 2 * distinct.len() <= values.len())
}

fn classes(
    column: &Column,
    rows: usize,
    labels_of: impl FnOnce(&[String]) -> Vec<Label>,
) -> Result<Target> {
    let mut used = Categories::default();
    used.extend_column(column, rows);
    used.drop_unused();
    let names: Vec<String> = used.names().into_iter().map(String::from).collect();
    limits::check("classes", names.len(), limits::CLASSES)?;
    let mut target = Target::from_labels(labels_of(&names));
    // That has a row for each name, and two names may be one label, as 1 and 1.0 are.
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
        let labels: Vec<Label> = names.iter().map(|name| number(name)).collect::<Option<_>>()?;
        if !labels.iter().any(|label| matches!(label, Label::Float(_))) {
            return Some(labels);
        }
        names.iter().map(|name| name.parse().ok().map(Label::Float)).collect()
    };
    let text = || names.iter().cloned().map(Label::Text).collect();
    numbers().or_else(booleans).unwrap_or_else(text)
}
