//! A fitted model, and the few choices that say how its trees become a prediction.
//!
//! A row falls into one leaf of each tree. The [`Combination`] merges the values of those leaves
//! into the row's *scores*: one for regression or two classes, and otherwise one for each class.
//! The [`Link`] turns scores into probabilities. Nothing here depends on which algorithm fitted
//! the trees: that is only noted in the [`TrainingRecord`].

use std::fmt;
use std::slice::ChunksExact;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::predict::scorer::PredictorCache;
use crate::{CostMatrix, Error, Member, Reading, Result, Schema, Task, Tree};

/// How scores become probabilities or a regressor's prediction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Link {
    /// The score is the prediction. For regression.
    Identity,
    /// The score is the logarithm of the prediction. For regression.
    Log,
    /// The probabilities are `softmax(inverse_temperature * scores)`.
    Softmax {
        /// Fitted by temperature scaling, or 1 for a model that is not calibrated.
        inverse_temperature: f64,
    },
    /// scikit-learn's `predict_proba`: the softmax of the [decisions](Model::decisions), divided
    /// by one less than the number of classes.
    ScikitLearn,
}

/// How the values of a row's leaves become its scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combination {
    /// The values are added to the base scores, and the sum is also the decision function.
    Sum,
    /// Each leaf names a class, which gets the tree's [vote](Tree::vote). The decision function
    /// divides by the sum of the votes.
    WeightedVote,
    /// The values are centred log probabilities, which are added. The decision function divides
    /// by the sum of the trees' [learning rates](Tree::rate).
    MeanLogProbability,
    /// The median of the values, weighted by the trees' votes. For regression.
    WeightedMedian,
}

/// How the gains of the splits become [feature importances](Model::feature_importances).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImportanceRule {
    /// A feature's share of each tree's gain, averaged with the trees' votes as weights. This
    /// suits trees that are fitted to reweighted rows, whose weights sum to 1 in every round.
    MeanOverTrees,
    /// A feature's share of the gain of all trees together. This suits trees that are fitted to
    /// gradients, where later trees have ever less to explain.
    TotalGain,
}

/// Why a fit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// All `n_estimators` rounds were fitted.
    NEstimators,
    /// The last tree made no error.
    PerfectFit,
    /// The next tree was no better than chance.
    NoBetterThanChance,
    /// The validation loss stopped falling, and the model went back to its best round.
    EarlyStopping,
    /// The learning rate had decayed so far that the remaining rounds could not matter.
    LearningRateDecayed,
    /// R2's training loss rose, and the model went back to its best round.
    TrainingLossRose,
    /// The steps overshot, and the residuals or gradients grew without end.
    Diverged,
    /// The caller's monitor ended the fit.
    Monitor,
    /// The model is the average of several fits, its [members](TrainingRecord::members).
    Averaged,
    /// The observer stopped the fit, or the back end was lost.
    Interrupted,
    /// The model file gives no reason, or one that only a later release knows.
    #[serde(skip_deserializing)]
    Unknown,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NEstimators => "all rounds were fitted",
            Self::PerfectFit => "the last tree made no error",
            Self::NoBetterThanChance => "the next tree was no better than chance",
            Self::EarlyStopping => "the validation loss stopped falling",
            Self::LearningRateDecayed => "the learning rate had decayed too far to matter",
            Self::TrainingLossRose => "the training loss rose in later rounds",
            Self::Diverged => "the fit diverged",
            Self::Monitor => "the monitor ended the fit",
            Self::Averaged => "it is the average of several fits",
            Self::Interrupted => "the fit was interrupted",
            Self::Unknown => "why the fit ended is not known",
        })
    }
}

/// How a model was fitted. No prediction depends on it.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingRecord {
    /// The training parameters by name. This crate stores them, and does not interpret them.
    pub params: Map<String, Value>,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// The validation loss after each round, with those that were rolled back. Empty if the
    /// fit had no validation rows.
    pub validation_loss: Vec<f64>,
    /// The loss on the training rows after each round, if the algorithm measures it.
    pub training_loss: TrainingLoss,
    /// If early stopping held groups of rows out, or a search kept the model of a fold: how many rows
    /// of positive weight the fit was given, with those. Diagnostics recognise the training table by it.
    pub rows_before_holdout: Option<u64>,
    /// If warm starts went on with other rows: each set of rows but the last, in order.
    pub earlier_batches: Vec<EarlierBatch>,
    /// Whether it is a regressor whose custom loss has a link, such as a logarithm, so that its
    /// scores are not on the target's scale.
    pub has_raw_scores: bool,
    /// If the model is an [average](Model::average), the fits that it is made of.
    pub members: Vec<Member>,
    /// The other entries of the file's `metadata`, such as those of a later release. They are
    /// saved again as they were read.
    pub other: Map<String, Value>,
}

/// The mean loss on the training rows, with an entry for each round or with none at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainingLoss {
    /// On the rows that the round was fitted to.
    pub in_bag: Vec<f64>,
    /// On those that `subsample` left out of it. It is 0 for a round that was not subsampled, and
    /// empty if none was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub out_of_bag: Vec<f64>,
    /// By how much that is lower than it was a round before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub out_of_bag_improvement: Vec<f64>,
}

