//! The beginning of a fit: which rows and classes take part, and with what weights.

use crate::params::CheckedParams;
use crate::random::{self, Purpose};
use crate::rows::{Channels, NO_GROUP, ROOT, Rows, Start, Step, fetch_classes};
use crate::train::Prepared;
use crate::tree::Twig;
use crate::{
    Algorithm, ClassWeight, Error, Label, Model, Result, RowCount, StopReason, Task, Threads,
};

/// What is to be fitted.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub params: &'a CheckedParams,
    pub prepared: &'a Prepared,
    /// Ascending.
    pub held_out: &'a [u64],
    pub warm_start: Option<&'a Model>,
    /// Whether the fit only serves to calibrate another.
    pub is_twin: bool,
    pub threads: Threads,
}

/// What stays the same through a fit.
pub struct Setup<'a> {
    pub job: Job<'a>,
    pub channels: Channels,
    /// Each class's group, or [`NO_GROUP`].
    pub groups: Vec<u16>,
    /// Each group's class.
    pub classes: Vec<usize>,
    /// Each group's class weight, of which the largest is 1.
    pub factors: Vec<f64>,
    /// Each group's original weight, in units.
    pub covers: Vec<u64>,
    /// What a row of the largest original weight starts with.
    pub unit: f64,
    root_tally: Vec<u64>,
}

impl<'a> Setup<'a> {
    /// Puts the rows in their starting state, and returns the model without rounds.
    pub fn start(rows: &mut dyn Rows, job: Job<'a>) -> Result<(Self, Model)> {
        let labels = job.prepared.schema.labels();
        let mut asked = class_factors(job.params.class_weight.as_ref(), labels)?;
        // Sums then stay below 2^58, which leaves room for weights to grow and rows to repeat.
        let unit = ((1u64 << 58) / job.prepared.rows.next_power_of_two()) as f64;
        loop {
            let classes: Vec<usize> =
                (0..asked.len()).filter(|&class| asked[class] > 0.0).collect();
            if classes.is_empty() {
                return Err(Error::Data(
                    "no rows are left to train on: their weights or class weights are all zero"
                        .into(),
                ));
            }
            let group_of =
                |class| classes.binary_search(&class).map_or(NO_GROUP, |group| group as u16);
            let groups: Vec<u16> = (0..asked.len()).map(group_of).collect();
            let (channels, scores) = channels(job, classes.len());
            let start = Start {
                held_out: job.held_out.to_vec(),
                groups: groups.clone(),
                unit,
                channels,
                scores: vec![0.0; scores],
            };
            let mut sums = rows.execute(&Step::Start(start))?.sums;
            let (covers, mut root_tally) =
                (sums.pop().unwrap_or_default(), sums.pop().unwrap_or_default());
            if root_tally.contains(&0) {
                classes
                    .iter()
                    .zip(&root_tally)
                    .filter(|(_, rows)| **rows == 0)
                    .for_each(|(&class, _)| asked[class] = 0.0);
                continue;
            }
            root_tally.push(covers.iter().sum());
            let is_balanced = job.params.class_weight == Some(ClassWeight::Balanced);
            let factor = |(&class, &cover): (&usize, &u64)| {
                if is_balanced { 1.0 / cover as f64 } else { asked[class] }
            };
            let mut factors: Vec<f64> = classes.iter().zip(&covers).map(factor).collect();
            let largest = factors.iter().fold(0.0, |a: f64, &b| a.max(b));
            factors.iter_mut().for_each(|factor| *factor = (*factor / largest).max(1e-100));
            let setup = Self { job, channels, groups, classes, factors, covers, unit, root_tally };
            let model = setup.empty_model();
            return Ok((setup, model));
        }
    }

    /// Each group's share of the starting weight.
    pub fn shares(&self) -> Vec<f64> {
        let total = self.starting_weight();
        self.covers
            .iter()
            .zip(&self.factors)
            .map(|(&cover, factor)| cover as f64 * factor / total)
            .collect()
    }

    /// The starting weight of all training rows, in units.
    pub fn starting_weight(&self) -> f64 {
        self.covers.iter().zip(&self.factors).map(|(&cover, factor)| cover as f64 * factor).sum()
    }

