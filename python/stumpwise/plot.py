"""Plots of a fitted model, drawn with matplotlib (the extra `[plot]`).

Each function takes a fitted estimator or search as `model`, draws on `ax` or else on a new figure,
and returns the axes. Those that take `X` and `y` accept the training rows or others, and say in
the plot which they were.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from stumpwise import _engine
from stumpwise._draw import Axes, draw, new_axes, shade_classes, shade_values, style_axes
from stumpwise._explain import run_diagnosis

__all__ = [
    "curves",
    "decision_boundary",
    "importances",
    "margins",
    "precision_recall",
    "reliability",
    "roc",
    "rounds",
    "step_functions",
    "weights",
]

# More points than this would hide the decision boundary behind them.
_MAX_POINTS = 2000
# When the rows are sampled, this many of the heaviest are drawn in any case.
_HEAVIEST_POINTS = 40
# Six panels fill two rows of three.
_DEFAULT_PANELS = 6


def curves(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    eval_set: Any = None,
    metric: Literal["loss", "error"] = "loss",
    ax: Axes | None = None,
) -> Axes:
    """The ensemble's loss or error by round, on X and on `eval_set`, with the best round marked."""
    if metric not in ("loss", "error"):
        raise ValueError(f"metric must be 'loss' or 'error', but is {metric!r}")
    return draw(run_diagnosis(_fitted(model), X, y, sample_weight, eval_set).chart(metric), ax)


