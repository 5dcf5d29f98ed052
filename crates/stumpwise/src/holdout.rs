//! Chooses rows to keep out of a fit, for early stopping, calibration and cross-validation.
//!
//! Splits are stratified: each class gives the same share of its rows. They follow from the seed and
//! the rows' numbers, so they are the same on every back end.

use stumpwise_model::{Error, Result};

use crate::backend::Client;
use crate::params::Params;
use crate::random::{self, Purpose, mix};

/// Early stopping holds out no more rows than this: they would not change its decision.
const MAX_VALIDATION_ROWS: f64 = 100_000.0;

/// Which rows may be held out.
#[derive(Clone, Copy)]
pub struct HoldoutPool<'a> {
    /// The number of all rows.
    pub rows: u64,
    /// Those that are held out already, ascending.
    pub excluded: &'a [u64],
    /// Of more rows than this, a random sample is considered.
    pub max_rows: usize,
    /// The key of that sample and of the shuffle.
    pub key: u64,
}

/// Rows by class, and shuffled within each class.
pub struct ShuffledRows(Vec<ShuffledRow>);

/// The order of the fields is the order of the rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ShuffledRow {
    class: u32,
    random_bits: u64,
    number: u64,
}

impl HoldoutPool<'_> {
    /// Shuffles the back end's rows.
    pub fn shuffle(self, client: &mut Client) -> Result<ShuffledRows> {
        let numbers = self.numbers();
        Ok(self.shuffle_classified(client.fetch_classes(&numbers)?, numbers))
    }

    fn numbers(self) -> Vec<u64> {
        let mut numbers = random::sample(self.rows, self.max_rows, self.key);
        numbers.retain(|row| self.excluded.binary_search(row).is_err());
        numbers
    }

    fn shuffle_classified(self, classes: Vec<u32>, numbers: Vec<u64>) -> ShuffledRows {
        // The key is inverted, so that the order is independent of the sample.
        let row =
            |(class, number)| ShuffledRow { class, random_bits: mix(!self.key, number), number };
        let mut rows: Vec<_> = classes.into_iter().zip(numbers).map(row).collect();
        rows.sort_unstable();
        ShuffledRows(rows)
    }
}

impl ShuffledRows {
    /// The numbers of this share of the rows, ascending. For a share of 1/k, the first k folds are
    /// disjoint. Every class keeps a row in training.
    pub fn fold(&self, share: f64, fold: usize) -> Vec<u64> {
        // A row is taken whenever the running count times the share passes a whole number. Each
        // fold starts counting one further on. The 1e-9 makes 3 * (1/3) pass 1.
        let taken_among = |count: usize| (count as f64 * share + 1e-9).floor();
        let (mut position, mut held_out) = (fold, Vec::new());
        for class in self.0.chunk_by(|a, b| a.class == b.class) {
            let counted = class.iter().zip(position..);
            let taken = counted.filter(|&(_, at)| taken_among(at + 1) > taken_among(at));
            held_out.extend(taken.map(|(row, _)| row.number).take(class.len() - 1));
            position += class.len();
        }
        held_out.sort_unstable();
        held_out
    }
}

fn early_stopping_pool<'a>(params: &Params, rows: u64, excluded: &'a [u64]) -> HoldoutPool<'a> {
    HoldoutPool {
        rows,
        excluded,
        max_rows: (MAX_VALIDATION_ROWS / params.validation_fraction) as usize,
        key: Purpose::Validation.key(params.random_state.unwrap_or(0)),
    }
}

/// The rows that early stopping holds out of a back end's `rows` rows, beside those `excluded`.
pub fn choose_early_stopping_rows(
    client: &mut Client,
    params: &Params,
    rows: u64,
    excluded: &[u64],
) -> Result<Vec<u64>> {
    let share = params.validation_fraction;
    let held_out = early_stopping_pool(params, rows, excluded).shuffle(client)?.fold(share, 0);
    if held_out.is_empty() {
        return Err(Error::Data(format!(
            "validation_fraction={share} of {rows} rows leaves none for early stopping, as each \
             class keeps one for training"
        )));
    }
    Ok(held_out)
}

/// The same rows, found without a back end, for diagnostics.
pub fn early_stopping_rows(
    params: &Params,
    rows: usize,
    class_of: impl Fn(usize) -> u32,
) -> Vec<u64> {
    let pool = early_stopping_pool(params, rows as u64, &[]);
    let numbers = pool.numbers();
    let classes = numbers.iter().map(|&row| class_of(row as usize)).collect();
    pool.shuffle_classified(classes, numbers).fold(params.validation_fraction, 0)
}

/// The union of two ascending lists that have no row in common.
pub fn union(first: &[u64], second: &[u64]) -> Vec<u64> {
    let mut both = [first, second].concat();
    both.sort();
    both
}
