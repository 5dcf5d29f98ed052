"""The estimators' ways to see inside a fitted model."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._base import BaseAdaBoost, eval_set_parts


@dataclass(frozen=True)
class Finding:
    """Something worth knowing about a model, with what to try."""

    kind: str
    title: str
    message: str
    advice: str

    def __str__(self) -> str:
        return f"{self.title}. {self.message} {self.advice}"


class Diagnosis:
    """How a model fares on some rows. Printing it, or iterating over it, gives the findings.

    Attributes
    ----------
    findings : list of Finding
        What stands out, the most pressing first.
    origin : str
        "training" or "held_out": the rows behind `metrics`, held out if any were given.
    metrics : dict
        accuracy, balanced_accuracy, log_loss and confusion; or r2, rmse and mae.
    history : dict of ndarray
        The columns of `history_`, and those that need rows: training_error, training_loss,
        held_out_error, held_out_loss, effective_rows and largest_weight.
    suspects : ndarray
        Positions in X, heaviest first: of the heaviest 5% of the rows, those that the model still
        gets wrong, or that a regressor misses by six times its median miss.
    """

    def __init__(self, diagnosis: _engine.Diagnosis) -> None:
        contents, headline = diagnosis.contents()
        columns, weighing = contents["history"], contents["weighing"]
        by_origin = {rows["origin"]: rows for rows in contents["assessments"]}
        for origin, rows in by_origin.items():
            columns |= {f"{origin}_{name}": rows["curves"][name] for name in ("error", "loss")}
        columns |= {name: weighing[name] for name in ("effective_rows", "largest_weight")}
        self.findings = [Finding(**finding) for finding in contents["findings"]]
        self.origin: str = headline["origin"]
        self.metrics: dict[str, Any] = headline["metrics"]
        self.history = _arrays(columns)
        self.suspects = np.array(weighing["suspects"], dtype=np.intp)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings)) or "Nothing stands out."


class ExplainMixin(BaseAdaBoost):
    """A model stores no rows, so whatever concerns rows is computed from those given."""

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """Figures for each round, as columns that `pandas.DataFrame` takes."""
        return _arrays(_engine.history(self._model))

    def margins(self, X: Any, y: Any) -> np.ndarray:
        """By how much each row's class leads the vote, from -1 to 1. Only for classifiers."""
        return _engine.margins(self._model, self._dataset(X, y), self._threads())

    def boosted_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Each row's share of the weight after the last round, had these been the training rows.

        The heaviest rows are often outliers or wrongly labelled.
        """
        data = self._dataset(X, y, sample_weight)
        return _engine.boosted_weights(self._model, data, self._threads())

    def diagnose(
        self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None
    ) -> Diagnosis:
        """Findings in plain words, with the figures behind them.

        X and y may be the training rows or others: the model can tell. `eval_set` adds held-out
        rows, as (X, y) or (X, y, sample_weight).
        """
        return Diagnosis(diagnosis_of(self, X, y, sample_weight, eval_set))

    def report(
        self,
        X: Any,
        y: Any,
        path: str | PathLike[str],
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
    ) -> None:
        """Write one self-contained HTML page on the model, from the same rows as `diagnose`."""
        diagnosis_of(self, X, y, sample_weight, eval_set).write_report(path)

    def shap_values(self, X: Any) -> tuple[np.ndarray, Any]:
        """Exact SHAP values and their baseline.

        The values have shape (n, d), or (n, d, K) for K > 2 classes. Summed over d and added to
        the baseline, they are `decision_function(X)`, or a regressor's `predict(X)`.
        """
        values, baseline = _engine.shap_values(self._model, self._table(X), self._threads())
        if len(self._model.classes or ()) == 1:
            baseline = np.zeros(1)
        return (values[:, :, 0], float(baseline[0])) if len(baseline) == 1 else (values, baseline)

    def step_functions(self) -> tuple[list[dict[str, Any]], Any]:
        """A model of stumps as one step function for each feature it tests, and the intercept.

        Each has `feature` (a position), `thresholds` or `categories`, `steps` and `missing`.
        They add up to the log odds of `predict_proba`, or to a regressor's `predict`.
        """
        functions, intercept = _engine.step_functions(self._model)
        score = 0 if len(intercept) == 1 else slice(None)
        for function in functions:
            function["thresholds"] = np.array(function["thresholds"])
            function["steps"] = np.array(function["steps"])[:, score]
            function["missing"] = np.array(function["missing"])[score]
        return functions, np.array(intercept)[score]

    def rules(self, rounds: int | None = None) -> str:
        """The trees of the first `rounds` rounds, or of all, as lines of `if` and `else`."""
        return _engine.rules(self._model, len(self) if rounds is None else rounds)

    def to_onnx(self, path: str | PathLike[str], *, dtype: Any = "float64") -> None:
        """Write an ONNX model that predicts the same. Every feature must hold numbers.

        Its input `X` has shape (n, d) and this `dtype`, float64 or float32. Its outputs are
        `label` and `probabilities`, or `prediction`.
        """
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, but is {np.dtype(dtype)}")
        _engine.write_onnx(self._model, path, np.dtype(dtype) == np.float32)

    def _repr_html_inner(self) -> str:
        return super()._repr_html_inner() + self._summary()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._summary()
        return bundle

    def _summary(self) -> str:
        return _engine.summary(self._model) if self.__sklearn_is_fitted__() else ""


def diagnosis_of(
    estimator: BaseAdaBoost, X: Any, y: Any, sample_weight: Any, eval_set: Any
) -> _engine.Diagnosis:
    data = estimator._dataset(X, y, sample_weight)
    validation = None if eval_set is None else estimator._dataset(*eval_set_parts(eval_set))
    return _engine.Diagnosis(estimator._model, data, validation, estimator._threads())


def _arrays(columns: dict[str, list[float]]) -> dict[str, np.ndarray]:
    return {name: np.array(column) for name, column in columns.items()}
