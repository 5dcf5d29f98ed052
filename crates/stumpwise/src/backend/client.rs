//! The host's end of a back end: it sends steps, and gives their replies typed and checked.

use std::ops::Range;

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Dataset, Error, Result};

use super::reply_shape::FitShape;
use super::step::Request;
use super::{Backend, Binning, FetchRows, Location, Reply, RootCounts, StartFit, Step};

/// All training code reaches its rows through one of these.
pub(crate) struct Client<'a> {
    backend: &'a mut dyn Backend,
    fit: Option<FitShape<'a>>,
}

impl<'a> Client<'a> {
    /// Until [`Client::start_fit`], it serves only the steps that need no fit.
    pub fn new(backend: &'a mut dyn Backend) -> Self {
        Self { backend, fit: None }
    }

    /// Begins a fit on rows that have these bins.
    pub fn start_fit(&mut self, step: StartFit, binning: &'a Binning) -> Result<RootCounts> {
        self.fit = Some(FitShape {
            binning,
            features: 0..binning.features.len(),
            channels: step.channels,
            active_classes: step.active_classes(),
        });
        self.send(step)
    }

    /// Carries out a step.
    pub fn send<R: Request>(&mut self, step: R) -> Result<R::Reply> {
        self.send_step(&step.into())?.try_into()
    }

    /// As [`Client::send`], for a step that several clients send, and so only borrow.
    pub fn send_step(&mut self, step: &Step) -> Result<Reply> {
        check_interrupt()?;
        let reply = self.backend.execute(step)?;
        self.check(step, &reply)?;
        Ok(reply)
    }

    /// Carries out a tuple of steps in order, in one round trip, and gives a tuple of replies.
    pub fn send_batch<B: StepBatch>(&mut self, batch: B) -> Result<B::Replies> {
        B::typed_replies(self.send_steps(&batch.into_steps())?)
    }

    /// As [`Client::send_batch`], for a list of steps that is made at run time.
    pub fn send_steps(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        let replies = self.backend.execute_batch(steps)?;
        if replies.len() != steps.len() {
            return Err(Error::Backend("a batch of steps did not get one reply for each".into()));
        }
        steps.iter().zip(&replies).try_for_each(|(step, reply)| self.check(step, reply))?;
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
        if self.feature_block_count() <= 1 {
            return vec![Client { backend: self.backend, fit: self.fit.clone() }];
        }
        let blocks = self.backend.feature_blocks().into_iter();
        let clients = blocks.map(|block| {
            let fit = self.fit.clone().map(|fit| FitShape { features: block.features, ..fit });
            Client { backend: block.backend, fit }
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
