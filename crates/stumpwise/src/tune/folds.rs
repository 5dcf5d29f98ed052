//! The rows that each fold leaves out and is scored on.

use stumpwise_model::{Dataset, Error, Result, limits};

use super::Effort;
use crate::backend::Client;
use crate::holdout::{Groups, HoldoutPool};
use crate::params::Params;
use crate::random::Purpose;

/// How the rows are split for cross-validation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Folds {
    /// Five random folds that keep the class shares. Large tables use only the first few, and for
    /// the default candidates a tall one has a single, smaller fold.
    #[default]
    Auto,
    /// This many random folds that keep the class shares. With `time_ordered`, the rows are cut
    /// into one block more, and each block but the first is scored by a fit to those before it.
    Count(usize),
    /// The caller's own.
    Given(Vec<FoldRows>),
}

/// A fold of the caller's own. Rows in neither list play no part in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoldRows {
    /// The rows to fit, in any order.
    pub train: Vec<u32>,
    /// The rows to score, in any order.
    pub test: Vec<u32>,
}

pub struct Fold {
    /// The positions in the caller's table of the rows that are not fitted, ascending.
    pub held_out: Vec<u32>,
    /// The positions of the rows that are scored, ascending.
    pub tested: Vec<u32>,
    /// Those rows, encoded.
    pub data: Dataset<'static>,
}

impl Folds {
    /// There are none if no row can be spared, as when each is the only one of its class.
    pub(super) fn make(
        self,
        client: &mut Client,
        all: u64,
        params: &Params,
        groups: Option<&[u64]>,
        effort: Effort,
    ) -> Result<Vec<Fold>> {
        let groups = groups.map(|given| Groups::new(given, client, all)).transpose()?;
        let key = Purpose::Validation.key(params.random_state.unwrap_or(0));
        let (count, used, max_rows) = match self {
            Self::Given(splits) if splits.is_empty() => return Err(bad_folds("given no folds")),
            Self::Given(splits) => {
                return splits.into_iter().map(|split| given(client, all, split)).collect();
            }
            Self::Count(count) if count < 2 || count as u64 > all => {
                let expected = format!("at least 2 and at most the number of samples, {all}");
                return Err(Error::Parameter { name: "cv", expected, value: count.to_string() });
            }
            Self::Count(count) => (count, count, limits::ROWS),
            Self::Auto => {
                let Effort { blocks, enough_scored_rows, max_fold_rows, .. } = effort;
                let needed = (enough_scored_rows * blocks as u64).div_ceil(all) as usize;
                (blocks, needed.min(blocks), max_fold_rows * blocks)
            }
        };
        let (groups, is_time_ordered) = (groups.as_ref(), params.time_ordered);
        let pool = HoldoutPool { rows: all, excluded: &[], groups, is_time_ordered, max_rows, key };
        let (splitter, blocks) = (pool.splitter(client)?, count + usize::from(is_time_ordered));
        // With fewer groups than folds, some would come twice.
        let used = groups.map_or(used, |groups| used.min(groups.count));
        let folds = (0..used).map(|fold| splitter.fold(1.0 / blocks as f64, fold));
        let folds = folds.filter(|rows| !rows.scored.is_empty()).map(|rows| {
            let held_out = positions_of(client, &rows.left_out);
            Fold::new(client, held_out, rows.scored)
        });
        folds.collect()
    }
}

impl Fold {
    fn new(client: &mut Client, held_out: Vec<u32>, numbers: Vec<u64>) -> Result<Self> {
        let tested = positions_of(client, &numbers);
        let data = client.fetch_rows(numbers)?;
        Ok(Self { held_out, tested, data })
    }
}

fn positions_of(client: &Client, numbers: &[u64]) -> Vec<u32> {
    numbers.iter().map(|&row| client.position_of(row) as u32).collect()
}

fn bad_folds(value: &str) -> Error {
    let expected = "folds that each have distinct rows of positive weight to fit and to score";
    Error::Parameter { name: "cv", expected: expected.into(), value: value.into() }
}

fn given(client: &mut Client, all: u64, FoldRows { train, test }: FoldRows) -> Result<Fold> {
    let numbers = |mut listed: Vec<u32>| {
        listed.sort_unstable();
        if let Some(pair) = listed.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(bad_folds(&format!("given row {} twice in a fold", pair[0])));
        }
        let numbers = client.row_numbers(&listed);
        match numbers.last() {
            None => Err(bad_folds("given a fold without any")),
            Some(last) if *last >= all => Err(bad_folds(&format!("given row {last} of {all}"))),
            Some(_) => Ok(numbers),
        }
    };
    let (mut train, test) = (numbers(train)?.into_iter().peekable(), numbers(test)?);
    let held_out: Vec<u64> = (0..all).filter(|row| train.next_if_eq(row).is_none()).collect();
    let held_out = positions_of(client, &held_out);
    Fold::new(client, held_out, test)
}
