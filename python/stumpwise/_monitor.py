"""Calls a user's `monitor` after each round, as scikit-learn's gradient boosting does."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from stumpwise import _engine

#: What the engine calls, with the round's index, the rounds so far and any validation loss.
RoundCallback = Callable[[int, "_engine.ModelSoFar", float | None], object]


class EstimatorSoFar:
    """Stands for the estimator as it is after some round.

    Building that copies all its trees, so it is put off until the monitor asks for anything.
    """

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    @cached_property
    def _estimator(self) -> Any:
        return self._build()

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look special names up before `_build` is set.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._estimator, name)


def round_callback(monitor: Any, to_estimator: Callable[[_engine.Model], Any]) -> RoundCallback:
    """Adapts `monitor(i, estimator, locals)` to the engine."""
    if not callable(monitor):
        raise ValueError(
            f"monitor must be a function of (i, estimator, locals), but is {monitor!r}"
        )

    def after_round(index: int, so_far: "_engine.ModelSoFar", loss: float | None) -> object:
        estimator = EstimatorSoFar(lambda: to_estimator(so_far.first_rounds(index + 1)))
        return monitor(index, estimator, {"i": index, "validation_loss": loss})

    return after_round
