//! Checks parameters against one another once, and resolves the defaults that depend on the task.

use std::ops::Deref;

use stumpwise_model::{Error, Link, Model, Result, Task, Tree, limits};

use super::algorithm::{BoostingAlgorithm, ErrorBound, LossChoice, Properties};
use super::algorithms;
use crate::backend::Workload;
use crate::loss::{DifferentiableLoss, Loss};
use crate::params::{Algorithm, Calibration, ClassWeight, Criterion, Init, Params, Scoring};
use crate::tree::TreeParams;

/// scikit-learn's signature makes this the default `loss` of every regressor, so it counts as no
/// choice at all.
const UNCHOSEN_REGRESSION_LOSS: Loss = Loss::Linear;

/// Parameters that are in range and agree with one another. Its own fields hide the unresolved
/// ones of the same name in [`Params`].
#[derive(Clone)]
pub struct CheckedParams {
    given: Params,
    pub algorithm: &'static dyn BoostingAlgorithm,
    pub properties: Properties,
    pub loss: Option<Loss>,
    pub criterion: Criterion,
    pub max_depth: usize,
    pub tree: TreeParams,
    pub seed: u64,
}

impl Deref for CheckedParams {
    type Target = Params;

    fn deref(&self) -> &Params {
        &self.given
    }
}

impl Params {
    /// The defaults that suit an algorithm. [`Params::default`] has AdaBoost's, whose whole steps
    /// are too large for gradient boosting.
    pub fn for_algorithm(algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..algorithms::defaults(algorithm) }
    }

    /// Refuses values that are out of range, and combinations that make no sense for the task.
    pub fn validate(&self, task: Task) -> Result<()> {
        CheckedParams::new(self, task).map(drop)
    }

    /// The algorithm that a fit runs, with the task's default filled in.
    pub fn algorithm_for(&self, task: Task) -> Algorithm {
        self.algorithm.unwrap_or(algorithms::default_for(task))
    }

    /// The only task that the algorithm serves, if one is named and it does not serve both.
    pub fn only_task(&self) -> Option<Task> {
        let algorithm = self.algorithm?;
        let serves = |task| !algorithms::loss_choices(algorithm, task).is_empty();
        match (serves(Task::Classification), serves(Task::Regression)) {
            (true, false) => Some(Task::Classification),
            (false, true) => Some(Task::Regression),
            _ => None,
        }
    }
}

impl CheckedParams {
    pub fn new(given: &Params, task: Task) -> Result<Self> {
        given.check_ranges()?;
        let LossChoice { loss, algorithm } = resolve_loss(given, task)?;
        let properties = algorithm.properties();
        // These are scikit-learn's depths.
        let default_depth = match (given.max_leaf_nodes, task) {
            (Some(_), _) => limits::DEPTH,
            (None, Task::Classification) => 1,
            (None, Task::Regression) => 3,
        };
        let max_depth = given.max_depth.unwrap_or(default_depth);
        let checked = Self {
            given: given.clone(),
            algorithm,
            properties,
            loss,
            criterion: resolve_criterion(given, task, properties)?,
            max_depth,
            tree: TreeParams {
                max_depth,
                max_leaf_nodes: given.max_leaf_nodes,
                min_samples_split: given.min_samples_split,
                min_samples_leaf: given.min_samples_leaf,
                min_weight_fraction_leaf: given.min_weight_fraction_leaf,
                min_impurity_decrease: given.min_impurity_decrease,
                max_features: given.max_features,
                max_categories: given.max_categories.unwrap_or(usize::MAX),
            },
            seed: given.random_state.unwrap_or(0),
        };
        checked.check_combinations(task)?;
        Ok(checked)
    }

    /// The same for a fit that is given a loss of the caller's own, which they then record.
    pub fn with_custom_loss(given: &Params, task: Task) -> Result<Self> {
        let name = given.algorithm_for(task);
        let choices = algorithms::loss_choices(name, task);
        let is_free = matches!(given.loss, None | Some(UNCHOSEN_REGRESSION_LOSS | Loss::Custom));
        if !is_free || !choices.iter().any(|choice| choice.loss == Some(Loss::Custom)) {
            let reason = "it needs algorithm=gradient and no other loss";
            return Err(Error::conflict("a loss of your own", format!("algorithm={name}"), reason));
        }
        Self::new(&Params { loss: Some(Loss::Custom), ..given.clone() }, task)
    }

    /// Those with which a model was fitted.
    pub fn of(model: &Model) -> Result<Self> {
        let params = Self::new(&Params::of(model)?, model.task())?;
        // The parameters are only metadata, which a file may lack or have wrong.
        let Properties { combination, importance_rule, .. } = params.properties;
        if (combination, importance_rule) != (model.combination(), model.importance_rule()) {
            let problem = "this needs the parameters that the model was fitted with, but those in \
                           its file are missing or do not suit its trees";
            return Err(Error::Unsupported(problem.into()));
        }
        Ok(params)
    }

