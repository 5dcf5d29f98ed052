"""One harness: every algorithm through fit, save, load, pickle and each way to predict."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import into_classes, mixed_frame, saved_bytes

ROUNDS = 12
CLASSIFIERS = [
    *({"algorithm": name} for name in ("SAMME", "SAMME.R", "real", "gentle", "logit")),
    {"algorithm": "gradient", "loss": "exponential"},
]
REGRESSORS = [
    *({"algorithm": "R2", "loss": loss} for loss in ("linear", "square", "exponential")),
    *({"algorithm": "gradient", "loss": loss} for loss in ("squared_error", "huber")),
]
VARIANTS = [(options, classes) for options in CLASSIFIERS for classes in (2, 3)]
VARIANTS += [(options, 0) for options in REGRESSORS]


def table_and_score(form):
    frame, score = mixed_frame(600)
    if form == "frame with categories":
        return frame, score
    X = np.column_stack(
        [frame["size"], frame["count"], frame["colour"].isin(["red", "grey"]), frame["member"]]
    )
    return (scipy.sparse.csr_array(X) if form == "sparse" else X), score


@pytest.fixture(scope="module", params=["array with gaps", "frame with categories", "sparse"])
def table(request):
    return table_and_score(request.param)


@pytest.fixture(scope="module", params=VARIANTS, ids=str)
def case(request, table):
    (options, classes), (X, score) = request.param, table
    kind = AdaBoostClassifier if classes else AdaBoostRegressor
    y = np.array(["low", "high", "top"])[into_classes(score, classes)] if classes else score
    model = kind(n_estimators=ROUNDS, max_depth=2, learning_rate=0.5, **options)
    return model.fit(X[:400], y[:400]), X, y


def outputs(model, X):
    names = ("predict", "predict_proba", "predict_log_proba", "decision_function")
    return {name: getattr(model, name)(X) for name in names if hasattr(model, name)}


def test_it_learns(case):
    model, X, y = case
    least = {2: 0.68, 3: 0.5}.get(getattr(model, "n_classes_", 0), 0.35)
    assert model.score(X[400:], y[400:]) > least
    assert model.n_estimators_ == len(model.estimators_) == ROUNDS
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_the_ways_to_predict_agree(case):
    model, X, y = case
    whole = outputs(model, X)
    for name, expected in whole.items():
        assert_array_equal(getattr(model, name)(X[7:8]), expected[7:8])
        if hasattr(model, f"staged_{name}"):
            stages = list(getattr(model, f"staged_{name}")(X))
            assert len(stages) == ROUNDS
            assert_array_equal(stages[-1], expected)
    assert list(model.staged_score(X, y))[-1] == model.score(X, y)
    if "predict_proba" in whole:
        shares, votes = whole["predict_proba"], whole["decision_function"]
        assert_allclose(shares.sum(axis=1), 1)
        assert_array_equal(model.classes_[shares.argmax(axis=1)], whole["predict"])
        winners = (votes > 0).astype(int) if votes.ndim == 1 else votes.argmax(axis=1)
        assert_array_equal(model.classes_[winners], whole["predict"])


def test_saving_and_pickling_change_nothing(case, tmp_path):
    model, X, _ = case
    model.save(tmp_path / "model.json")
    for copy in (stumpwise.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model) and copy.get_params() == model.get_params()
        np.testing.assert_equal(outputs(copy, X), outputs(model, X))
        assert_array_equal(copy.estimator_weights_, model.estimator_weights_)
        assert saved_bytes(copy) == saved_bytes(model)


@pytest.mark.parametrize(("options", "classes"), VARIANTS, ids=str)
@pytest.mark.parametrize("shape", [(45_000, 2), (5_000, 50)], ids=["by rows", "by features"])
def test_threads_change_nothing(options, classes, shape):
    """Smaller tables than these are fitted on one thread, whatever `n_jobs` is."""
    X = np.random.default_rng(0).normal(size=shape)
    score = X[:, 0] + X[:, -1] ** 2 + np.random.default_rng(1).normal(size=len(X))
    kind = AdaBoostClassifier if classes else AdaBoostRegressor
    y = into_classes(score, classes) if classes else score
    params = {"n_estimators": 3, "max_depth": 2, **options}
    one, two = (saved_bytes(kind(n_jobs=n_jobs, **params).fit(X, y)) for n_jobs in (1, 2))
    assert one == two


def test_a_warm_start_equals_one_longer_fit(case):
    model, X, y = case
    resumed = clone(model).set_params(n_estimators=5, warm_start=True).fit(X[:400], y[:400])
    resumed.set_params(n_estimators=ROUNDS).fit(X[:400], y[:400])
    assert saved_bytes(resumed) == saved_bytes(model)


@pytest.mark.parametrize(("options", "classes"), VARIANTS, ids=str)
def test_sparse_and_dense_give_the_same_model(options, classes):
    X, score = table_and_score("sparse")
    model = (AdaBoostClassifier if classes else AdaBoostRegressor)(max_depth=3, **options)
    y = into_classes(score, classes) if classes else score
    assert saved_bytes(model.fit(X, y)) == saved_bytes(model.fit(X.toarray(), y))