/// Rows that some of a model's rounds were fitted to, before a warm start went on with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierBatch {
    /// The number of rounds that the model had after them.
    pub end_round: usize,
    /// What [`TrainingRecord::rows_before_holdout`] was then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_before_holdout: Option<u64>,
}

/// What a trainer knows of a model before the first round.
#[derive(Clone, Debug)]
pub struct ModelSpec {
    /// The features and classes.
    pub schema: Schema,
    /// Each class's share of the starting weight. Empty for regression.
    pub class_shares: Vec<f64>,
    /// How scores become probabilities.
    pub link: Link,
    /// How leaf values become scores.
    pub combination: Combination,
    /// How gains become feature importances.
    pub importance_rule: ImportanceRule,
    /// The training parameters by name.
    pub params: Map<String, Value>,
}

/// A fitted classifier or regressor. It holds no training rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) schema: Schema,
    pub(crate) class_shares: Vec<f64>,
    pub(crate) base_scores: Vec<f64>,
    pub(crate) link: Link,
    pub(crate) cost_matrix: Option<CostMatrix>,
    pub(crate) combination: Combination,
    pub(crate) importance_rule: ImportanceRule,
    pub(crate) trees: Vec<Tree>,
    pub(crate) training: TrainingRecord,
    pub(crate) cache: PredictorCache,
}

impl Model {
    /// Its features and classes.
    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether it predicts classes or numbers.
    #[inline]
    pub fn task(&self) -> Task {
        self.schema.task()
    }

    /// The trees of the rounds that were kept, [`Model::trees_per_round`] for each. A finished fit
    /// has at least one: if it learned nothing, a single leaf, which gives the class frequencies.
    #[inline]
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The number of classes if each round has [a tree for each](Tree::class), and otherwise 1.
    pub fn trees_per_round(&self) -> usize {
        self.trees.first().and_then(Tree::class).map_or(1, |_| self.base_scores.len())
    }

    /// The number of rounds.
    pub fn round_count(&self) -> usize {
        self.trees.len() / self.trees_per_round()
    }

    /// The trees of each round.
    pub fn rounds(&self) -> ChunksExact<'_, Tree> {
        self.trees.chunks_exact(self.trees_per_round())
    }

    /// For each round, the mean of a figure over its trees.
    pub fn mean_by_round(&self, figure: impl Fn(&Tree) -> f64) -> Vec<f64> {
        let mean = |trees: &[Tree]| trees.iter().map(&figure).sum::<f64>() / trees.len() as f64;
        self.rounds().map(mean).collect()
    }

    /// Each class's share of the starting weight. A class with none is never predicted.
    #[inline]
    pub fn class_shares(&self) -> &[f64] {
        &self.class_shares
    }

    /// The scores before the first round: one for regression or up to two classes, and
    /// otherwise one for each class.
    #[inline]
    pub fn base_scores(&self) -> &[f64] {
        &self.base_scores
    }

    /// How scores become probabilities.
    pub fn link(&self) -> Link {
        self.link
    }

    /// If a classifier has these costs, it predicts the class of least expected cost in place of
    /// the likeliest.
    pub fn cost_matrix(&self) -> Option<&CostMatrix> {
        self.cost_matrix.as_ref()
    }

    /// Replaces the [cost matrix](Model::cost_matrix), if the new one suits the classes.
    pub fn set_cost_matrix(&mut self, costs: Option<CostMatrix>) -> Result<()> {
        if let Some(costs) = &costs {
            self.require(Task::Classification)?;
            costs.check(self.class_shares.len())?;
        }
        self.cost_matrix = costs;
        Ok(())
    }

    /// How leaf values become scores.
    #[inline]
    pub fn combination(&self) -> Combination {
        self.combination
    }

    /// How gains become feature importances.
    pub fn importance_rule(&self) -> ImportanceRule {
        self.importance_rule
    }

    /// Whether each [`Tree::error`] is a share of the rows' weight. It is not for trees that were
    /// fitted to gradients, which are also those whose gains add up over the rounds.
    pub(crate) fn errors_are_shares(&self) -> bool {
        self.importance_rule == ImportanceRule::MeanOverTrees
    }

    /// The factor b in `softmax(b * scores)`, or 1 if the link is not [`Link::Softmax`].
    pub fn inverse_temperature(&self) -> f64 {
        match self.link {
            Link::Softmax { inverse_temperature } => inverse_temperature,
            Link::Identity | Link::Log | Link::ScikitLearn => 1.0,
        }
    }

    /// How it was fitted.
    pub fn training(&self) -> &TrainingRecord {
        &self.training
    }

    /// Why the fit ended.
    pub fn stop_reason(&self) -> StopReason {
        self.training.stop_reason
    }

    /// See [`TrainingRecord::validation_loss`].
    pub fn validation_loss(&self) -> &[f64] {
        &self.training.validation_loss
    }

    /// What whoever compares its predictions with the target should be told, if they are
    /// [raw scores](TrainingRecord::has_raw_scores).
    pub fn raw_scores_warning(&self) -> Option<&'static str> {
        self.training.has_raw_scores.then_some(
            "The model's custom loss puts its predictions on another scale than the target's, as \
             a log link does. Metrics such as R² compare the two as they are, and so mean nothing.",
        )
    }

    /// Whether its rounds were fitted by a custom learner in place of the built-in trees. Such a
    /// model predicts through [`RunningScores::add_predictions`](crate::RunningScores), and cannot
    /// be saved as a file.
    pub fn has_custom_learner(&self) -> bool {
        self.trees.iter().any(|tree| tree.nodes.is_empty())
    }

    /// The model as it was after `rounds` rounds, with the final calibration.
    pub fn truncated(&self, rounds: usize) -> Result<Self> {
        if !(1..=self.round_count()).contains(&rounds) {
            let expected = format!("from 1 to the model's {}", self.round_count());
            return Err(Error::Parameter { name: "round", expected, value: rounds.to_string() });
        }
        let mut model = self.clone();
        model.truncate(rounds);
        Ok(model)
    }

    /// Refuses a model that has a custom learner.
    pub fn require_trees(&self) -> Result<()> {
        if self.has_custom_learner() {
            let reason = "this needs the built-in trees, but the model boosted another estimator";
            return Err(Error::Unsupported(reason.into()));
        }
        Ok(())
    }

    /// Refuses a model that is for the other task.
    pub fn require(&self, task: Task) -> Result<()> {
        if self.task() != task {
            let own = self.task();
            return Err(Error::Unsupported(format!("this model is for {own}, not {task}")));
        }
        Ok(())
    }
}

