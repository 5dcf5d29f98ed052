//! The host's end of a back end: it sends steps, and gives their replies typed and checked.
//!
//! Where a step is a round trip, it saves some in two ways. A step whose reply is not needed yet waits
//! for the next one. And the root's histogram is built in the same trip as the step after which
//! its sums are settled, and kept here until the next tree asks for it.

use std::ops::Range;

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Dataset, Error, Result};

use super::reply_shape::FitShape;
use super::step::Request;
use super::{
    Backend, Binning, BuildHistograms, CoarseHistograms, FetchRows, HistogramJob, HistogramSpec,
    LeftChildCounts, LocalRows, Location, PartitionNodes, Reply, RootCounts, StartFit, Step,
    out_of_order,
};

/// All training code reaches its rows through one of these.
pub(crate) struct Client<'a> {
    backend: &'a mut dyn Backend,
    fit: Option<FitShape<'a>>,
    /// Steps that go with the next one.
    postponed: Vec<Step>,
    /// The reply to a postponed partition, until it is taken.
    postponed_counts: Option<LeftChildCounts>,
    early_root: Option<EarlyRoot>,
}

/// The root's histogram, for a fit that has it built ahead of each tree.
struct EarlyRoot {
    spec: HistogramSpec,
    /// Whether a step is the one that settles the root's sums for the next tree.
    settles_sums: fn(&Step) -> bool,
    /// The coarse cells, from such a step until any other changes the rows.
    cells: Option<CoarseHistograms>,
}

impl<'a> Client<'a> {
    /// Until [`Client::start_fit`], it serves only the steps that need no fit.
    pub fn new(backend: &'a mut dyn Backend) -> Self {
        Self::of_fit(backend, None)
    }

    fn of_fit(backend: &'a mut dyn Backend, fit: Option<FitShape<'a>>) -> Self {
        Self { backend, fit, postponed: Vec::new(), postponed_counts: None, early_root: None }
    }

    /// Begins a fit on rows that have these bins.
    pub fn start_fit(&mut self, step: StartFit, binning: &'a Binning) -> Result<RootCounts> {
        self.fit = Some(FitShape {
            binning,
            features: 0..binning.features.len(),
            channels: step.channels,
            active_classes: step.active_classes(),
            scores_per_row: step.scores_per_row,
        });
        self.send(step)
    }

    /// Carries out a step.
    pub fn send<R: Request>(&mut self, step: R) -> Result<R::Reply> {
        let step = step.into();
        if self.postponed.is_empty() && self.early_root.is_none() {
            return self.send_step(&step)?.try_into();
        }
        self.send_steps(vec![step])?.remove(0).try_into()
    }

    /// Carries out a step whose reply is not needed, no later than the next one.
    pub fn send_with_next<R: Request>(&mut self, step: R) -> Result<()> {
        if self.location() == Location::Host {
            return self.send(step).map(drop);
        }
        self.postponed.push(step.into());
        Ok(())
    }

    /// Carries out a partition with the next step. Its reply must be taken before another tree begins.
    pub fn postpone_partition(&mut self, step: PartitionNodes) {
        self.postponed.push(step.into());
    }

    /// The reply to the postponed partition, which is sent now if no step has followed it.
    pub fn take_postponed_counts(&mut self) -> Result<LeftChildCounts> {
        if self.postponed_counts.is_none() {
            self.send_steps(Vec::new())?;
        }
        self.postponed_counts.take().ok_or_else(out_of_order)
    }

    /// From now on, each step that `settles_sums` also builds this histogram of the root.
    pub fn build_root_early(&mut self, spec: HistogramSpec, settles_sums: fn(&Step) -> bool) {
        self.early_root = Some(EarlyRoot { spec, settles_sums, cells: None });
    }

    /// The root's histogram, if it was built early and still holds.
    pub fn take_early_root(&mut self) -> Option<CoarseHistograms> {
        self.early_root.as_mut()?.cells.take()
    }

    /// As [`Client::send`], for a step that is only borrowed. Nothing travels with it, so it is for
    /// the middle of a round, when no step is postponed and the root's histogram has been taken.
    pub fn send_step(&mut self, step: &Step) -> Result<Reply> {
        check_interrupt()?;
        let reply = self.backend.execute(step)?;
        self.check(step, &reply)?;
        Ok(reply)
    }

    /// Carries out a tuple of steps in order, in one round trip, and gives a tuple of replies.
    pub fn send_batch<B: StepBatch>(&mut self, batch: B) -> Result<B::Replies> {
        B::typed_replies(self.send_steps(batch.into_steps())?)
    }