    /// Whether each row carries a weight that rounds multiply, as opposed to a gradient.
    pub fn reweights(&self) -> bool {
        self.properties.reweights
    }

    /// Whether the algorithm itself fits each tree to a sample that is drawn by weight.
    pub fn resamples_by_weight(&self) -> bool {
        self.properties.resamples_by_weight
    }

    /// The loss and its definition, if it is one of gradient boosting's.
    pub(crate) fn differentiable_loss(&self) -> Option<(Loss, &'static dyn DifferentiableLoss)> {
        let name = self.loss.filter(|_| !self.reweights())?;
        Some((name, name.differentiable()?))
    }

    /// Whether the loss is a function of the caller's own.
    pub fn has_custom_loss(&self) -> bool {
        self.loss == Some(Loss::Custom)
    }

    /// Whether validation rows are measured by a classifier's log loss or a regressor's mean squared
    /// error, as opposed to a scoring or another loss.
    pub fn watches_usual_loss(&self, task: Task) -> bool {
        let is_usual = match task {
            Task::Classification => !self.has_custom_loss() && !self.stops_like_scikit_learn(),
            Task::Regression => self.reweights() || self.loss == Some(Loss::SquaredError),
        };
        is_usual && self.scoring == Scoring::Loss
    }

    /// Whether a parameter asks for trees to be fitted to fewer rows than all.
    pub fn samples_rows(&self) -> bool {
        self.subsample < 1.0 || self.undersample || self.weight_trimming > 0.0
    }

    /// The most leaves that a tree may have.
    pub fn max_leaves(&self) -> f64 {
        (self.max_depth as f64).exp2().min(self.max_leaf_nodes.map_or(f64::MAX, |most| most as f64))
    }

    pub fn workload(&self) -> Workload {
        let touches_every_row =
            !self.reweights() || self.resamples_by_weight() || self.samples_rows();
        Workload { touches_every_row, max_leaves: self.max_leaves() }
    }

    /// How the model turns scores into predictions, before any calibration.
    pub fn link(&self, task: Task) -> Link {
        match (self.differentiable_loss(), task, self.calibration) {
            (Some((_, loss)), ..) => loss.link(),
            (_, Task::Regression, _) => Link::Identity,
            (.., Calibration::Sklearn) => Link::ScikitLearn,
            (.., Calibration::Auto | Calibration::None) => {
                Link::Softmax { inverse_temperature: 1.0 }
            }
        }
    }

    /// The same, for exactly this many rounds.
    pub fn with_rounds(&self, n_estimators: usize) -> Self {
        let scoring = Scoring::Loss;
        let given = Params {
            n_estimators,
            early_stopping: false,
            n_iter_no_change: None,
            scoring,
            ..self.given.clone()
        };
        Self { given, ..self.clone() }
    }

    /// The [error](Tree::error) of a tree that has learned nothing, if there is such a figure.
    pub fn chance_error(&self, classes: usize) -> Option<f64> {
        self.algorithm.chance_error(classes.max(2))
    }

    /// A bound on a classifier's training error after each round, if its algorithm has one. A wrong
    /// row's exponential loss is at least some amount, so the mean loss over that bounds the error.
    pub fn error_bound(&self, model: &Model) -> Option<Vec<f64>> {
        // Clipping changes the total weight by more than the normalizers record.
        if model.task() == Task::Regression || !self.reweights() || self.weight_bounds.is_some() {
            return None;
        }
        let ErrorBound { log_factor, per_vote } = match model.present_classes() {
            ..=2 => ErrorBound::default(),
            classes => self.algorithm.multiclass_error_bound(classes)?,
        };
        let next = |log_bound: &mut f64, tree: &Tree| {
            *log_bound += tree.log_normalizer + per_vote * tree.vote;
            Some(log_bound.exp().min(1.0))
        };
        Some(model.trees().iter().scan(log_factor, next).collect())
    }