def rounds(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each tree's error with the bound on the training error, and its vote on a second axis."""
    errors, *votes = _engine.model_charts(_fitted(model)._model, "rounds", 0)
    if not votes:
        return draw(errors, ax)
    return draw({**errors, "title": "Error and vote by round"}, ax, right_axis=votes[0])


def margins(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The distribution of the margins, or of a regressor's residuals, at several rounds."""
    return draw(run_diagnosis(_fitted(model), X, y, sample_weight, None).chart("margins"), ax)


def weights(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """How much of the boosted weight the heaviest rows hold."""
    diagnosis = run_diagnosis(_fitted(model), X, y, sample_weight, None)
    return draw(diagnosis.chart("concentration"), ax)


def reliability(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The calibration curve, or a regressor's predictions against the targets."""
    return draw(run_diagnosis(_fitted(model), X, y, sample_weight, None).chart("reliability"), ax)


def roc(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    eval_set: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve, on X and on `eval_set`.

    Of two classes, the positive one is the second, unless the first is rare. Of more, the five
    with the lowest average precision are each drawn against the rest.
    """
    return draw(run_diagnosis(_fitted(model), X, y, sample_weight, eval_set).chart("roc"), ax)


def precision_recall(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    eval_set: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The precision-recall curve, on X and on `eval_set`, of the same classes as `roc`."""
    diagnosis = run_diagnosis(_fitted(model), X, y, sample_weight, eval_set)
    return draw(diagnosis.chart("precision_recall"), ax)


def importances(
    model: Any,
    *,
    kind: Literal["impurity", "count"] = "impurity",
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The `top` features by their impurity-based importance, or by their number of splits."""
    if kind not in ("impurity", "count"):
        raise ValueError(f"kind must be 'impurity' or 'count', but is {kind!r}")
    return draw(_engine.model_charts(_fitted(model)._model, kind, top)[0], ax)


def step_functions(
    model: Any, features: Sequence[int | str] | int | str | None = None, *, ax: Any = None
) -> Any:
    """What each feature adds to the vote of a model of stumps, one panel each.

    `features` are names or positions. The default is the six most important, or as many as `ax`
    has axes. `ax` is one axes or an array of them, and so is the result.
    """
    fitted = _fitted(model)._model
    given = [] if ax is None else list(np.ravel(ax))
    if features is None:
        pictures = _engine.model_charts(fitted, "steps", len(given) or _DEFAULT_PANELS)
    else:
        chosen = [features] if isinstance(features, int | np.integer | str) else features
        pictures = [_engine.step_chart(fitted, _position(fitted, name)) for name in chosen]
    if not pictures:
        raise ValueError("there is no feature to draw")
    if 0 < len(given) < len(pictures):
        raise ValueError(f"{len(pictures)} features need as many axes, but ax has {len(given)}")
    panels = [draw(*pair) for pair in zip(pictures, given or new_axes(len(pictures)), strict=False)]
    return panels[0] if len(panels) == 1 else np.array(panels)


def decision_boundary(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    features: Sequence[int | str] = (0, 1),
    round: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The prediction over two features after some `round`, with the rows sized by their weights.

    Any other feature is held at its median or commonest category. Of more than 2,000 rows, the
    heaviest and an even sample of the rest are drawn.
    """
    estimator = _fitted(model)
    fitted, data = estimator._model, estimator._dataset(X, y, sample_weight)
    if round is not None:
        fitted = _engine.truncated(fitted, round)
    if len(features) != 2:
        raise ValueError(f"features must be a pair, but is {features!r}")
    pair = [_position(fitted, feature) for feature in features]
    coordinates, grid, points, target = _engine.decision_surface(
        fitted, data, pair, estimator._checked_n_jobs()
    )
    row_weights = _engine.boosted_weights(fitted, data, estimator._checked_n_jobs())
    shown = _rows_to_draw(row_weights)
    ax = new_axes(1)[0] if ax is None else ax
    grid = grid.reshape(len(coordinates[1]), len(coordinates[0]), -1)
    if fitted.classes is None:
        colours = shade_values(ax, coordinates, grid[:, :, 0], target[shown])
    else:
        colours = shade_classes(ax, coordinates, grid, fitted.classes)[target[shown].astype(int)]
    areas = _marker_areas(row_weights[shown] * np.count_nonzero(row_weights))
    # A small marker would disappear under a full outline.
    outlines = np.minimum(areas / 60, 0.6)
    across, up = points[0][shown], points[1][shown]
    ax.scatter(across, up, areas, colours, edgecolors="w", linewidths=outlines)
    names = [fitted.feature_names[index] if fitted.feature_names else f"x{index}" for index in pair]
    style_axes(ax, f"After round {fitted.n_rounds}", *names)
    return ax


def _marker_areas(relative_weights: np.ndarray) -> np.ndarray:
    """Areas in square points, for weights whose mean over all rows is 1."""
    # The more rows there are, the smaller is the marker of an average one.
    average_area = np.clip(8000 / len(relative_weights), 6, 120)
    # The lightest rows stay visible, and the heaviest do not cover the plot.
    return np.clip(average_area * relative_weights, 3, 25 * average_area)


def _rows_to_draw(row_weights: np.ndarray) -> np.ndarray:
    """Rows of positive weight, heaviest first, so that large points do not hide small ones."""
    ranked = np.argsort(-row_weights, kind="stable")[: np.count_nonzero(row_weights)]
    if len(ranked) <= _MAX_POINTS:
        return ranked
    stride = math.ceil(len(ranked) / (_MAX_POINTS - _HEAVIEST_POINTS))
    return np.concatenate([ranked[:_HEAVIEST_POINTS], ranked[_HEAVIEST_POINTS::stride]])


def _fitted(model: Any) -> Any:
    """A search stands for the model that it chose."""
    estimator = getattr(model, "best_estimator_", model)
    if not hasattr(type(estimator), "_dataset"):
        raise TypeError(f"expected a stumpwise estimator, but got {type(estimator).__name__}")
    return estimator


def _position(model: _engine.Model, feature: int | str) -> int:
    names = model.feature_names or []
    if isinstance(feature, str) and feature in names:
        return names.index(feature)
    if not isinstance(feature, str) and 0 <= feature < model.n_features:
        return int(feature)
    raise ValueError(f"the model has no feature {feature!r}")
