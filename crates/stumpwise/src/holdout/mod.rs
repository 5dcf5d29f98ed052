//! Chooses rows to keep out of a fit, for early stopping, calibration and cross-validation.
//!
//! Held-out rows have to be as new to the model as the rows that it will meet later. So rows of one
//! *group*, such as one customer's, stay together, and of rows in time order the latest are held
//! out. Otherwise the folds are random and stratified by class.
//!
//! Folds follow from the seed and the rows' numbers, so they are the same on every back end. Every
//! class keeps a row in training.

mod grouped;
mod stratified;

use std::collections::HashMap;

use stumpwise_model::{Error, Result};

use crate::backend::Client;
use crate::params::Params;
use crate::random::{self, Purpose};
use grouped::GroupedRows;
use stratified::Stratified;

/// Early stopping holds out about this many rows at most: more would not change its decision.
const MAX_VALIDATION_ROWS: f64 = 100_000.0;

/// The group of each row.
pub struct Groups {
    /// By row number. Groups are numbered in the order of their first rows.
    of_rows: Vec<u32>,
    pub count: usize,
}

impl Groups {
    /// Takes any number for each row of the caller's table, of which the back end has `rows`.
    pub fn new(given: &[u64], client: &Client, rows: u64) -> Result<Self> {
        let needed = rows.checked_sub(1).map_or(0, |last| client.position_of(last) + 1);
        // The back end does not know how many rows of weight 0 the table ended with.
        let may_have_more = client.skips_rows();
        if given.len() < needed || (given.len() > needed && !may_have_more) {
            let found = given.len();
            return Err(Error::Data(format!(
                "the table has {needed} rows, but groups has {found}"
            )));
        }
        let mut numbers = HashMap::new();
        let number_of = |row: u64| {
            let next = numbers.len() as u32;
            *numbers.entry(given[client.position_of(row)]).or_insert(next)
        };
        let of_rows = (0..rows).map(number_of).collect();
        Ok(Self { of_rows, count: numbers.len() })
    }

    /// The group of the row with this number.
    pub fn of_row(&self, row: u64) -> u32 {
        self.of_rows[row as usize]
    }
}

/// Which rows may be held out, and how they depend on one another.
#[derive(Clone, Copy)]
pub struct HoldoutPool<'a> {
    /// The number of all rows.
    pub rows: u64,
    /// Those that are held out already, ascending.
    pub excluded: &'a [u64],
    pub groups: Option<&'a Groups>,
    pub is_time_ordered: bool,
    /// A fold takes its share from no more rows than this.
    pub max_rows: usize,
    /// The key of the random choices.
    pub key: u64,
}

/// The rows of a pool, ready to be cut into folds.
pub enum Splitter {
    Independent(Stratified),
    Grouped(GroupedRows),
}

/// One fold's rows, by ascending number.
#[derive(Default)]
pub struct HeldOutRows {
    /// Those that its fit must not see.
    pub left_out: Vec<u64>,
    /// Those of them that it is scored on. That is all, but for earlier folds in time order.
    pub scored: Vec<u64>,
}

impl HoldoutPool<'_> {
    pub fn splitter(self, client: &mut Client) -> Result<Splitter> {
        let numbers = self.numbers();
        Ok(self.splitter_of(client.fetch_classes(&numbers)?, numbers))
    }

    fn is_independent(self) -> bool {
        self.groups.is_none() && !self.is_time_ordered
    }

    /// The rows to consider. A sample will do only if they are independent.
    fn numbers(self) -> Vec<u64> {
        let count = if self.is_independent() { self.max_rows } else { usize::MAX };
        let mut numbers = random::sample(self.rows, count, self.key);
        numbers.retain(|row| self.excluded.binary_search(row).is_err());
        numbers
    }

    fn splitter_of(self, classes: Vec<u32>, numbers: Vec<u64>) -> Splitter {
        match self.is_independent() {
            true => {
                Splitter::Independent(Stratified::new(classes.into_iter().zip(numbers), self.key))
            }
            false => Splitter::Grouped(GroupedRows::new(self, numbers, classes)),
        }
    }

    /// The pool of early stopping.
    pub fn for_early_stopping<'a>(params: &Params, rows: u64) -> HoldoutPool<'a> {
        HoldoutPool {
            rows,
            excluded: &[],
            groups: None,
            is_time_ordered: params.time_ordered,
            max_rows: (MAX_VALIDATION_ROWS / params.validation_fraction) as usize,
            key: Purpose::Validation.key(params.random_state.unwrap_or(0)),
        }
    }

    /// The rows that early stopping holds out.
    pub fn early_stopping_rows(self, client: &mut Client, share: f64) -> Result<Vec<u64>> {
        let held_out = self.splitter(client)?.fold(share, 0).scored;
        if held_out.is_empty() {
            let size = match self.groups {
                Some(groups) => format!("{} groups", groups.count),
                None => format!("{} rows", self.rows),
            };
            return Err(Error::Data(format!(
                "validation_fraction={share} of {size} leaves none for early stopping, as each \
                 class keeps one for training"
            )));
        }
        Ok(held_out)
    }
}

