//! Turns the `--group` column into the numbers by which a fit keeps rows together.
//!
//! The numbers are those that Python gives the same column, so both hold out the same rows:
//! integers stand for themselves, and other values are numbered in order of first appearance.

use stumpwise::{Column, Error, Result};

use crate::categories::CategoryBuilder;

pub(crate) fn group_numbers(column: &Column, rows: usize) -> Result<Vec<u64>> {
    let mut groups = CategoryBuilder::default();
    groups.extend_from_column(column, rows);
    // A float that is missing arrives as its text.
    let names = groups.names();
    let is_missing = |&code: &u32| names.get(code as usize).is_none_or(|&name| name == "NaN");
    if let Some(row) = groups.codes.iter().position(is_missing) {
        return Err(Error::Row { row, problem: "has a group that is missing".into() });
    }
    groups.drop_unused();
    // `007` is not the integer 7, and a negative one keeps its bits.
    let integer = |name: &str| {
        let value: i128 = name.parse().ok()?;
        let fits = (i64::MIN.into()..=u64::MAX.into()).contains(&value);
        (fits && value.to_string() == name).then_some(value as u64)
    };
    let integers: Option<Vec<u64>> = groups.names().into_iter().map(integer).collect();
    let number = |&code: &u32| integers.as_ref().map_or(code.into(), |all| all[code as usize]);
    Ok(groups.codes.iter().map(number).collect())
}
