//! The rows that each fold leaves out and is scored on.

use crate::random::Purpose;
use crate::rows::{Rows, Step};
use crate::train::hold_out::Candidates;
use crate::train::numbers_of;
use crate::{Dataset, Error, Params, Result, limits};

const USUAL_FOLDS: usize = 5;

/// By default, folds are added only until they hold this many rows.
const ENOUGH_ROWS: u64 = 4_000;

/// By default, a fold holds no more rows than this: more would not change the choice.
const MOST_ROWS: usize = 100_000;

/// How the rows are split for cross-validation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Folds {
    /// Five random folds that keep the class shares. Large tables use only the first few.
    #[default]
    Auto,
    /// This many random folds that keep the class shares.
    Count(usize),
    /// The caller's own.
    Given(Vec<Split>),
}

/// A fold of the caller's own. Rows in neither list play no part in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The rows to fit, in any order.
    pub train: Vec<u32>,
    /// The rows to score, in any order.
    pub test: Vec<u32>,
}

pub struct Fold {
    /// The caller's numbers of the rows that are not fitted, ascending.
    pub held_out: Vec<u32>,
    /// The caller's numbers of the rows that are scored, ascending.
    pub tested: Vec<u32>,
    /// Those rows, encoded.
    pub data: Dataset<'static>,
}

impl Folds {
    pub(super) fn make(self, rows: &mut dyn Rows, all: u64, params: &Params) -> Result<Vec<Fold>> {
        let key = Purpose::Validation.key(params.random_state.unwrap_or(0));
        let (count, used, most) = match self {
            Self::Given(splits) if splits.is_empty() => return Err(bad_folds("given no folds")),
            Self::Given(splits) => {
                return splits.into_iter().map(|split| given(rows, all, split)).collect();
            }
            Self::Count(count) if count < 2 || count as u64 > all => {
                let expected = format!("at least 2 and at most the number of samples, {all}");
                return Err(Error::Parameter { name: "cv", expected, value: count.to_string() });
            }
            Self::Count(count) => (count, count, limits::ROWS),
            Self::Auto => {
                let needed = (ENOUGH_ROWS * USUAL_FOLDS as u64).div_ceil(all) as usize;
                (USUAL_FOLDS, needed.min(USUAL_FOLDS), MOST_ROWS * USUAL_FOLDS)
            }
        };
        let candidates = Candidates::draw(rows, all, most, &[], key)?;
        let tested = (0..used).map(|fold| candidates.fold(1.0 / count as f64, fold));
        let folds = tested.filter(|tested| !tested.is_empty()).map(|tested| {
            let held_out = callers_numbers(&tested, rows.kept_rows());
            Fold::new(rows, held_out, tested)
        });
        let folds = folds.collect::<Result<Vec<_>>>()?;
        if folds.is_empty() {
            let problem = "cross-validation needs more than one sample, and of the same class if \
                           there are classes";
            return Err(Error::Data(problem.into()));
        }
        Ok(folds)
    }
}

impl Fold {
    fn new(rows: &mut dyn Rows, held_out: Vec<u32>, numbers: Vec<u64>) -> Result<Self> {
        let tested = callers_numbers(&numbers, rows.kept_rows());
        let data = rows.execute(&Step::Fetch { rows: numbers, features: true })?.into_rows()?;
        Ok(Self { held_out, tested, data })
    }
}

fn callers_numbers(numbers: &[u64], kept: Option<&[u32]>) -> Vec<u32> {
    numbers.iter().map(|&row| kept.map_or(row as u32, |kept| kept[row as usize])).collect()
}

fn bad_folds(value: &str) -> Error {
    let expected = "folds that each have distinct rows of positive weight to fit and to score";
    Error::Parameter { name: "cv", expected: expected.into(), value: value.into() }
}

fn given(rows: &mut dyn Rows, all: u64, Split { train, test }: Split) -> Result<Fold> {
    let numbers = |mut listed: Vec<u32>| {
        listed.sort_unstable();
        if let Some(pair) = listed.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(bad_folds(&format!("given row {} twice in a fold", pair[0])));
        }
        let numbers = numbers_of(&listed, rows.kept_rows());
        match numbers.last() {
            None => Err(bad_folds("given a fold without any")),
            Some(last) if *last >= all => Err(bad_folds(&format!("given row {last} of {all}"))),
            Some(_) => Ok(numbers),
        }
    };
    let (mut train, test) = (numbers(train)?.into_iter().peekable(), numbers(test)?);
    let held_out: Vec<u64> = (0..all).filter(|row| train.next_if_eq(row).is_none()).collect();
    let held_out = callers_numbers(&held_out, rows.kept_rows());
    Fold::new(rows, held_out, test)
}
