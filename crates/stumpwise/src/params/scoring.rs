//! The metrics that early stopping and the search can go by.

use stumpwise_model::{
    ClassMetrics, Dataset, Error, Model, RankingMetrics, Result, Scores, Task, Threads,
    ValueMetrics,
};

words! {
    /// What early stopping or a search goes by, named and defined as in scikit-learn.
    Scoring {
        /// Log loss for classes. For numbers, the loss of gradient or gbm, or squared error for R2.
        /// A search goes by squared error, unless all its candidates share a loss that is not huber.
        Loss = "loss",
        /// Minus the log loss of the calibrated probabilities.
        NegLogLoss = "neg_log_loss",
        /// The share of right labels.
        Accuracy = "accuracy",
        /// The mean of that share over the classes.
        BalancedAccuracy = "balanced_accuracy",
        /// The area under the ROC curve, averaged over the classes if there are more than two.
        RocAuc = "roc_auc",
        /// The area under the precision-recall curve, averaged likewise. Of two classes it is for
        /// the second, unless the first has under 12.5% of the rows.
        AveragePrecision = "average_precision",
        /// The Kolmogorov-Smirnov statistic, for two classes.
        Ks = "ks",
        /// Minus the root of the mean squared error.
        NegRootMeanSquaredError = "neg_root_mean_squared_error",
        /// Minus the mean squared error.
        NegMeanSquaredError = "neg_mean_squared_error",
        /// Minus the mean absolute error.
        NegMeanAbsoluteError = "neg_mean_absolute_error",
        /// The share of the variance that is explained.
        R2 = "r2",
    }
}

impl Scoring {
    /// The task whose models it scores, unless it serves both.
    pub fn task(self) -> Option<Task> {
        use Scoring::*;
        match self {
            Loss => None,
            NegLogLoss | Accuracy | BalancedAccuracy | RocAuc | AveragePrecision | Ks => {
                Some(Task::Classification)
            }
            NegRootMeanSquaredError | NegMeanSquaredError | NegMeanAbsoluteError | R2 => {
                Some(Task::Regression)
            }
        }
    }

    pub(crate) fn check_task(self, task: Task) -> Result<()> {
        if self.task().is_some_and(|own| own != task) {
            return Err(Error::conflict(
                format!("scoring={self}"),
                task,
                "it is for the other task",
            ));
        }
        Ok(())
    }

    pub(crate) fn check_classes(self, classes: usize) -> Result<()> {
        if self == Self::Ks && classes != 2 {
            return Err(Error::conflict(
                "scoring=ks",
                format!("{classes} classes"),
                "it is for two",
            ));
        }
        Ok(())
    }

    /// How far a score is from a perfect one, which is 0 for a negated loss and otherwise 1.
    pub(crate) fn distance_from_perfect(self, score: f64) -> f64 {
        use Scoring::*;
        match self {
            Accuracy | BalancedAccuracy | RocAuc | AveragePrecision | Ks | R2 => 1.0 - score,
            Loss
            | NegLogLoss
            | NegRootMeanSquaredError
            | NegMeanSquaredError
            | NegMeanAbsoluteError => -score,
        }
    }

    /// The score of these scores of encoded rows, under the model's temperature. Higher is better.
    /// It is NaN if it is not defined, as the area under a curve is for rows of one class.
    /// The caller chooses the `positive` one of two classes, before any class weights are applied.
    pub(crate) fn of(
        self,
        model: &Model,
        scores: &Scores,
        truth: &Dataset,
        positive: Option<usize>,
    ) -> Result<f64> {
        let (classes, weights) = (truth.target().codes(), truth.weights());
        let of_classes = || {
            let probabilities = model.probabilities(scores);
            ClassMetrics::new(classes, &model.classes(scores), probabilities.view(), weights)
        };
        let of_values =
            || ValueMetrics::new(truth.target().values(), &model.values(scores), weights);
        let of_ranking = || {
            let probabilities = model.probabilities(scores);
            RankingMetrics::for_class(
                positive,
                classes,
                probabilities.view(),
                weights,
                Threads::ONE,
            )
        };
        Ok(match (self, model.task()) {
            (Self::Loss, Task::Classification) | (Self::NegLogLoss, _) => -of_classes()?.log_loss,
            (Self::Accuracy, _) => of_classes()?.accuracy,
            (Self::BalancedAccuracy, _) => of_classes()?.balanced_accuracy,
            (Self::RocAuc, _) => of_ranking()?.roc_auc.unwrap_or(f64::NAN),
            (Self::AveragePrecision, _) => of_ranking()?.average_precision.unwrap_or(f64::NAN),
            (Self::Ks, _) => of_ranking()?.ks.unwrap_or(f64::NAN),
            (Self::Loss, Task::Regression) => {
                let own = super::value_metrics(model, scores, truth.target().values(), weights)?;
                -own.pinball_loss.or(own.deviance).unwrap_or(f64::NAN)
            }
            (Self::NegRootMeanSquaredError, _) => -of_values()?.rmse,
            (Self::NegMeanSquaredError, _) => -of_values()?.rmse.powi(2),
            (Self::NegMeanAbsoluteError, _) => -of_values()?.mae,
            (Self::R2, _) => of_values()?.r2,
        })
    }
}
