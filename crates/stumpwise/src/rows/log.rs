//! Rebuilds a lost shard from its rows and a log of the steps so far.

use super::{Formula, ROOT, Step, SumJob, Wanted};

/// Those of the logged steps that bring a new shard to the same state, in order.
///
/// Only the latest fit counts, and of its sums, draws and amounts only those of the latest tree.
/// That leaves about one prediction pass over the rows.
pub fn steps_to_replay(log: &[Step]) -> Vec<&Step> {
    // Whether a later step replaces the whole fit, the histograms, the draw, or the amounts.
    let (mut started, mut summed, mut drawn, mut loaded) = (false, false, false, false);
    let mut is_needed = |step: &Step| match step {
        Step::Adopt { .. } | Step::Bin(_) | Step::Arrange(_) => true,
        _ if started || step.only_reads() => false,
        Step::Start(_) => !std::mem::replace(&mut started, true),
        Step::Sum { jobs, .. } => {
            let is_root = matches!(jobs[..], [SumJob::Direct(Wanted { node: ROOT, .. })]);
            let is_needed = !summed;
            summed |= is_root;
            is_needed
        }
        Step::Draw(_) => {
            summed = true;
            !std::mem::replace(&mut drawn, true)
        }
        Step::Load { formula, .. } => {
            (summed, drawn) = (true, true);
            // That formula clamps the scores for good.
            !std::mem::replace(&mut loaded, true) || matches!(formula, Formula::OneVsRest { .. })
        }
        _ => true,
    };
    let mut needed: Vec<_> = log.iter().rev().filter(|step| is_needed(step)).collect();
    needed.reverse();
    needed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::{Reply, Rows, conformance};
    use crate::{CpuRows, Dataset, Result, Threads};

    /// Is lost, and rebuilt from the log, before every seventh step.
    struct Forgetful<'a> {
        data: &'a Dataset<'a>,
        rows: CpuRows<'a>,
        log: Vec<Step>,
    }

    impl Rows for Forgetful<'_> {
        fn execute(&mut self, step: &Step) -> Result<Reply> {
            if self.log.len().is_multiple_of(7) {
                self.rows = CpuRows::new(self.data.view(), Threads::ONE);
                let steps = steps_to_replay(&self.log);
                let sums = steps.iter().filter(|step| matches!(step, Step::Sum { .. }));
                assert!(sums.count() <= 9, "more sums than the deepest tree has levels");
                steps.into_iter().try_for_each(|step| self.rows.execute(step).map(drop))?;
            }
            self.log.push(step.clone());
            self.rows.execute(step)
        }
    }

    #[test]
    fn a_rebuilt_shard_gives_the_same_replies() {
        for case in conformance::cases(300, true).unwrap() {
            let rows = CpuRows::new(case.data.view(), Threads::ONE);
            case.check(Forgetful { data: &case.data, rows, log: Vec::new() }).unwrap();
        }
    }
}
