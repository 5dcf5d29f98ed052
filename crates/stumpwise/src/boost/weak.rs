//! The weak learner of a round: our tree, or a learner of the caller's whose rows play the part
//! of leaves.

use super::Setup;
use super::draw::Drawn;
use super::variant::{Fitted, Problem, Round, Variant, Verdict};
use crate::random::{Purpose, mix};
use crate::rows::{Channels, Figure, NodeId, Rows, Step};
use crate::tree::{Grower, Twig, replay};
use crate::{
    Algorithm, Error, Leaf, Learner, Lesson, Node, Output, Predictions, Result, Split, Tree,
};

pub struct Weak<'a> {
    outside: Option<&'a mut dyn Learner>,
    needs_resample: bool,
    /// For an outside learner, the training rows and their groups.
    training: (Vec<u64>, Vec<u16>),
    /// What an outside learner last said of every row of the caller's.
    outputs: Vec<Output>,
}

/// A tree's nodes before its leaves are filled in. An outside learner has none.
pub struct Sketch(Vec<Option<Split>>);

impl<'a> Weak<'a> {
    pub fn new(
        outside: Option<&'a mut dyn Learner>,
        rows: &mut dyn Rows,
        setup: &Setup,
    ) -> Result<Self> {
        let needs_resample = outside.as_ref().is_some_and(|learner| {
            !learner.takes_weights() || setup.job.params.algorithm == Algorithm::R2
        });
        let mut training = (Vec::new(), Vec::new());
        if outside.is_some() {
            training.0 = setup.sample(usize::MAX);
            training.1 = setup.groups_of(rows, &training.0)?;
        }
        Ok(Self { outside, needs_resample, training, outputs: Vec::new() })
    }

    pub fn needs_resample(&self) -> bool {
        self.needs_resample
    }

    pub fn last_outputs(&self) -> &[Output] {
        &self.outputs
    }

    pub fn fit(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        (problem, drawn): (&Problem, Drawn),
        variant: &dyn Variant,
    ) -> Result<(Sketch, Fitted)> {
        let (job, number) = (round.setup.job, round.model.trees.len());
        if let Some(learner) = &mut self.outside {
            let (taught, weights) = lesson(rows, &self.training, problem, self.needs_resample)?;
            let seed = mix(Purpose::Learner.key(job.params.seed), number as u64);
            let predictions = learner.fit(Lesson {
                rows: &taught,
                weights: weights.as_deref(),
                seed,
                round: (!job.is_twin).then_some(number),
            })?;
            return Ok((Sketch(Vec::new()), self.isolate(rows, round, &predictions)?));
        }
        let grower = Grower {
            params: job.params,
            grid: &job.prepared.grid,
            plan: job.prepared.plan.for_depth(job.params.max_depth),
            objective: &problem.objective,
            threads: job.threads,
        };
        let mut shape = grower.grow(
            rows,
            round.setup.root(drawn.sums),
            mix(Purpose::Features.key(job.params.seed), number as u64),
        )?;
        // A leaf that is pure in a draw would vote hard against the rows left out, so all rows set
        // the leaves, unless it is the draw's purpose to change them. SAMME's vote weighs all rows.
        let counts_all = !drawn.is_everything
            && !job.params.undersample
            && !matches!(job.params.algorithm, Algorithm::R2 | Algorithm::Samme);
        if counts_all {
            let sums = rows
                .execute(&Step::Tally(shape.leaves.iter().map(|leaf| leaf.node).collect()))?
                .into_sums();
            let of_leaves = sums.chunks_exact(problem.objective.channels.uncounted());
            shape
                .leaves
                .iter_mut()
                .zip(of_leaves)
                .for_each(|(leaf, sums)| leaf.sums[..sums.len()].copy_from_slice(sums));
        }
        let outputs =
            shape.leaves.iter().map(|leaf| variant.output(round, problem, &leaf.sums)).collect();
        Ok((
            Sketch(shape.splits),
            Fitted {
                leaves: shape.leaves,
                outputs,
                sums_are_whole: drawn.is_everything || counts_all,
                squared_errors: Vec::new(),
            },
        ))
    }

    /// Sends the rows through a round of an earlier fit.
    pub fn recall(&mut self, rows: &mut dyn Rows, round: Round, tree: &Tree) -> Result<Fitted> {
        if let Some(learner) = &mut self.outside {
            let predictions = learner.recall(round.model.trees.len())?;
            return self.isolate(rows, round, &predictions);
        }
        let leaves = replay(rows, tree, round.setup.root(Vec::new()))?;
        let outputs = tree.leaves().map(|leaf| leaf.output.clone()).collect();
        Ok(Fitted { leaves, outputs, sums_are_whole: false, squared_errors: Vec::new() })
    }

