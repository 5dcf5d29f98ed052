//! Some rows on the host, whose votes are followed round by round.

use super::Setup;
use super::variant::Round;
use crate::math::ordered;
use crate::rows::{Rows, Step};
use crate::{Dataset, Model, Output, Result, Scores, Target, Tree, Votes};

pub struct Panel {
    /// Encoded, with class weights in its weights.
    pub data: Dataset<'static>,
    /// Where the rows are among an outside learner's predictions, or `None` for the last ones.
    positions: Option<Vec<usize>>,
    votes: Votes,
}

/// Fetches rows, and puts their class weights into their weights.
pub fn fetch(rows: &mut dyn Rows, setup: &Setup, numbers: Vec<u64>) -> Result<Dataset<'static>> {
    let data = rows.execute(&Step::Fetch { rows: numbers, features: true })?.into_rows()?;
    Ok(with_class_weights(data, setup))
}

fn with_class_weights(mut data: Dataset<'static>, setup: &Setup) -> Dataset<'static> {
    let mut weights = data.weights.take().unwrap_or_else(|| vec![1.0; data.table.rows]);
    if let Target::Classes { codes, .. } = &data.target {
        weights
            .iter_mut()
            .zip(codes)
            .for_each(|(weight, &class)| *weight *= setup.class_factor(class));
    }
    Dataset { weights: Some(weights), ..data }
}

impl Panel {
    /// Enough rows to know a mean or a quantile to a few percent.
    pub const SAMPLE: usize = 4096;

    /// A panel of some of the back end's rows.
    pub fn fetch(
        rows: &mut dyn Rows,
        setup: &Setup,
        model: &Model,
        numbers: Vec<u64>,
    ) -> Result<Self> {
        let position =
            |&row: &u64| rows.kept_rows().map_or(row as usize, |kept| kept[row as usize] as usize);
        let positions = Some(numbers.iter().map(position).collect());
        let data = fetch(rows, setup, numbers)?;
        Ok(Self { votes: Votes::new(model, data.table.rows), data, positions })
    }

    /// A panel of rows that the caller gave.
    pub fn of(data: &Dataset, setup: &Setup, model: &Model) -> Result<Self> {
        let table = model
            .schema
            .encode(data.table.view())?
            .take(&(0..data.table.rows as u32).collect::<Vec<_>>());
        let heaviest =
            data.weights().unwrap_or_default().iter().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
        let weights =
            data.weights().map(|weights| weights.iter().map(|weight| weight / heaviest).collect());
        let data = with_class_weights(
            Dataset { table, target: model.schema.encode_target(data.target.clone())?, weights },
            setup,
        );
        Ok(Self { votes: Votes::new(model, data.table.rows), data, positions: None })
    }

    /// Adds a round: a tree, or else an outside learner with these outputs.
    pub fn add(&mut self, model: &Model, tree: &Tree, outputs: &[Output]) {
        match &self.positions {
            _ if !tree.nodes.is_empty() => self.votes.add_tree(model, tree, &self.data.table),
            Some(positions) => {
                self.votes.add(model, tree, positions.iter().map(|&at| &outputs[at]))
            }
            None => self.votes.add(
                model,
                tree,
                outputs[outputs.len().saturating_sub(self.data.table.rows)..].iter(),
            ),
        }
    }

    pub fn scores(&self) -> &Scores {
        self.votes.scores()
    }

    fn residuals<'a>(&'a self, scores: &'a Scores) -> impl Iterator<Item = f64> + 'a {
        let targets =
            if let Target::Values(values) = &self.data.target { values.as_slice() } else { &[] };
        targets.iter().zip(&scores.values).map(|(target, prediction)| (target - prediction).abs())
    }

    /// The mean squared error of these predictions for its rows.
    pub fn squared_error(&self, scores: &Scores) -> f64 {
        let weights = self.data.weights().unwrap_or_default();
        let total: f64 = self
            .residuals(scores)
            .zip(weights)
            .map(|(residual, weight)| weight * residual * residual)
            .sum();
        (total / weights.iter().sum::<f64>()).min(f64::MAX)
    }

    pub fn residual_quantile(&self, share: f64) -> f64 {
        quantile(self.residuals(self.scores()), self.data.weights(), share)
    }
}

/// The first value at which the ascending values' weights reach this share of their total.
pub fn quantile(values: impl Iterator<Item = f64>, weights: Option<&[f64]>, share: f64) -> f64 {
    let weight = |at: usize| weights.map_or(1.0, |weights| weights[at]);
    let mut ranked: Vec<_> = values.enumerate().map(|(at, value)| (value, weight(at))).collect();
    let mut rest = share * ranked.iter().map(|pair| pair.1).sum::<f64>();
    let mut part = &mut ranked[..];
    while part.len() > 1 {
        let middle = part.len() / 2;
        part.select_nth_unstable_by_key(middle, |pair| ordered(pair.0));
        let (lower, upper) = part.split_at_mut(middle);
        let below: f64 = lower.iter().map(|pair| pair.1).sum();
        (part, rest) = if below >= rest { (lower, rest) } else { (upper, rest - below) };
    }
    part.first().map_or(0.0, |pair| pair.0)
}

/// The most by which any training row's own class trails, which a perfect tree must make up.
///
/// It is needed at most once in a fit, so unless a panel has all rows, they come to the host a
/// few at a time, and back ends need no step for it.
pub fn largest_deficit(
    rows: &mut dyn Rows,
    Round { setup, model, .. }: Round,
    all_rows: Option<&Panel>,
) -> Result<f64> {
    if let Some(panel) = all_rows {
        return Ok(deficit(model, panel.scores(), &panel.data));
    }
    let (all, mut largest) = (setup.job.prepared.rows, 0.0_f64);
    let at_a_time = ((1 << 22) / model.schema.kinds.len().max(1)).max(Panel::SAMPLE);
    for first in (0..all).step_by(at_a_time) {
        let numbers = (first..all.min(first + at_a_time as u64))
            .filter(|row| setup.job.held_out.binary_search(row).is_err());
        let data = fetch(rows, setup, numbers.collect())?;
        largest = largest.max(deficit(
            model,
            &model.scores_of_encoded(&data.table, setup.job.threads),
            &data,
        ));
    }
    Ok(largest)
}

fn deficit(model: &Model, scores: &Scores, data: &Dataset) -> f64 {
    let Target::Classes { codes, .. } = &data.target else { return 0.0 };
    let deficits = scores.values.rows().into_iter().zip(codes).filter_map(|(row, &class)| {
        let own = model.class_scores(row).find(|score| score.0 == class as usize)?.1;
        model.class_scores(row).map(|(_, score)| score - own).reduce(f64::max)
    });
    deficits.fold(0.0, f64::max)
}
