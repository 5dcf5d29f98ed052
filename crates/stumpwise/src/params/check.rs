//! Checks parameters once, and resolves the defaults that depend on the task.

use std::fmt::Display;
use std::ops::Deref;

use super::{
    Algorithm, Calibration, ClassWeight, Criterion, Loss, MaxFeatures, Params, RowCount,
    WeightBounds,
};
use crate::{Error, Result, Task, limits};

/// Parameters that are in range and agree with one another.
#[derive(Clone, Debug)]
pub(crate) struct CheckedParams {
    given: Params,
    /// Never `Logit`, which is `Gradient` with `LogLoss`.
    pub algorithm: Algorithm,
    pub loss: Option<Loss>,
    pub criterion: Criterion,
    pub max_depth: usize,
    pub seed: u64,
}

impl Deref for CheckedParams {
    type Target = Params;

    fn deref(&self) -> &Params {
        &self.given
    }
}

fn require(
    holds: bool,
    name: &'static str,
    expected: impl Display,
    value: impl Display,
) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Parameter { name, expected: expected.to_string(), value: value.to_string() })
}

fn is_share(value: f64) -> bool {
    value > 0.0 && value <= 1.0
}

impl Params {
    /// Refuses values that are out of range, and combinations that make no sense for the task.
    pub fn validate(&self, task: Task) -> Result<()> {
        self.check(task).map(drop)
    }

    /// The algorithm that a fit runs, with the task's default filled in.
    pub fn algorithm_for(&self, task: Task) -> Algorithm {
        self.algorithm.unwrap_or(match task {
            Task::Classification => Algorithm::Samme,
            Task::Regression => Algorithm::R2,
        })
    }

    pub(crate) fn check(&self, task: Task) -> Result<CheckedParams> {
        self.check_tree_ranges()?;
        self.check_boosting_ranges()?;
        let (algorithm, loss) = self.resolve_algorithm(task)?;
        let usual_depth = if task == Task::Regression { 3 } else { 1 };
        let default_depth = self.max_leaf_nodes.map_or(usual_depth, |_| limits::DEPTH);
        let checked = CheckedParams {
            given: self.clone(),
            algorithm,
            loss,
            criterion: self.resolve_criterion(task)?,
            max_depth: self.max_depth.unwrap_or(default_depth),
            seed: self.random_state.unwrap_or(0),
        };
        checked.check_combinations(task)?;
        Ok(checked)
    }

    fn check_tree_ranges(&self) -> Result<()> {
        if let Some(depth) = self.max_depth {
            let expected = format_args!("from 1 to {}", limits::DEPTH);
            require((1..=limits::DEPTH).contains(&depth), "max_depth", expected, depth)?;
        }
        if let Some(leaves) = self.max_leaf_nodes {
            require(leaves >= 2, "max_leaf_nodes", "at least 2", leaves)?;
        }
        let minimums = [
            ("min_samples_split", self.min_samples_split, 2),
            ("min_samples_leaf", self.min_samples_leaf, 1),
        ];
        for (name, rows, least) in minimums {
            let holds = match rows {
                RowCount::Count(count) => count >= least,
                RowCount::Fraction(share) => {
                    share > 0.0 && (share < 1.0 || share == 1.0 && least == 2)
                }
            };
            require(
                holds,
                name,
                format_args!("a count of at least {least} or a fraction between 0 and 1"),
                rows,
            )?;
        }
        let share = self.min_weight_fraction_leaf;
        require((0.0..=0.5).contains(&share), "min_weight_fraction_leaf", "from 0 to 0.5", share)?;
        let gain = self.min_impurity_decrease;
        require(
            gain >= 0.0 && gain.is_finite(),
            "min_impurity_decrease",
            "finite and at least 0",
            gain,
        )?;
        match self.max_features {
            Some(MaxFeatures::Count(count)) => {
                require(count >= 1, "max_features", "at least 1", count)
            }
            Some(MaxFeatures::Fraction(share)) => require(
                is_share(share),
                "max_features",
                "a count or a fraction above 0 and at most 1",
                share,
            ),
            _ => Ok(()),
        }
    }

    fn check_boosting_ranges(&self) -> Result<()> {
        let rounds = self.n_estimators;
        let expected = format_args!("from 1 to {}", limits::ROUNDS);
        require((1..=limits::ROUNDS).contains(&rounds), "n_estimators", expected, rounds)?;
        let rate = self.learning_rate;
        require((1e-30..=1e6).contains(&rate), "learning_rate", "from 1e-30 to 1e6", rate)?;
        for (name, share) in
            [("learning_rate_decay", self.learning_rate_decay), ("subsample", self.subsample)]
        {
            require(is_share(share), name, "above 0 and at most 1", share)?;
        }
        for (name, share) in [("weight_trimming", self.weight_trimming), ("tol", self.tol)] {
            require((0.0..1.0).contains(&share), name, "at least 0 and below 1", share)?;
        }
        let share = self.validation_fraction;
        require(share > 0.0 && share < 1.0, "validation_fraction", "between 0 and 1", share)?;
        require(
            self.n_iter_no_change >= 1,
            "n_iter_no_change",
            "at least 1",
            self.n_iter_no_change,
        )?;
        if let Some(ratio) = self.early_stopping_ratio {
            require(
                ratio > 1.0 && ratio.is_finite(),
                "early_stopping_ratio",
                "finite and above 1",
                ratio,
            )?;
        }
        if let Some(WeightBounds(low, high)) = self.weight_bounds {
            let holds = (0.0..=1.0).contains(&low) && high >= 1.0 && high.is_finite() && low < high;
            let expected = "a pair with 0 <= low <= 1 <= high, finite and unequal";
            require(holds, "weight_bounds", expected, format_args!("({low}, {high})"))?;
        }
        if let Some(ClassWeight::ByLabel(factors)) = &self.class_weight {
            for (label, &factor) in factors {
                let found = format_args!("{factor} for {label:?}");
                require(
                    factor >= 0.0 && factor.is_finite(),
                    "class_weight",
                    "finite and at least 0",
                    found,
                )?;
            }
        }
        Ok(())
    }