    fn isolate(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        predictions: &Predictions,
    ) -> Result<Fitted> {
        let count = match predictions {
            Predictions::Classes(classes) => classes.len(),
            Predictions::Probabilities(shares) => shares.nrows(),
            Predictions::Values(values) => values.len(),
        };
        self.outputs = predictions.outputs(round.model, round.rate, count)?;
        rows.execute(&Step::Isolate)?;
        let numbers = 0..round.setup.job.prepared.rows as usize;
        let output = |row: usize| {
            self.outputs.get(rows.kept_rows().map_or(row, |kept| kept[row] as usize)).cloned()
        };
        let too_few = || {
            Error::Data(format!(
                "the estimator made only {count} predictions, but every row needs one"
            ))
        };
        let outputs = numbers.clone().map(output).collect::<Option<_>>().ok_or_else(too_few)?;
        let leaves =
            numbers.map(|row| Twig { node: row as NodeId + 1, ..Twig::default() }).collect();
        Ok(Fitted { leaves, outputs, sums_are_whole: false, squared_errors: Vec::new() })
    }
}

/// The caller's numbers of the drawn rows, and their weights with mean 1 unless resampled.
fn lesson(
    rows: &mut dyn Rows,
    (numbers, groups): &(Vec<u64>, Vec<u16>),
    problem: &Problem,
    resample: bool,
) -> Result<(Vec<u32>, Option<Vec<f64>>)> {
    let times =
        rows.execute(&Step::Read { rows: numbers.clone(), figure: Figure::Times })?.into_values();
    let mut weights =
        rows.execute(&Step::Read { rows: numbers.clone(), figure: Figure::Weight })?.into_values();
    for (weight, &group) in weights.iter_mut().zip(groups) {
        let scale = problem.row_scales.get(usize::from(group));
        *weight = scale.map_or(0.0, |scale| (*weight * scale).max(f64::MIN_POSITIVE));
    }
    let copies = (0..numbers.len())
        .filter(|&at| weights[at] > 0.0)
        .flat_map(|at| std::iter::repeat_n(at, times[at] as usize));
    let number =
        |at: usize| rows.kept_rows().map_or(numbers[at] as u32, |kept| kept[numbers[at] as usize]);
    let (taught, weights): (Vec<u32>, Vec<f64>) =
        copies.map(|at| (number(at), weights[at])).unzip();
    let mean = weights.iter().sum::<f64>() / weights.len() as f64;
    Ok((taught, (!resample).then(|| weights.iter().map(|weight| weight / mean).collect())))
}

impl Sketch {
    pub fn into_tree(
        self,
        round: Round,
        problem: &Problem,
        fitted: &Fitted,
        verdict: &Verdict,
    ) -> Tree {
        let objective = &problem.objective;
        let leaves = &fitted.leaves[..if self.0.is_empty() { 0 } else { fitted.leaves.len() }];
        let total_weight: f64 = leaves.iter().map(|twig| objective.weight(&twig.sums)).sum();
        let total_cover = leaves.iter().map(Twig::cover).sum::<u64>() as f64;
        let mut leaves =
            leaves.iter().zip(&fitted.outputs).enumerate().map(|(at, (twig, output))| Leaf {
                output: output.clone(),
                rows: twig.drawn_rows(objective),
                cover: twig.cover() as f64 / total_cover,
                weight: objective.weight(&twig.sums) / total_weight,
                class_weights: class_weights(round, problem, &twig.sums, total_weight),
                squared_error: fitted.squared_errors.get(at).copied(),
            });
        let node =
            |split: Option<Split>| split.map(Node::Split).or_else(|| leaves.next().map(Node::Leaf));
        let nodes = self.0.into_iter().filter_map(node).collect();
        Tree {
            vote: verdict.vote,
            rate: round.rate,
            error: verdict.error,
            log_normalizer: 0.0,
            nodes,
        }
    }
}

/// Each class's part of a leaf's share of the weight. With a weight for each row and class,
/// that share is divided as the rows' weights for their own classes are.
fn class_weights(
    round: Round,
    problem: &Problem,
    sums: &[u64],
    total_weight: f64,
) -> Vec<(u32, f64)> {
    let objective = &problem.objective;
    let own = |group: usize| match objective.channels {
        Channels::Groups { .. } => sums[group] as f64 * objective.scales[group],
        Channels::OneVsRest { .. } => sums[2 * group + 1] as f64 * objective.scales[0],
        Channels::Newton { .. } => 0.0,
    };
    let classes = &round.setup.classes;
    let scale = objective.weight(sums) / (0..classes.len()).map(own).sum::<f64>() / total_weight;
    let present = classes.iter().enumerate().filter(|(group, _)| own(*group) > 0.0);
    present.map(|(group, &class)| (class as u32, own(group) * scale)).collect()
}
