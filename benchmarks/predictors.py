"""Two peers that are known for quick predictions, behind scikit-learn's methods.

They take tables of numbers, with two classes or a numeric target. lleaves needs `llvmlite<0.44`.
"""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.contenders import Settings, estimator_of
from benchmarks.workloads import Workload


class Predictor:
    def __init__(self, settings: Settings, workload: Workload) -> None:
        self.settings, self.regression = settings, workload.regression

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The value, or the probability of the second class."""
        raise NotImplementedError

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.predict(X)

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        predicted = self.predict(X)
        return float(
            r2_score(y, predicted) if self.regression else accuracy_score(y, predicted > 0.5)
        )


class Ydf(Predictor):
    """Its own gradient-boosted trees, with the quickest engine that it has for them."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import ydf

        learner = ydf.GradientBoostedTreesLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.regression else ydf.Task.CLASSIFICATION,
            num_trees=self.settings.rounds,
            # It counts the level of the leaves too.
            max_depth=self.settings.depth + 1,
            early_stopping="NONE",
            validation_ratio=0.0,
            discretize_numerical_columns=True,
            num_threads=self.settings.threads,
        )
        self.model = learner.train({"X": X, "y": y}, verbose=0)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict({"X": X}, num_threads=self.settings.threads)


class Lleaves(Predictor):
    """LightGBM's trees, compiled to machine code for float32 rows."""

    def __init__(self, settings: Settings, workload: Workload, folder: Path | None = None) -> None:
        super().__init__(settings, workload)
        self.booster = estimator_of("lightgbm", settings, workload)
        self.folder, self.compiled = folder, None

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.booster.fit(X, y)

    def predict(self, X: np.ndarray) -> np.ndarray:
        compiled: Any = self.compiled or self._compile()
        self.compiled = compiled
        return compiled.predict(X, n_jobs=self.settings.threads)

    def _compile(self) -> Any:
        """Deep trees take minutes, so the code is kept if there is a folder for it."""
        import lleaves

        text = self.booster.booster_.model_to_string()
        name = hashlib.sha256(text.encode()).hexdigest()
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary, "model.txt")
            path.write_text(text)
            model = lleaves.Model(str(path))
            model.compile(self.folder and self.folder / f"{name}.o", use_fp64=False)
        return model


PREDICTORS = ("ydf", "lleaves")


def predictor_of(
    name: str, settings: Settings, workload: Workload, folder: Path | None
) -> Predictor:
    return Ydf(settings, workload) if name == "ydf" else Lleaves(settings, workload, folder)