    fn check_combinations(&self, task: Task) -> Result<()> {
        let usual = Params::default();
        // Refuses the first of some named settings that is in use.
        let refuse = |settings: &[(&str, bool)], with: &str, reason: &str| {
            let used = settings.iter().find(|(_, is_used)| *is_used);
            used.map_or(Ok(()), |(name, _)| Err(Error::conflict(name, with, reason)))
        };
        let algorithm = format!("algorithm={}", self.algorithm_for(task));
        if task == Task::Regression {
            let settings = [
                ("class_weight", self.class_weight.is_some()),
                ("undersample", self.undersample),
                ("cost_matrix", self.cost_matrix.is_some()),
                // gbm's defaults have none, whatever the task.
                (
                    "calibration",
                    self.calibration != usual.calibration && !self.properties.searches_lines,
                ),
            ];
            refuse(&settings, "regression", "there are no classes")?;
        }
        if self.class_weight == Some(ClassWeight::Balanced) {
            let reason = "together they would correct the imbalance twice";
            refuse(&[("undersample", self.undersample)], "class_weight=balanced", reason)?;
        }
        if !self.reweights() {
            let settings = [
                ("weight_bounds", self.weight_bounds.is_some()),
                ("weight_trimming", self.weight_trimming > 0.0),
            ];
            refuse(&settings, &algorithm, "this loss does not reweight rows")?;
        }
        if self.properties.searches_lines {
            refuse(
                &[("undersample", self.undersample)],
                &algorithm,
                "class_weight=balanced serves",
            )?;
        } else {
            refuse(&[("init", self.init.is_some())], &algorithm, "only gbm takes it")?;
        }
        if self.init == Some(Init::Custom) && task == Task::Classification {
            let settings = [("calibration=auto", self.calibration == Calibration::Auto)];
            refuse(&settings, "an init estimator", "calibrate the whole estimator afterwards")?;
        }
        if self.init == Some(Init::Custom) {
            let settings = [("monotonic_cst", self.is_monotonic())];
            refuse(&settings, "an init estimator", "its predictions may go either way")?;
        }
        if !self.properties.has_scikit_learn_link {
            let settings = [("calibration=sklearn", self.calibration == Calibration::Sklearn)];
            refuse(&settings, &algorithm, "scikit-learn has no formula for it")?;
        }
        self.scoring.check_task(task)?;
        if self.has_custom_loss() && self.scoring == Scoring::Loss {
            let settings = [("early_stopping_ratio", self.early_stopping_ratio.is_some())];
            let reason = "its derivatives tell how much it changes, but not how large it is";
            refuse(&settings, "a loss of your own", reason)?;
        }
        if !self.early_stopping {
            // scikit-learn's gradient boosting takes the first two whether it uses them or not.
            let is_strict = !self.properties.searches_lines;
            let settings = [
                (
                    "validation_fraction",
                    is_strict && self.validation_fraction != usual.validation_fraction,
                ),
                ("tol", is_strict && self.tol != usual.tol),
                ("scoring", !self.stops_early() && self.scoring != usual.scoring),
                ("early_stopping_ratio", self.early_stopping_ratio.is_some()),
            ];
            refuse(&settings, "early_stopping=False", "only early stopping uses it")?;
        }
        Ok(())
    }
}

fn resolve_loss(params: &Params, task: Task) -> Result<LossChoice> {
    let name = params.algorithm_for(task);
    let (choices, algorithm) = (algorithms::loss_choices(name, task), format!("algorithm={name}"));
    let Some(&default) = choices.first() else {
        return Err(Error::conflict(algorithm, task, "it is for the other task"));
    };
    let is_chosen = |&loss: &Loss| (task, loss) != (Task::Regression, UNCHOSEN_REGRESSION_LOSS);
    let Some(asked) = params.loss.filter(is_chosen) else { return Ok(default) };
    choices.iter().find(|choice| choice.loss == Some(asked)).copied().ok_or_else(|| {
        let built_in = choices.iter().filter_map(|own| own.loss).filter(|&own| own != Loss::Custom);
        let names: Vec<_> = built_in.map(|own| own.to_string()).collect();
        let reason = match names.as_slice() {
            [] => "it has a loss of its own; algorithm=gradient offers a choice".to_owned(),
            names => format!("for {task} it takes {}", names.join(" or ")),
        };
        let offers = |other: &Algorithm| {
            algorithms::loss_choices(*other, task).iter().any(|choice| choice.loss == Some(asked))
        };
        let reason = match [Algorithm::Gradient, Algorithm::Gbm].into_iter().find(offers) {
            Some(other) if !names.is_empty() => {
                format!("{reason}; algorithm={other} takes {asked}")
            }
            _ => reason,
        };
        Error::conflict(format!("loss={asked}"), algorithm, &reason)
    })
}

fn resolve_criterion(params: &Params, task: Task, properties: Properties) -> Result<Criterion> {
    let (default, takes) = match properties.splits_by_squared_error {
        true => (Criterion::SquaredError, "it splits by squared_error"),
        false => (Criterion::Gini, "it splits by gini, entropy or error"),
    };
    let criterion = params.criterion.unwrap_or(default);
    if (criterion == Criterion::SquaredError) == properties.splits_by_squared_error {
        return Ok(criterion);
    }
    let algorithm = format!("algorithm={}", params.algorithm_for(task));
    Err(Error::conflict(format!("criterion={criterion}"), algorithm, takes))
}
