"""Every call on a fitted model, at each number of rows around the lengths of the engine's blocks.

A row's results must not depend on how many rows come with it, so those of the first n rows are
compared with the first n of a larger table, and the curves with figures worked out from those.
"""

from functools import cache

import numpy as np
import pytest

from stumpwise import AdaBoostClassifier, AdaBoostRegressor

# Fewer than 4 rows are walked one by one, so a last block can be up to that much over.
BLOCK_LENGTHS = [4, 48, 128, 256, 512, 2048, 4096, 8192]
SIZES = sorted({1, 2} | {length + extra for length in BLOCK_LENGTHS for extra in range(-1, 5)})
ROWS = 8192 + 2048

MODELS = {
    "stumps": (AdaBoostClassifier(n_estimators=5), 2, 4),
    "three classes": (AdaBoostClassifier(algorithm="logit", n_estimators=4, max_depth=2), 3, 4),
    "one against the rest": (AdaBoostClassifier(algorithm="real", n_estimators=3), 3, 4),
    "median": (AdaBoostRegressor(n_estimators=5), 0, 4),
    "sum": (AdaBoostRegressor(algorithm="gradient", n_estimators=4), 0, 4),
    # Large trees get longer blocks, and trees that read many features get shorter ones.
    "long blocks": (AdaBoostRegressor(n_estimators=2, max_depth=11), 0, 4),
    "short blocks": (AdaBoostRegressor(n_estimators=16, max_depth=7, max_features=1), 0, 300),
}


@cache
def fitted(name):
    model, classes, columns = MODELS[name]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, columns))
    y = X[:, 0] + X[:, 1] + rng.normal(size=ROWS)
    y = np.digitize(y, [-0.5, 0.5][: classes - 1]) if classes else y + 100
    if hasattr(model, "calibration"):
        model.set_params(calibration="none")
    return model.fit(X[-1500:], y[-1500:]), X, y


def results_by_row(model, X, y):
    results = {"predict": model.predict(X), "staged": np.column_stack([*model.staged_predict(X)])}
    if hasattr(model, "classes_"):
        results["proba"] = model.predict_proba(X)
        results["staged proba"] = np.stack([*model.staged_predict_proba(X)], axis=1)
        results["decision"] = model.decision_function(X)
        results["margins"] = model.margins(X, y)
    if model.algorithm != "R2":
        results["shap"] = model.shap_values(X)[0]
        weights = model.boosted_weights(X, y)
        results["weights"] = weights / weights[0]
    return results


@pytest.mark.parametrize("name", MODELS)
def test_a_rows_results_do_not_depend_on_the_number_of_rows(name):
    model, X, y = fitted(name)
    expected = results_by_row(model, X, y)
    for size in SIZES:
        for call, found in results_by_row(model, X[:size], y[:size]).items():
            message = f"{call} of {size} rows"
            np.testing.assert_allclose(found, expected[call][:size], 1e-12, 1e-12, err_msg=message)


@pytest.mark.parametrize("name", MODELS)
def test_the_curves_are_those_of_the_staged_predictions(name, tmp_path):
    model, X, y = fitted(name)
    staged = results_by_row(model, X, y)
    if is_classifier := hasattr(model, "classes_"):
        errors = staged["staged"] != y[:, None]
        losses = -np.log(staged["staged proba"][np.arange(ROWS), :, y])
    else:
        errors = np.abs(staged["staged"] - y[:, None])
        losses = errors**2
    for size in SIZES:
        diagnosis = model.diagnose(X[:size], y[:size])
        history, message = diagnosis.history, f"{size} rows"
        loss = losses[:size].mean(axis=0) ** (1 if is_classifier else 0.5)
        np.testing.assert_allclose(history["held_out_loss"], loss, err_msg=message)
        error = errors[:size].mean(axis=0)
        np.testing.assert_allclose(history["held_out_error"], error, err_msg=message)
        assert diagnosis.metrics["log_loss" if is_classifier else "rmse"] == pytest.approx(loss[-1])
        weights = model.boosted_weights(X[:size], y[:size])
        assert history["effective_rows"][-1] == pytest.approx(1 / (weights @ weights))
        if size < 300:
            model.report(X[:size], y[:size], tmp_path / "report.html")
            assert f"on {size} held-out row" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("rows", [3, 258, 259, 1026])
def test_the_training_rows_are_recognised_at_any_size(rows):
    _, X, y = fitted("median")
    model = AdaBoostRegressor(n_estimators=3).fit(X[:rows], y[:rows])
    assert model.diagnose(X[:rows], y[:rows]).origin == "training"