/// For trainers. These do not check that the parts suit each other, which saving does. A model
/// whose parts do not may panic when it predicts, but never reads or writes out of bounds.
impl Model {
    /// A model before its first round, with base scores of zero.
    pub fn without_trees(spec: ModelSpec) -> Self {
        let ModelSpec { schema, class_shares, link, combination, importance_rule, params } = spec;
        Self {
            base_scores: vec![0.0; schema.score_count()],
            schema,
            class_shares,
            link,
            cost_matrix: None,
            combination,
            importance_rule,
            trees: Vec::new(),
            training: TrainingRecord {
                params,
                stop_reason: StopReason::Interrupted,
                validation_loss: Vec::new(),
                training_loss: TrainingLoss::default(),
                rows_before_holdout: None,
                earlier_batches: Vec::new(),
                has_raw_scores: false,
                members: Vec::new(),
                other: Map::new(),
            },
            cache: PredictorCache::default(),
        }
    }

    /// Adds a tree.
    pub fn push_tree(&mut self, tree: Tree) {
        self.cache = PredictorCache::default();
        self.trees.push(tree);
    }

    /// Keeps only the first `rounds` rounds.
    pub fn truncate(&mut self, rounds: usize) {
        self.cache = PredictorCache::default();
        self.trees.truncate(rounds * self.trees_per_round());
        let TrainingLoss { in_bag, out_of_bag, out_of_bag_improvement } =
            &mut self.training.training_loss;
        for losses in [in_bag, out_of_bag, out_of_bag_improvement] {
            losses.truncate(rounds);
        }
        // The batch that the rounds now end in becomes the last.
        let batches = &mut self.training.earlier_batches;
        if let Some(last) = batches.iter().position(|batch| batch.end_round >= rounds) {
            self.training.rows_before_holdout = batches[last].rows_before_holdout;
            batches.truncate(last);
        }
    }

    /// Replaces the [base scores](Model::base_scores).
    ///
    /// # Panics
    /// If their number changes.
    pub fn set_base_scores(&mut self, scores: Vec<f64>) {
        assert_eq!(scores.len(), self.base_scores.len(), "the number of base scores is fixed");
        self.cache = PredictorCache::default();
        self.base_scores = scores;
    }

    /// Replaces the [class shares](Model::class_shares).
    ///
    /// # Panics
    /// If their number changes.
    pub fn set_class_shares(&mut self, shares: Vec<f64>) {
        assert_eq!(shares.len(), self.class_shares.len(), "the number of classes is fixed");
        self.cache = PredictorCache::default();
        self.class_shares = shares;
    }

    /// Replaces the factor of a [`Link::Softmax`]. Other links stay as they are.
    pub fn set_inverse_temperature(&mut self, value: f64) {
        if let Link::Softmax { inverse_temperature } = &mut self.link {
            *inverse_temperature = value;
        }
    }

    /// How it was fitted, to be filled in.
    pub fn training_mut(&mut self) -> &mut TrainingRecord {
        &mut self.training
    }

    /// Records the target's column name and NumPy type, which training does not need to know.
    pub fn describe_target(&mut self, name: Option<String>, label_type: Option<String>) {
        (self.schema.target, self.schema.label_type) = (name, label_type);
    }

    /// Records how its training file was read, so that later files are read alike.
    pub fn describe_reading(&mut self, reading: Reading) {
        self.schema.reading = reading;
        self.cache = PredictorCache::default();
    }
}
