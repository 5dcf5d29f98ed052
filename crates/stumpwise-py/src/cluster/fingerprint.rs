//! A checksum that tells whether recomputed rows are the ones that were lost.

use std::hash::{Hash, Hasher};

use stumpwise::{Column, Dataset, Target};
use twox_hash::XxHash64;

/// This many rows stay in the cache while each column is read from them.
const BLOCK: usize = 1024;

/// A hash of every value, target and weight, in their order.
pub fn fingerprint(data: &Dataset) -> u64 {
    let (table, mut hasher) = (data.table(), XxHash64::default());
    let mut dense = Vec::new();
    for column in table.columns() {
        match column {
            Column::Sparse { rows, values } => {
                rows.hash(&mut hasher);
                add_numbers(&mut hasher, values);
            }
            Column::Categories { codes, names } => (codes, names).hash(&mut hasher),
            Column::LargeIntegers(values) => values.hash(&mut hasher),
            _ => dense.push(column),
        }
    }
    let mut values = [0.0; BLOCK];
    for first in (0..table.rows()).step_by(BLOCK) {
        let values = &mut values[..BLOCK.min(table.rows() - first)];
        for column in &dense {
            column.read(first, values);
            add_numbers(&mut hasher, values);
        }
    }
    match data.target() {
        Target::Classes { codes, labels } => {
            codes.hash(&mut hasher);
            labels.iter().for_each(|label| label.to_string().hash(&mut hasher));
        }
        Target::Values(values) => add_numbers(&mut hasher, values),
    }
    add_numbers(&mut hasher, data.weights().unwrap_or_default());
    hasher.finish()
}

fn add_numbers(hasher: &mut XxHash64, numbers: &[f64]) {
    let mut bytes = [[0; 8]; BLOCK];
    for numbers in numbers.chunks(BLOCK) {
        bytes.iter_mut().zip(numbers).for_each(|(bytes, number)| *bytes = number.to_le_bytes());
        hasher.write(bytes[..numbers.len()].as_flattened());
    }
}
