//! The rows that calibration folds leave out.

use stumpwise_model::Result;

use crate::backend::Client;
use crate::boost::{FitSpec, ValidationRows};
use crate::holdout::{HeldOutRows, HoldoutPool, union};
use crate::random::Purpose;

/// If a fold holds out fewer rows or groups than this, there are several.
/// `python -m benchmarks.calibration` measures the values in this file.
const MIN_HELD_OUT_ROWS: f64 = 80.0;
const SEVERAL_FOLDS: usize = 3;

/// The share of the rows that a fold leaves out: the smaller where that gives enough rows, since its
/// fit is then more like the model.
const ENOUGH_HELD_OUT_ROWS: f64 = 400.0;
const SMALL_SHARE: f64 = 0.1;
const LARGE_SHARE: f64 = 0.2;

/// A short fold has so few rounds that its rows times its rounds are this share of the model's, but
/// no fewer than the least below, or else all.
const SHORT_FOLD_WORK: f64 = 0.27;
const MIN_SHORT_ROUNDS: usize = 15;

/// No more rows than this are considered for holding out.
const MAX_POOL_ROWS: usize = 100_000;

pub struct CalibrationFolds {
    folds: Vec<CalibrationFold>,
    held_out_share: f64,
}

struct CalibrationFold {
    /// All rows that its fit leaves out, with those that the model leaves out too.
    held_out: Vec<u64>,
    /// Those of them that the model trains on. The fit is scored on these.
    scored: Vec<u64>,
}

impl CalibrationFolds {
    /// The folds for the model that `spec` describes.
    pub fn choose(client: &mut Client, spec: FitSpec) -> Result<Self> {
        let available =
            super::independent_rows(spec, spec.prepared.rows - spec.held_out.len() as u64);
        let one_is_enough = available * SMALL_SHARE >= ENOUGH_HELD_OUT_ROWS;
        let share = if one_is_enough { SMALL_SHARE } else { LARGE_SHARE };
        let count = if share * available < MIN_HELD_OUT_ROWS { SEVERAL_FOLDS } else { 1 };
        let pool = HoldoutPool {
            rows: spec.prepared.rows,
            excluded: spec.held_out,
            groups: spec.groups,
            is_time_ordered: spec.params.time_ordered,
            max_rows: MAX_POOL_ROWS,
            key: Purpose::Calibration.key(spec.params.seed),
        };
        let splitter = pool.splitter(client)?;
        let fold = |at: usize| {
            let HeldOutRows { left_out, scored } = splitter.fold(share, at);
            CalibrationFold { held_out: union(spec.held_out, &left_out), scored }
        };
        Ok(Self { folds: (0..count).map(fold).collect(), held_out_share: share })
    }

    /// The rounds of a short fold for a model of this many.
    pub fn short_rounds(&self, rounds: usize) -> usize {
        let wanted = SHORT_FOLD_WORK / (1.0 - self.held_out_share) * rounds as f64;
        (wanted.round() as usize).max(MIN_SHORT_ROUNDS).min(rounds)
    }

    /// Each fold's fit, which is otherwise that of `spec`.
    pub fn specs<'a>(&'a self, spec: FitSpec<'a>) -> impl Iterator<Item = FitSpec<'a>> {
        self.folds.iter().map(move |fold| FitSpec {
            held_out: &fold.held_out,
            validation: ValidationRows::HeldOut(&fold.scored),
            warm_start: None,
            is_calibration_fold: true,
            ..spec
        })
    }
}
