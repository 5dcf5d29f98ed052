import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1

from stumpwise import AdaBoostClassifier, AdaBoostRegressor, _engine, load


def run(model, X, tmp_path):
    path = tmp_path / "model.onnx"
    model.to_onnx(path, dtype=X.dtype)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, {"X": X})


def with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def on_thresholds(model, X, tmp_path, dtype):
    """X, and rows made only of thresholds, their neighbours, infinities and missing values."""
    model.save(tmp_path / "model.json")
    by_feature = [[np.inf, -np.inf, np.nan] for _ in X.T]
    splits = json.loads((tmp_path / "model.json").read_text())["splits"]
    thresholds = splits["threshold"]
    if isinstance(thresholds, dict):
        thresholds = np.take(thresholds["dictionary"], thresholds["codes"])
    for feature, threshold in zip(splits["feature"], thresholds, strict=True):
        value = dtype(threshold)
        by_feature[feature] += [value, value, *np.nextafter(value, [dtype("inf"), dtype("-inf")])]
    rng = np.random.default_rng(0)
    return np.vstack(
        [X, np.column_stack([rng.choice(value, 2000) for value in by_feature])]
    ).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (2, 3), (4, 3)])
@pytest.mark.parametrize(
    "params",
    [
        *(
            {"algorithm": name}
            for name in ("SAMME", "SAMME.R", "real", "gentle", "gradient", "logit")
        ),
        {"algorithm": "gradient", "loss": "exponential"},
        {"calibration": "sklearn"},
    ],
    ids=str,
)
def test_onnxruntime_gives_our_labels_and_probabilities(tmp_path, params, classes, depth, dtype):
    X, y = make_classification(
        400, 6, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0
    )
    model = AdaBoostClassifier(n_estimators=20, max_depth=depth, **params).fit(with_gaps(X), y)
    rows = on_thresholds(model, with_gaps(X), tmp_path, dtype)
    labels, probabilities = run(model, rows, tmp_path)
    np.testing.assert_array_equal(labels, model.predict(rows))
    tolerance = 1e-12 if dtype is np.float64 else 1e-7
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), rtol=0, atol=tolerance)


@pytest.mark.parametrize("rounds", [1, 2, 30])
@pytest.mark.parametrize(
    "params", [{}, {"algorithm": "gradient"}, {"algorithm": "gradient", "loss": "huber"}]
)
def test_onnxruntime_gives_our_numbers(tmp_path, params, rounds):
    X, y = make_friedman1(400, random_state=0)
    model = AdaBoostRegressor(n_estimators=rounds, **params).fit(with_gaps(X), y)
    rows = on_thresholds(model, with_gaps(X), tmp_path, np.float64)
    (prediction,) = run(model, rows, tmp_path)
    assert (prediction.shape, prediction.dtype) == ((len(rows),), np.float64)
    np.testing.assert_allclose(prediction, model.predict(rows), rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "labels",
    [
        ["né", "yes"],
        [False, True],
        [-5, 2**40],
        [1.0, 3.0],
        np.array([1, 2**63 + 1], dtype=np.uint64),
    ],
    ids=str,
)
def test_labels_keep_their_type_and_close_values_stay_apart(tmp_path, labels):
    X, y = 1.7e9 + np.arange(4.0)[:, None], np.repeat(labels, 2)
    found = run(AdaBoostClassifier().fit(X, y), X, tmp_path)[0].tolist()
    assert [(type(label), label) for label in found] == [
        (type(label), label) for label in y.tolist()
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("X", "y", "weights"),
    [
        ([0, 0, 0, 0], [0, 1, 1, 2], None),
        ([0, 1, 2, 3], [5, 5, 5, 5], None),
        ([0, 1, 2, 3], [0, 0, 1, 1], [0, 0, 1, 1]),
        ([0, 1, 2, 3], [0, 1, 2, 2], [0, 1, 1, 1]),
    ],
)
def test_lone_leaves_and_absent_classes(tmp_path, X, y, weights):
    X = np.array(X, dtype=float)[:, None]
    model = AdaBoostClassifier().fit(X, y, weights)
    labels, probabilities = run(model, X, tmp_path)
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=1e-12)


def test_no_root_has_children_of_equal_position(tmp_path):
    """onnxruntime 1.22 and 1.23 take such a root for a leaf."""
    for seed in range(20):
        X, y = make_classification(60, 4, flip_y=0.2, random_state=seed)
        model = AdaBoostClassifier(n_estimators=3, max_leaf_nodes=3 + seed % 3, max_depth=3).fit(
            X, y
        )
        np.testing.assert_array_equal(run(model, X, tmp_path)[0], model.predict(X))
        [trees] = (node for node in onnx.load(tmp_path / "model.onnx").graph.node if node.domain)
        ints = {attribute.name: attribute.ints for attribute in trees.attribute}
        for root in ints["tree_roots"]:
            assert ints["nodes_truenodeids"][root] != ints["nodes_falsenodeids"][root]


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
def test_targets_of_any_size_keep_their_base_score(tmp_path, algorithm, scale):
    X, y = make_friedman1(100, random_state=0)
    model = AdaBoostRegressor(n_estimators=5, algorithm=algorithm).fit(X, scale * y)
    np.testing.assert_allclose(run(model, X, tmp_path)[0], model.predict(X), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_remembered_markers_are_missing_values(tmp_path, dtype):
    x, y = np.tile([-99.9, 0, 1, 2, 3], 10), np.tile([2, 2, 1, 1, 2], 10)
    pd.DataFrame({"x": x, "y": y}).to_csv(table := tmp_path / "table.csv", index=False)
    flags = ["--target=y", "--missing=-99.9", "--missing=0", "--missing=unknown"]
    saved = tmp_path / "model.json"
    assert _engine.run_command(["stumpwise", "train", str(table), "-o", str(saved), *flags]) == 0
    np.testing.assert_array_equal(run(load(saved), x[:, None].astype(dtype), tmp_path)[0], y)
