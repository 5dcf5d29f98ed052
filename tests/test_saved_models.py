"""Every release opens the models that earlier ones saved, and predicts as they did.

Run as a program, this saves the models that the current format lacks. It replaces nothing.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from stumpwise._engine import parameter_schemas
from support import into_classes, mixed_frame, saved_bytes

FOLDER = Path(__file__).parent / "saved_models"
TWO, THREE = ["no", "yes"], [10, 20, 30]

#: The labels, if any, and parameters that between them fill most of the format's fields.
MODELS = {
    "samme": (THREE, {"algorithm": "SAMME", "class_weight": {10: 2.0}}),
    "samme-binary": (TWO, {"algorithm": "SAMME", "calibration": "sklearn"}),
    "samme-r": (THREE, {"algorithm": "SAMME.R", "learning_rate": 0.5, "criterion": "entropy"}),
    "real": (THREE, {"algorithm": "real", "weight_bounds": (0, 3)}),
    "gentle": ([False, True], {"algorithm": "gentle", "early_stopping": True}),
    "gradient": (THREE, {"algorithm": "gradient", "subsample": 0.8, "max_features": 0.8}),
    "logit": (TWO, {"algorithm": "logit", "learning_rate_decay": 0.9}),
    "r2": (None, {"algorithm": "R2", "loss": "square"}),
    "gradient-regression": (None, {"algorithm": "gradient", "loss": "huber", "random_state": 1}),
}


def answers(model):
    rows = pd.read_csv(FOLDER / "rows.csv", parse_dates=["joined"])
    methods = ["predict", "predict_proba", "decision_function"]
    return {method: getattr(model, method)(rows) for method in methods if hasattr(model, method)}


def current_folder():
    model = AdaBoostClassifier().fit([[0], [1]], TWO)
    return FOLDER / f"format-{json.loads(saved_bytes(model))['format_version']}"


@pytest.mark.parametrize(
    "path",
    sorted(FOLDER.glob("*/*.model.json")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_saved_model_predicts_as_it_did(path):
    recorded = json.loads(path.with_name(path.name.replace(".model.", ".answers.")).read_bytes())
    found = answers(stumpwise.load(path))
    for method, expected in recorded.items():
        expected = np.array(expected)
        assert found[method].dtype.kind in (expected.dtype.kind, "O")
        if expected.dtype.kind == "f":
            assert_allclose(found[method], expected, rtol=1e-12, atol=1e-14)
        else:
            assert_array_equal(found[method], expected)


def test_the_current_format_has_a_saved_model_of_every_algorithm():
    kept = {stumpwise.load(path).algorithm for path in current_folder().glob("*.model.json")}
    assert kept == {word["const"] for word in parameter_schemas()[0]["$defs"]["Algorithm"]["oneOf"]}


def save_missing_models():
    frame, score = mixed_frame()
    # These call for thresholds that float32 cannot hold, and for infinite ones.
    frame["count"] += 10**9
    frame["size"] = frame["size"].clip(-1, 1)
    score = score + 4 * frame["size"].isna().to_numpy()
    (folder := current_folder()).mkdir(exist_ok=True)
    for name, (labels, params) in MODELS.items():
        if (path := folder / f"{name}.model.json").exists():
            continue
        kind = AdaBoostClassifier if labels else AdaBoostRegressor
        y = np.array(labels)[into_classes(score, len(labels))] if labels else score
        model = kind(n_estimators=6, max_depth=2, **params).fit(frame, y)
        model.save(path)
        recorded = {method: values.tolist() for method, values in answers(model).items()}
        (folder / f"{name}.answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    save_missing_models()