impl Splitter {
    /// A fold of about this share of the rows. For a share of 1/k, the first k folds score
    /// different rows.
    pub fn fold(&self, share: f64, fold: usize) -> HeldOutRows {
        match self {
            Self::Independent(rows) => {
                let scored = rows.fold(share, fold);
                HeldOutRows { left_out: scored.clone(), scored }
            }
            Self::Grouped(rows) => rows.fold(share, fold),
        }
    }
}

/// The rows that early stopping holds out if it is given no groups, found without a back end.
pub fn early_stopping_rows(
    params: &Params,
    rows: usize,
    class_of: impl Fn(usize) -> u32,
) -> Vec<u64> {
    let pool = HoldoutPool::for_early_stopping(params, rows as u64);
    let numbers = pool.numbers();
    let classes = numbers.iter().map(|&row| class_of(row as usize)).collect();
    pool.splitter_of(classes, numbers).fold(params.validation_fraction, 0).scored
}

/// The union of two ascending lists that have no row in common.
pub fn union(first: &[u64], second: &[u64]) -> Vec<u64> {
    let mut both = [first, second].concat();
    both.sort();
    both
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn splitter(groups: Option<&Groups>, is_time_ordered: bool, classes: &[u32]) -> Splitter {
        let rows = classes.len() as u64;
        let pool =
            HoldoutPool { rows, excluded: &[], groups, is_time_ordered, max_rows: 1 << 20, key: 7 };
        pool.splitter_of(classes.to_vec(), pool.numbers())
    }

    #[test]
    fn rows_in_time_order_are_scored_only_after_all_that_are_trained_on() {
        let classes: Vec<u32> = (0..100).map(|row| row % 2).collect();
        let splitter = splitter(None, true, &classes);
        for (fold, first) in [(0, 80), (1, 60), (2, 40)] {
            let rows = splitter.fold(0.2, fold);
            assert_eq!(rows.scored, Vec::from_iter(first..first + 20));
            assert_eq!(rows.left_out, Vec::from_iter(first..100));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(300))]

        #[test]
        fn groups_stay_whole_and_every_class_is_trained_on(
            rows in prop::collection::vec((0..30u32, 0..4u32), 2..200),
            is_time_ordered: bool,
            folds in 2..6usize,
        ) {
            let (of_rows, classes): (Vec<u32>, Vec<u32>) = rows.into_iter().unzip();
            let groups = Groups { of_rows, count: 30 };
            let splitter = splitter(Some(&groups), is_time_ordered, &classes);
            let mut scored_before = BTreeSet::new();
            for fold in 0..folds {
                let HeldOutRows { left_out, scored } = splitter.fold(1.0 / folds as f64, fold);
                let trained = || (0..classes.len()).filter(|&row| !left_out.contains(&(row as u64)));
                let trained_groups: BTreeSet<_> = trained().map(|row| groups.of_rows[row]).collect();
                for &row in &left_out {
                    prop_assert!(!trained_groups.contains(&groups.of_rows[row as usize]));
                }
                let trained_classes: BTreeSet<_> = trained().map(|row| classes[row]).collect();
                prop_assert_eq!(trained_classes, classes.iter().copied().collect());
                let group_count = BTreeSet::from_iter(&groups.of_rows).len();
                for row in scored {
                    prop_assert!(left_out.contains(&row));
                    prop_assert!(scored_before.insert(row) || group_count < folds);
                }
            }
        }
    }
}