    /// As [`Client::send_batch`], for a list of steps that is made at run time.
    pub fn send_steps(&mut self, own: Vec<Step>) -> Result<Vec<Reply>> {
        check_interrupt()?;
        let mut steps = std::mem::take(&mut self.postponed);
        let asked = steps.len()..steps.len() + own.len();
        steps.extend(own);
        if let Some(root) = &mut self.early_root
            && let Some(last_change) = steps.iter().rfind(|step| !step.only_reads())
        {
            root.cells = None;
            if (root.settles_sums)(last_change) {
                let jobs = vec![HistogramJob::Direct(root.spec)];
                steps.push(BuildHistograms { jobs, release: Vec::new() }.into());
            }
        }
        let mut replies = self.backend.execute_batch(&steps)?;
        if replies.len() != steps.len() {
            return Err(Error::Backend("a batch of steps did not get one reply for each".into()));
        }
        steps.iter().zip(&replies).try_for_each(|(step, reply)| self.check(step, reply))?;
        if let Some(root) = &mut self.early_root
            && let Some(cells) = replies.drain(asked.end..).next()
        {
            root.cells = Some(cells.try_into()?);
        }
        for reply in replies.drain(..asked.start) {
            if let Reply::LeftChildCounts(counts) = reply {
                self.postponed_counts = Some(counts);
            }
        }
        Ok(replies)
    }

    fn check(&self, step: &Step, reply: &Reply) -> Result<()> {
        if step.accepts(reply, self.fit.as_ref()) {
            return Ok(());
        }
        Err(Error::Backend(format!("the reply to {} has the wrong kind or length", step.name())))
    }

    /// A client for each feature block, or else one for all features.
    pub fn split_by_features(&mut self) -> Vec<Client<'_>> {
        debug_assert!(self.postponed.is_empty(), "a round sends a step before it searches");
        if self.feature_block_count() <= 1 {
            return vec![Client::of_fit(self.backend, self.fit.clone())];
        }
        let blocks = self.backend.feature_blocks().into_iter();
        let clients = blocks.map(|block| {
            let fit = self.fit.clone().map(|fit| FitShape { features: block.features, ..fit });
            Client::of_fit(block.backend, fit)
        });
        clients.collect()
    }

    /// The number of feature blocks, which is 0 for a back end that does not offer any.
    pub fn feature_block_count(&mut self) -> usize {
        self.backend.feature_blocks().len()
    }

    /// The features that this client's histograms cover.
    pub fn features(&self) -> Range<usize> {
        self.fit.as_ref().map_or(0..0, |fit| fit.features.clone())
    }

    /// See [`Backend::local_rows`].
    pub fn local_rows(&mut self) -> Option<&mut dyn LocalRows> {
        self.backend.local_rows()
    }

    pub fn location(&self) -> Location {
        self.backend.location()
    }

    /// An encoded copy of the rows with these numbers.
    pub fn fetch_rows(&mut self, rows: Vec<u64>) -> Result<Dataset<'static>> {
        Ok(self.send(FetchRows { rows, with_features: true })?.into_dataset())
    }

    /// The same without their features.
    pub fn fetch_targets(&mut self, rows: Vec<u64>) -> Result<Dataset<'static>> {
        Ok(self.send(FetchRows { rows, with_features: false })?.into_dataset())
    }

    /// Their classes, as positions in the schema. In regression all are of class 0.
    pub fn fetch_classes(&mut self, rows: &[u64]) -> Result<Vec<u32>> {
        let mut classes = self.fetch_targets(rows.to_vec())?.target().codes().to_vec();
        classes.resize(rows.len(), 0);
        Ok(classes)
    }

    /// Whether any row of the caller's table has no number, for having a sample weight of 0.
    pub fn skips_rows(&self) -> bool {
        self.backend.kept_rows().is_some()
    }

    /// Where the row with this number is in the caller's table.
    pub fn position_of(&self, row: u64) -> usize {
        self.backend.kept_rows().map_or(row as usize, |kept| kept[row as usize] as usize)
    }

    /// The numbers of the rows at these positions in the caller's table. Rows of sample weight 0
    /// have none, and are left out.
    pub fn row_numbers(&self, positions: &[u32]) -> Vec<u64> {
        let number = |position: &u32| match self.backend.kept_rows() {
            Some(kept) => kept.binary_search(position).ok().map(|number| number as u64),
            None => Some(u64::from(*position)),
        };
        positions.iter().filter_map(number).collect()
    }
}

/// A tuple of steps.
pub(crate) trait StepBatch {
    /// The tuple of their replies.
    type Replies;

    fn into_steps(self) -> Vec<Step>;

    fn typed_replies(replies: Vec<Reply>) -> Result<Self::Replies>;
}

macro_rules! step_batch {
    ($($name:ident: $step:ident),+) => {
        impl<$($step: Request),+> StepBatch for ($($step,)+) {
            type Replies = ($($step::Reply,)+);

            fn into_steps(self) -> Vec<Step> {
                let ($($name,)+) = self;
                vec![$($name.into()),+]
            }

            fn typed_replies(replies: Vec<Reply>) -> Result<Self::Replies> {
                let Ok([$($name),+]) = <[Reply; _]>::try_from(replies) else {
                    let problem = "a batch of steps did not get one reply for each";
                    return Err(Error::Backend(problem.into()));
                };
                Ok(($($name.try_into()?,)+))
            }
        }
    };
}

step_batch!(first: A, second: B);
step_batch!(first: A, second: B, third: C);