    /// The root, with these sums.
    pub fn root(&self, sums: Vec<u64>) -> Twig {
        Twig { node: ROOT, sums, tally: self.root_tally.clone() }
    }

    /// The number of training rows in each group.
    pub fn group_rows(&self) -> &[u64] {
        &self.root_tally[..self.classes.len()]
    }

    pub fn training_rows(&self) -> u64 {
        self.group_rows().iter().sum()
    }

    /// What real AdaBoost adds to both sides of its ratio, as a share of all weight: one row's.
    /// That is the lightest row's, so that a weight of 3 acts as three copies do.
    pub fn smoothing(&self) -> f64 {
        let lightest =
            self.job.prepared.lightest * self.unit / self.root_tally[self.classes.len()] as f64;
        lightest.max(0.01 / self.training_rows() as f64)
    }

    /// A keyed sample of about `count` rows that are not held out.
    pub fn sample(&self, count: usize) -> Vec<u64> {
        let mut rows = random::sample(
            self.job.prepared.rows,
            count,
            Purpose::Sample.key(self.job.params.seed),
        );
        rows.retain(|row| self.job.held_out.binary_search(row).is_err());
        rows
    }

    /// The groups of the rows with these numbers.
    pub fn groups_of(&self, rows: &mut dyn Rows, numbers: &[u64]) -> Result<Vec<u16>> {
        Ok(fetch_classes(rows, numbers)?.iter().map(|&class| self.groups[class as usize]).collect())
    }

    /// The factor on the weights of a class's rows, which is 0 if it takes no part.
    pub fn class_factor(&self, class: u32) -> f64 {
        self.factors.get(usize::from(self.groups[class as usize])).copied().unwrap_or(0.0)
    }

    fn empty_model(&self) -> Model {
        let schema = (*self.job.prepared.schema).clone();
        let mut class_shares = vec![0.0; schema.labels().len()];
        if schema.task() == Task::Classification {
            self.classes
                .iter()
                .zip(self.shares())
                .for_each(|(&class, share)| class_shares[class] = share);
        }
        Model {
            format_version: Model::FORMAT_VERSION,
            params: (**self.job.params).clone(),
            schema,
            base_scores: vec![0.0; if class_shares.len() > 2 { class_shares.len() } else { 1 }],
            class_shares,
            probability_factor: 1.0,
            stop_reason: StopReason::Interrupted,
            validation_loss: Vec::new(),
            trees: Vec::new(),
            prepared: Default::default(),
        }
    }
}

/// The channels of a fit with this many groups, and the number of scores that a row needs.
fn channels(job: Job, groups: usize) -> (Channels, usize) {
    let params = job.params;
    let outputs = if groups > 2 { groups } else { 1 };
    match params.algorithm {
        Algorithm::R2 => (Channels::Newton { outputs }, outputs),
        _ if !params.reweights() => (Channels::Newton { outputs }, outputs),
        Algorithm::Real | Algorithm::Gentle | Algorithm::Gradient if groups > 2 => {
            (Channels::OneVsRest { groups }, groups)
        }
        _ => (
            Channels::Groups {
                groups,
                counted: params.draws_rows() || params.min_samples_leaf != RowCount::Count(1),
            },
            0,
        ),
    }
}

/// The factor that `class_weight` names for each class. Regression has one class.
pub fn class_factors(class_weight: Option<&ClassWeight>, labels: &[Label]) -> Result<Vec<f64>> {
    let mut factors = vec![1.0; labels.len().max(1)];
    if let Some(ClassWeight::ByLabel(named)) = class_weight {
        for (name, &factor) in named {
            let as_value = serde_json::from_str::<Label>(&name.to_lowercase())
                .ok()
                .filter(|label| !matches!(label, Label::Text(_)));
            let as_text = labels.iter().position(|label| label.to_string() == *name);
            let class = as_text.or_else(|| labels.binary_search(&as_value?).ok());
            let unknown = || Error::Parameter {
                name: "class_weight",
                expected: "a mapping from the target's labels".into(),
                value: format!("given the label {name:?}"),
            };
            factors[class.ok_or_else(unknown)?] = factor;
        }
    }
    Ok(factors)
}
