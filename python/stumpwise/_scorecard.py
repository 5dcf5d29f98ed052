"""The table of points that `scorecard` returns."""

import copy
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._base import BaseBoosting


class Scorecard(dict[str, list[Any]]):
    """The result of `scorecard`: the columns `feature`, `bin` and `points`.

    It is a dict, which `pandas.DataFrame` takes. A row gets the points of one bin of each feature,
    and their sum is its score.

    Attributes
    ----------
    cutoff : float or None
        The score above which the model predicts the good class. It follows `cost_matrix`, and is
        None unless both mistakes have a cost there.
    """

    def __init__(self, estimator: BaseBoosting, card: dict[str, Any]) -> None:
        columns = ("feature", "bin", "points")
        super().__init__({name: [line[name] for line in card["lines"]] for name in columns})
        self.cutoff: float | None = card["cutoff"]
        # A copy, so that a later fit does not change how rows are read.
        self._estimator, self._card = copy.copy(estimator), card

    def score(self, X: Any) -> np.ndarray:
        """Add up the points of each row, as the card had them when it was made.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Whole numbers, which are higher for the good class.
        """
        return _engine.scorecard_scores(
            self._estimator._model, self._card, self._estimator._table(X)
        )
