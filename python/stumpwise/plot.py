"""Pictures of a fitted model, drawn with matplotlib. Each takes `ax=`, and returns the axes.

They need `pip install stumpwise[plot]`. Those that take X and y accept the training rows or
others, and say which they were.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from stumpwise import _engine
from stumpwise._draw import Axes, draw, new_axes, shade_classes, shade_values, style_axes
from stumpwise._explain import diagnosis_of

__all__ = [
    "curves",
    "decision_boundary",
    "importances",
    "margins",
    "reliability",
    "rounds",
    "step_functions",
    "weights",
]

_MOST_POINTS = 2000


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
    return draw(diagnosis_of(_fitted(model), X, y, sample_weight, eval_set).picture(metric), ax)


def rounds(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each tree's error with the bound on the training error, and its vote on a second axis."""
    errors, *votes = _engine.model_pictures(_fitted(model)._model, "rounds", 0)
    if not votes:
        return draw(errors, ax)
    return draw({**errors, "title": "Error and vote by round"}, ax, twin=votes[0])


def margins(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The distribution of the margins, or of a regressor's residuals, at several rounds."""
    return draw(diagnosis_of(_fitted(model), X, y, sample_weight, None).picture("margins"), ax)


def weights(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """How much of the boosted weight the heaviest rows hold."""
    diagnosis = diagnosis_of(_fitted(model), X, y, sample_weight, None)
    return draw(diagnosis.picture("concentration"), ax)


def reliability(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Probabilities against observed frequencies, or a regressor's predictions against targets."""
    return draw(diagnosis_of(_fitted(model), X, y, sample_weight, None).picture("reliability"), ax)


def importances(
    model: Any,
    *,
    kind: Literal["impurity", "count"] = "impurity",
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The `top` features by their share of the fall in impurity, or by how often they split."""
    if kind not in ("impurity", "count"):
        raise ValueError(f"kind must be 'impurity' or 'count', but is {kind!r}")
    return draw(_engine.model_pictures(_fitted(model)._model, kind, top)[0], ax)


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
        pictures = _engine.model_pictures(fitted, "steps", len(given) or 6)
    else:
        chosen = [features] if isinstance(features, int | np.integer | str) else features
        pictures = [_engine.step_picture(fitted, _position(fitted, name)) for name in chosen]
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
    sides, grid, points, target = _engine.plane(fitted, data, pair, estimator._threads())
    sizes = _engine.boosted_weights(fitted, data, estimator._threads())
    shown = _rows_to_draw(sizes)
    ax = new_axes(1)[0] if ax is None else ax
    grid = grid.reshape(len(sides[1]), len(sides[0]), -1)
    if fitted.classes is None:
        colours = shade_values(ax, sides, grid[:, :, 0], target[shown])
    else:
        colours = shade_classes(ax, sides, grid, fitted.classes)[target[shown].astype(int)]
    usual_area = np.clip(8000 / len(shown), 6, 120)
    areas = np.clip(usual_area * sizes[shown] * np.count_nonzero(sizes), 3, 25 * usual_area)
    rims = np.minimum(areas / 60, 0.6)
    ax.scatter(points[0][shown], points[1][shown], areas, colours, edgecolors="w", linewidths=rims)
    names = [fitted.feature_names[at] if fitted.feature_names else f"x{at}" for at in pair]
    style_axes(ax, f"After round {fitted.n_rounds}", *names)
    return ax


def _rows_to_draw(sizes: np.ndarray) -> np.ndarray:
    """Heaviest first, so that large points do not hide small ones."""
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    heavy = _MOST_POINTS // 50
    stride = -(-len(ranked) // (_MOST_POINTS - heavy))
    return ranked if len(ranked) <= _MOST_POINTS else np.r_[ranked[:heavy], ranked[heavy::stride]]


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
