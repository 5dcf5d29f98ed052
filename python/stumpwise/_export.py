"""The estimators' ways into other programs. The engine writes every format."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._base import BaseBoosting


class ExportMixin(BaseBoosting):
    """The methods that hand a fitted model to another program."""

    def to_onnx(self, path: str | PathLike[str], *, dtype: Any = "float64") -> None:
        """Write an ONNX model that predicts the same.

        If every feature is a number or a boolean, its input is `X`, of shape (n, d). Otherwise each
        feature is an input of shape (n, 1): strings for categories, and seconds for dates. Its
        outputs are `label` and `probabilities`, or `prediction`.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.
        dtype : {"float64", "float32"}, default="float64"
            The type of the numbers that it takes and gives. Dates and durations stay float64.
        """
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, but is {np.dtype(dtype)}")
        _engine.write_onnx(self._model, path, np.dtype(dtype) == np.float32)

    def to_sql(self, table: str, dialect: str = "duckdb", *, ids: str | Sequence[str] = ()) -> str:
        """Write a query that predicts for each row of a table.

        Parameters
        ----------
        table : str
            The table's name, or "schema.table", without quotes. Its columns are found by the
            features' names, which are x0, x1 and so on if the model has none.
        dialect : {"duckdb", "sqlite", "postgresql"}, default="duckdb"
            The database.
        ids : str or list of str, default=()
            Columns to select too, such as a key. SQL does not promise to keep the rows in order.

        Returns
        -------
        query : str
            One SELECT of the ids, `prediction`, and each class's probability under its label.
        """
        ids = [ids] if isinstance(ids, str) else list(ids)
        return _engine.to_sql(self._model, table, dialect, ids)

    def to_c(self, path: str | PathLike[str], *, prefix: str = "stumpwise") -> None:
        """Write a C99 header whose `stumpwise_predict` gives the probabilities or the value.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.
        prefix : str, default="stumpwise"
            The start of every name in it. Each model in one program needs its own.
        """
        _engine.write_c(self._model, path, prefix)

    def to_lightgbm(self, path: str | PathLike[str]) -> None:
        """Write a file from which `lightgbm.Booster(model_file=path)` predicts the same.

        It takes the features in the model's order, with dates as seconds and booleans as 0 and 1.
        R2 is refused, since the format cannot hold a median. It cannot hold `cost_matrix` either.
        """
        if message := _engine.write_lightgbm(self._model, path):
            warnings.warn(message, UserWarning, stacklevel=2)

    def shap_explanation(self, X: Any) -> Any:
        """Compute exact SHAP values in the form that `shap.plots` takes. It needs shap.

        Returns
        -------
        explanation : shap.Explanation of shape (n_samples, n_features)
            With its base values, it adds up to the log odds of `predict_proba`, or to a regressor's
            `predict`, or under a log link to its logarithm. With more than two classes there is a
            third axis, for the class, and the softmax of the sums is `predict_proba`.
        """
        import shap

        parts = _engine.explanation(self._model, self._table(X), self._checked_n_jobs())
        values, baseline = parts["values"], np.tile(parts["baseline"], (len(parts["values"]), 1))
        is_by_class = values.shape[2] > 1
        plotted, shown = zip(
            *(_for_plots(*feature[1:]) for feature in parts["features"]), strict=True
        )
        return shap.Explanation(
            values if is_by_class else values[:, :, 0],
            base_values=baseline if is_by_class else baseline[:, 0],
            data=np.column_stack(plotted),
            display_data=np.column_stack(shown),
            feature_names=[feature[0] for feature in parts["features"]],
            output_names=list(map(str, self.classes_)) if is_by_class else None,
        )


def _for_plots(
    kind: str, categories: list[str], values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An encoded column as shap colours and places it, and as it prints it."""
    if kind == "dates":
        moments = (values * 1e6).round().astype("datetime64[us]")
        return values, np.datetime_as_string(moments, unit="auto").astype(object)
    if kind != "categories":
        return values, values
    codes = np.nan_to_num(values, nan=len(categories)).astype(int)
    names = np.array([*categories, "missing or unknown"], dtype=object)[codes]
    # shap leaves text uncoloured, which is right for categories that have no order.
    return values if categories == ["false", "true"] else names, names
