//! AdaBoost.MH (Schapire and Singer, 1999): real and gentle AdaBoost for many classes.
//!
//! Every row has a weight for each class, on the question whether it is of that class. The back
//! end keeps the logarithms of those weights as its scores.

use super::variant::{Fate, Fitted, Problem, Round, Variant, Verdict};
use super::{Panel, Setup};
use crate::rows::{Formula, Rows, Step};
use crate::tree::Objective;
use crate::{Output, Result, WeightBounds, math};

const UNBOUNDED: (f64, f64) = (f64::MIN, f64::MAX);

pub struct OneVsRest {
    /// The problem under the current weights.
    problem: Problem,
    /// The logarithm of the mean factor on the starting weights.
    log_mean: f64,
}

impl OneVsRest {
    pub fn new(rows: &mut dyn Rows, setup: &Setup) -> Result<Self> {
        Self::load(rows, setup, UNBOUNDED, 0.0)
    }

    /// Has the rows work out their weights, from scores clamped to the bounds and at most `top`.
    fn load(rows: &mut dyn Rows, setup: &Setup, (low, high): (f64, f64), top: f64) -> Result<Self> {
        let groups = setup.classes.len();
        let factors = setup.factors.iter().map(|factor| factor * setup.unit).collect();
        let root = rows
            .execute(&Step::Load { formula: Formula::OneVsRest { low, high, top }, factors })?
            .into_sums();
        let total: f64 = root[..2 * groups].iter().map(|&sum| sum as f64).sum();
        let objective = Objective::of_classes(
            setup.channels,
            setup.job.params.criterion,
            vec![1.0 / total; 2 * groups],
        );
        let problem = Problem { objective, root, row_scales: vec![groups as f64 / total; groups] };
        Ok(Self {
            problem,
            log_mean: top + math::ln(total / (setup.starting_weight() * groups as f64)),
        })
    }
}

impl Variant for OneVsRest {
    fn pose(&mut self, _: &mut dyn Rows, _: Option<&Panel>) -> Result<Problem> {
        Ok(self.problem.clone())
    }

    fn output(&self, round: Round, problem: &Problem, sums: &[u64]) -> Output {
        let (scale, smoothing) = (
            problem.objective.scales[0],
            round.setup.smoothing() / round.setup.classes.len() as f64,
        );
        let log_odds = |&[against, in_favour]: &[u64; 2]| {
            round.log_odds(against as f64 * scale, in_favour as f64 * scale, smoothing)
        };
        round.output_of(sums.as_chunks::<2>().0.iter().map(log_odds))
    }

    /// The error is the weighted Hamming loss on the rows that the tree was fitted to.
    fn judge(&mut self, _: &mut dyn Rows, round: Round, fitted: &mut Fitted) -> Result<Verdict> {
        let pairs = fitted.leaves.iter().flat_map(|leaf| leaf.sums.as_chunks::<2>().0);
        let (wrong, all) = pairs.fold((0.0, 0.0), |(wrong, all), &[a, b]| {
            (wrong + a.min(b) as f64, all + a as f64 + b as f64)
        });
        let fate = if round.says_nothing(fitted, 1.0) { Fate::Useless } else { Fate::Useful };
        Ok(Verdict { vote: 1.0, error: wrong / all.max(1.0), fate })
    }

    fn update(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        fitted: &Fitted,
        _: f64,
    ) -> Result<f64> {
        let mut values = Vec::new();
        fitted.outputs.iter().for_each(|output| round.group_scores(output, 1.0, &mut values));
        values.iter_mut().for_each(|log_odds| *log_odds /= 2.0);
        let top =
            rows.execute(&Step::Shift { leaves: fitted.nodes(), values })?.largest.unwrap_or(0.0);
        let before = self.log_mean;
        *self = Self::load(rows, round.setup, UNBOUNDED, top)?;
        let log_normalizer = self.log_mean - before;
        if let Some(WeightBounds(low, high)) = round.setup.job.params.weight_bounds {
            let low = if low > 0.0 {
                self.log_mean + math::ln(low.max(f64::MIN_POSITIVE))
            } else {
                f64::MIN
            };
            let high = self.log_mean + math::ln(high);
            *self = Self::load(rows, round.setup, (low, high), top.min(high).max(low))?;
        }
        Ok(log_normalizer)
    }
}
