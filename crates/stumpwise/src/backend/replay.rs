//! Rebuilds a lost shard from its rows and a log of the steps so far.

use super::{HistogramJob, HistogramSpec, ROOT, Step};

/// Those of the logged steps that bring a new shard to the same state, in order.
///
/// Only the latest fit counts, and of its histograms, samples and gradients only those of the
/// latest tree. That leaves about one prediction pass over the rows.
pub fn steps_to_replay(log: &[Step]) -> Vec<&Step> {
    let mut replaced = Replaced::default();
    let mut needed: Vec<_> = log.iter().rev().filter(|step| replaced.needs(step)).collect();
    needed.reverse();
    needed
}

/// The parts of a shard's state that later steps replace, as the log is read from its end.
#[derive(Default)]
struct Replaced {
    fit: bool,
    histograms: bool,
    sample: bool,
    contributions: bool,
    derivatives: bool,
}

impl Replaced {
    /// Whether anything that this step does is still there at the end of the log.
    fn needs(&mut self, step: &Step) -> bool {
        use std::mem::replace;
        match step {
            Step::EncodeTable(_) | Step::BinFeatures(_) | Step::SetBinning(_) => true,
            _ if self.fit || step.only_reads() => false,
            Step::StartFit(_) => !replace(&mut self.fit, true),
            Step::BuildHistograms(build) => {
                let begins_tree = matches!(
                    build.jobs[..],
                    [HistogramJob::Direct(HistogramSpec { node: ROOT, .. })]
                );
                let is_needed = !self.histograms;
                self.histograms |= begins_tree;
                is_needed
            }
            Step::SampleRows(_) => {
                self.histograms = true;
                !replace(&mut self.sample, true)
            }
            Step::ComputeGradients(_) => {
                (self.histograms, self.sample) = (true, true);
                let is_needed = !replace(&mut self.contributions, true);
                // It may read the derivatives that were kept before it.
                self.derivatives &= !is_needed;
                is_needed
            }
            Step::EvaluateLoss(_) => !replace(&mut self.derivatives, true),
            // Each of these clamps the scores for good, so none can be skipped.
            Step::ComputeOneVsRestWeights(_) => {
                (self.histograms, self.sample) = (true, true);
                true
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use stumpwise_model::{Dataset, Result, Threads};

    use super::*;
    use crate::backend::{Backend, Reply};
    use crate::conformance;
    use crate::cpu::CpuBackend;

    /// Is lost, and rebuilt from the log, before every seventh step.
    struct Forgetful<'a> {
        data: &'a Dataset<'a>,
        backend: CpuBackend<'a>,
        log: Vec<Step>,
    }

    impl Backend for Forgetful<'_> {
        fn execute(&mut self, step: &Step) -> Result<Reply> {
            if self.log.len().is_multiple_of(7) {
                self.backend = CpuBackend::new(self.data.view(), Threads::ONE);
                let steps = steps_to_replay(&self.log);
                let builds = steps.iter().filter(|step| matches!(step, Step::BuildHistograms(_)));
                assert!(builds.count() <= 9, "more histograms than the deepest tree has levels");
                steps.into_iter().try_for_each(|step| self.backend.execute(step).map(drop))?;
            }
            self.log.push(step.clone());
            self.backend.execute(step)
        }

        fn kept_rows(&self) -> Option<&[u32]> {
            self.backend.kept_rows()
        }
    }

    #[test]
    fn a_rebuilt_shard_gives_the_same_replies() {
        for case in conformance::cases(300, true).unwrap() {
            let backend = CpuBackend::new(case.data.view(), Threads::ONE);
            case.check(Forgetful { data: &case.data, backend, log: Vec::new() }).unwrap();
        }
    }
}
