"""The estimators' diagnostics and explanations. The engine computes all of them.

A model stores no rows, so whatever concerns rows is computed from those that the caller gives.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._base import BaseBoosting, unpack_eval_set
from stumpwise._export import ExportMixin
from stumpwise._scorecard import Scorecard
from stumpwise._targets import check_sample_weight


@dataclass(frozen=True)
class Finding:
    """Something worth knowing about a model, with what to try.

    Attributes
    ----------
    kind : str
        A fixed name for programs to test, such as "still_improving".
    title : str
        The finding in a few words.
    message : str
        The evidence for it.
    advice : str
        What to try, ending in any `settings`.
    settings : dict
        The parameters to fit again with, for `set_params`. Empty if no setting would help.
    """

    kind: str
    title: str
    message: str
    advice: str
    settings: dict[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.title}. {self.message} {self.advice}"


class Diagnosis:
    """The result of `diagnose`. Printing it, or iterating over it, gives the findings.

    Attributes
    ----------
    findings : list of Finding
        What stands out, the most pressing first.
    origin : str
        "training" or "held_out": the rows behind `metrics`, held out if any were given.
    metrics : dict
        accuracy, balanced_accuracy, log_loss, roc_auc, average_precision, ks and confusion; or
        r2, rmse and mae. One that is undefined for the rows is None. Of two classes,
        positive_class is the one that average_precision is for. With `cost_matrix` there is
        mean_cost too.
    history : dict of ndarray
        The columns of `history_`, and those that need rows: training_error, training_loss,
        held_out_error, held_out_loss, effective_rows and largest_weight.
    suspects : ndarray
        The positions in X of rows that may be mislabelled or outliers, heaviest first. They are
        among the 5% with the largest boosted weights, and the model still gets them wrong (a
        regressor misses them by six times its median absolute error). None is of a rare class.
    """

    def __init__(self, diagnosis: _engine.Diagnosis) -> None:
        contents, headline = diagnosis.contents()
        columns, weights = contents["history"], contents["weights"]
        by_origin = {rows["origin"]: rows for rows in contents["assessments"]}
        for origin, rows in by_origin.items():
            columns |= {f"{origin}_{name}": rows["curves"][name] for name in ("error", "loss")}
        columns |= {name: weights[name] for name in ("effective_rows", "largest_weight")}
        self.findings = [
            Finding(
                found["kind"], found["title"], found["message"], advice, found["advice"]["settings"]
            )
            for found, advice in zip(contents["findings"], diagnosis.advice(), strict=True)
        ]
        self.origin: str = headline["origin"]
        self.metrics: dict[str, Any] = headline["metrics"]
        self.history = _arrays(columns)
        self.suspects = np.array(weights["suspects"], dtype=np.intp)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings)) or "Nothing stands out."


class ExplainMixin(ExportMixin):
    """The methods that look inside a fitted model."""

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """Figures for each round, as columns that `pandas.DataFrame` takes."""
        return _arrays(_engine.history(self._ensemble))

    def margins(self, X: Any, y: Any) -> np.ndarray:
        """How far the vote for each row's true class leads that for any other class.

        Only classifiers have margins.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            From -1 to 1, and positive where the model is right.
        """
        return _engine.margins(self._model, self._dataset(X, y), self._checked_n_jobs())

    def boosted_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Each row's weight after the last round, had these been the training rows.

        Returns
        -------
        weights : ndarray of shape (n_samples,)
            They sum to 1. The heaviest rows are often outliers or wrongly labelled.
        """
        data = self._dataset(X, y, sample_weight)
        return _engine.boosted_weights(self._model, data, self._checked_n_jobs())

    def diagnose(
        self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None
    ) -> Diagnosis:
        """Look for overfitting, underfitting, leaks and wrong labels, and say what to try.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. They may be the training rows or others: the model can tell which.
        eval_set : (X, y) or (X, y, sample_weight), default=None
            Held-out rows, on which the findings are then based.

        Returns
        -------
        diagnosis : Diagnosis
            The findings in plain words, with the figures behind them.
        """
        return Diagnosis(run_diagnosis(self, X, y, sample_weight, eval_set))

    def report(
        self,
        X: Any,
        y: Any,
        path: str | PathLike[str],
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
    ) -> None:
        """Write a self-contained HTML page on the model to `path`.

        The other arguments are those of `diagnose`.
        """
        run_diagnosis(self, X, y, sample_weight, eval_set).write_report(path)

    def shap_values(self, X: Any) -> tuple[np.ndarray, Any]:
        """Compute exact SHAP values (TreeSHAP).

        Summed over the features and added to the baseline, they equal `decision_function(X)`, or
        a regressor's `predict(X)`. R2 has none, since its weighted median is not a sum.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features)
            With more than two classes there is a third axis, for the class.
        baseline : float, or ndarray of shape (n_classes,)
            The mean output on the training rows.
        """
        values, baseline = _engine.shap_values(self._model, self._table(X), self._checked_n_jobs())
        if len(self._model.classes or ()) == 1:
            baseline = np.zeros(1)
        return (values[:, :, 0], float(baseline[0])) if len(baseline) == 1 else (values, baseline)

    def step_functions(self) -> tuple[list[dict[str, Any]], Any]:
        """Express a model of stumps as one step function for each feature that it tests.

        The functions and the intercept add up to the log odds of `predict_proba`, or to a
        regressor's `predict`.

        Returns
        -------
        functions : list of dict
            Each has `feature` (a position), `thresholds` or `categories`, `steps` (what each
            interval or category adds) and `missing` (what a missing value adds).
        intercept : float, or ndarray of shape (n_classes,)
            The constant term.
        """
        functions, intercept = _engine.step_functions(self._model)
        # The axis of the classes is dropped where there is only one score.
        score = 0 if len(intercept) == 1 else slice(None)
        for function in functions:
            function["thresholds"] = np.array(function["thresholds"])
            function["steps"] = np.array(function["steps"])[:, score]
            function["missing"] = np.array(function["missing"])[score]
        return functions, np.array(intercept)[score]

    def scorecard(
        self,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        *,
        good: Any = None,
        X: Any = None,
        sample_weight: Any = None,
        max_lines: int | None = None,
        min_share: float = 0.0,
    ) -> Scorecard:
        """Express a model of stumps and two classes as a table of whole points.

        Unless bins are merged, a row's score differs from the scaled log odds of `predict_proba` by
        at most half a point for each feature.

        Parameters
        ----------
        points, odds : float, default=600 and 50
            A row has a score of `points` if its odds on the good class are `odds` to one.
        pdo : float, default=20
            The points that double the odds.
        good : label, default=None
            The class that high scores stand for. None is `classes_[0]`.
        X, sample_weight : array-like, default=None
            The rows by which bins are merged and thresholds rounded, such as the training rows.
        max_lines : int, default=None
            Merge bins until the card has at most this many lines. It needs X.
        min_share : float, default=0.0
            Merge bins until each has at least this share of the rows. It needs X.

        Returns
        -------
        card : Scorecard
            The columns `feature`, `bin` and `points`, which `pandas.DataFrame` takes.
        """
        model, small = self._model, None
        if X is not None:
            table = self._table(X)
            lines = None if max_lines is None else _count("max_lines", max_lines)
            small = table, check_sample_weight(sample_weight, table.shape[0]), lines, min_share
        elif max_lines is not None or min_share or sample_weight is not None:
            raise ValueError(
                "max_lines, min_share and sample_weight need the rows X to merge bins by"
            )
        scale = points, odds, pdo, self._class_position("good", good) or 0
        return Scorecard(self, _engine.scorecard(model, scale, small))

    def reasons(
        self, X: Any, top: int = 3, *, towards: Any = None
    ) -> list[list[tuple[str, float]]]:
        """Find the features that push each row most towards a class, by their SHAP values.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        top : int, default=3
            The most reasons of a row. It has fewer if fewer features push it that way.
        towards : label, default=None
            The class. None is `classes_[1]` of two, or the predicted one of more. A regressor's
            reasons are the features that raise its prediction.

        Returns
        -------
        reasons : list of lists of (name, log odds)
            For each row, the strongest first. The values are those of `shap_explanation`.
        """
        model, top = self._model, _count("top", top)
        position = self._class_position("towards", towards)
        return _engine.reasons(model, self._table(X), top, position, self._checked_n_jobs())

    def _class_position(self, name: str, label: Any) -> int | None:
        if label is None:
            return None
        labels = list(getattr(self, "classes_", ()))
        if label not in labels:
            raise ValueError(f"{name} must be one of classes_, but is {label!r}")
        return labels.index(label)

    def rules(self, rounds: int | None = None) -> str:
        """The trees of the first `rounds` rounds, or of all, as lines of `if` and `else`.

        A SAMME leaf shows the class that it votes for, and an R2 leaf its prediction. Any other
        leaf shows what it adds to the score: `yes +0.25` adds 0.25 in favour of the class "yes".
        The last line says how the leaves become log odds, probabilities or the prediction.
        """
        return _engine.rules(self._model, len(self) if rounds is None else rounds)

    def _repr_html_inner(self) -> str:
        return super()._repr_html_inner() + self._summary()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._summary()
        return bundle

    def _summary(self) -> str:
        return _engine.summary(self._ensemble) if self.__sklearn_is_fitted__() else ""


def run_diagnosis(
    estimator: BaseBoosting, X: Any, y: Any, sample_weight: Any, eval_set: Any
) -> _engine.Diagnosis:
    data = estimator._dataset(X, y, sample_weight)
    validation = None if eval_set is None else estimator._dataset(*unpack_eval_set(eval_set))
    return _engine.Diagnosis(
        estimator._model,
        data,
        validation,
        estimator._checked_n_jobs(),
        has_estimator=estimator.estimator is not None,
        warm_start=bool(getattr(estimator, "warm_start", False)),
    )


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {value!r}")
    return min(int(value), sys.maxsize)


def _arrays(columns: dict[str, list[float]]) -> dict[str, np.ndarray]:
    return {name: np.array(column) for name, column in columns.items()}