    fn resolve_algorithm(&self, task: Task) -> Result<(Algorithm, Option<Loss>)> {
        use {Algorithm::*, Loss::*, Task::*};
        let algorithm = self.algorithm_for(task);
        let losses: &[Loss] = match (task, algorithm) {
            (Classification, Samme | SammeR | Real | Gentle) => &[],
            (Classification, Gradient) => &[LogLoss, Exponential],
            (Classification, Logit) => &[LogLoss],
            (Regression, R2) => &[Linear, Square, Exponential],
            (Regression, Gradient) => &[SquaredError, Huber],
            _ => {
                return Err(Error::conflict(
                    format!("algorithm={algorithm}"),
                    task,
                    "it is for the other task",
                ));
            }
        };
        // scikit-learn's signature makes linear the default of every regressor.
        let asked = self.loss.filter(|&loss| (task, loss) != (Regression, Linear));
        if let Some(loss) = asked.filter(|loss| !losses.contains(loss)) {
            let names: Vec<_> = losses.iter().map(Loss::to_string).collect();
            let reason = match names.as_slice() {
                [] => "it has a loss of its own; algorithm=gradient offers a choice".to_owned(),
                names => format!("for {task} it takes {}", names.join(" or ")),
            };
            return Err(Error::conflict(
                format!("loss={loss}"),
                format!("algorithm={algorithm}"),
                &reason,
            ));
        }
        Ok((
            if algorithm == Logit { Gradient } else { algorithm },
            asked.or(losses.first().copied()),
        ))
    }

    fn resolve_criterion(&self, task: Task) -> Result<Criterion> {
        let algorithm = self.algorithm_for(task);
        let fits_numbers =
            matches!(algorithm, Algorithm::Gradient | Algorithm::Logit | Algorithm::R2);
        match self.criterion {
            None => Ok(if fits_numbers { Criterion::SquaredError } else { Criterion::Gini }),
            Some(criterion) if (criterion == Criterion::SquaredError) == fits_numbers => {
                Ok(criterion)
            }
            Some(criterion) => {
                let takes = if fits_numbers {
                    "it splits by squared_error"
                } else {
                    "it splits by gini, entropy or error"
                };
                Err(Error::conflict(
                    format!("criterion={criterion}"),
                    format!("algorithm={algorithm}"),
                    takes,
                ))
            }
        }
    }
}

impl CheckedParams {
    /// Whether each row carries a weight that rounds multiply, as opposed to a gradient.
    pub fn reweights(&self) -> bool {
        self.algorithm != Algorithm::Gradient || self.loss == Some(Loss::Exponential)
    }

    /// Whether a tree may be fitted to fewer rows than all.
    pub fn draws_rows(&self) -> bool {
        self.subsample < 1.0 || self.undersample || self.weight_trimming > 0.0
    }

    /// The most leaves that a tree may have.
    pub fn most_leaves(&self) -> f64 {
        (self.max_depth as f64).exp2().min(self.max_leaf_nodes.map_or(f64::MAX, |most| most as f64))
    }

    /// The same, for exactly this many rounds.
    pub fn with_rounds(&self, n_estimators: usize) -> Self {
        Self {
            given: Params { n_estimators, early_stopping: false, ..self.given.clone() },
            ..*self
        }
    }

    fn check_combinations(&self, task: Task) -> Result<()> {
        let usual = Params::default();
        let refuse =
            |set: &[(&str, bool)], with: &str, reason: &str| match set.iter().find(|(_, set)| *set)
            {
                Some((name, _)) => Err(Error::conflict(name, with, reason)),
                None => Ok(()),
            };
        let algorithm = format!("algorithm={}", self.algorithm_for(task));
        if task == Task::Regression {
            let set = [
                ("class_weight", self.class_weight.is_some()),
                ("undersample", self.undersample),
                ("calibration", self.calibration != usual.calibration),
            ];
            refuse(&set, "regression", "there are no classes")?;
        }
        if self.class_weight == Some(ClassWeight::Balanced) {
            refuse(
                &[("undersample", self.undersample)],
                "class_weight=balanced",
                "together they would correct the imbalance twice",
            )?;
        }
        if !self.reweights() {
            let set = [
                ("weight_bounds", self.weight_bounds.is_some()),
                ("weight_trimming", self.weight_trimming > 0.0),
            ];
            refuse(&set, &algorithm, "this loss does not reweight rows")?;
        }
        if !matches!(self.algorithm, Algorithm::Samme | Algorithm::SammeR) {
            let set = [("calibration=sklearn", self.calibration == Calibration::Sklearn)];
            refuse(&set, &algorithm, "scikit-learn has no formula for it")?;
        }
        if !self.early_stopping {
            let set = [
                ("validation_fraction", self.validation_fraction != usual.validation_fraction),
                ("tol", self.tol != usual.tol),
                ("early_stopping_ratio", self.early_stopping_ratio.is_some()),
            ];
            refuse(&set, "early_stopping=False", "only early stopping uses it")?;
        }
        Ok(())
    }
}
