"""SAMME and R2 against scikit-learn, as closely as scikit-learn agrees with itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, exact_in_float32, numbers_data, splits

EPSILON = np.finfo(float).eps


def five_levels(rows, classes):
    X, y = classes_data(rows, classes, seed=3)
    return np.round(X).clip(-2, 2), y


def heavy_tails():
    X, y = classes_data(seed=4)
    return exact_in_float32(np.sinh(4 * X)), y


def bundled(load, rows=None):
    X, y = load(return_X_y=True)
    return exact_in_float32(X[:rows]), y[:rows]


DATA = {
    "two classes": lambda: classes_data(),
    "five classes": lambda: classes_data(classes=5),
    "many rows": lambda: classes_data(5_000),
    "five levels": lambda: five_levels(300, 3),
    "tiny with ties": lambda: five_levels(60, 2),
    "heavy tails": heavy_tails,
    "iris": lambda: bundled(load_iris),
    "breast cancer": lambda: bundled(load_breast_cancer),
    "digits": lambda: bundled(load_digits, 300),
}


def weighted_impurity(y, w, criterion):
    totals = np.bincount(y, w)
    shares = totals[totals > 0] / totals.sum()
    impurity = 1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
    return totals.sum() * impurity


def gain(left, y, w, criterion):
    parts = (weighted_impurity(y[side], w[side], criterion) for side in (left, ~left))
    return weighted_impurity(y, w, criterion) - sum(parts)


def best_gain(X, y, w, options):
    """The gain of scikit-learn's stump on a node's rows, or None if it finds no legal split."""
    least_weight = options.get("min_weight_fraction_leaf", 0) / w.sum()
    if least_weight > 0.5:
        return None
    criterion = options.get("criterion", "gini")
    stump = DecisionTreeClassifier(
        max_depth=1,
        criterion=criterion,
        min_samples_leaf=options.get("min_samples_leaf", 1),
        min_samples_split=options.get("min_samples_split", 2),
        min_weight_fraction_leaf=least_weight,
    )
    tree = stump.fit(X, y, sample_weight=w).tree_
    if tree.node_count > 1:
        return gain(X[:, tree.feature[0]] <= tree.threshold[0], y, w, criterion)
    return None


def check_node(tree, node, depth, X, y, w, options):
    best = best_gain(X, y, w, options) if depth < options["max_depth"] else None
    least_gain = options.get("min_impurity_decrease", 0)
    assert tree.n_node_samples[node] == len(y) >= options.get("min_samples_leaf", 1)
    assert w.sum() >= options.get("min_weight_fraction_leaf", 0) - 1e-12
    if tree.children_left[node] < 0:
        assert best is None or best < least_gain + 1e-12
        totals = np.bincount(y, w)
        assert totals[tree.value[node, 0].argmax()] >= totals.max() - 1e-12
        return
    values = X[:, tree.feature[node]]
    left = values <= tree.threshold[node]
    assert best is not None
    assert gain(left, y, w, options.get("criterion", "gini")) >= max(best, least_gain) - 1e-12
    assert tree.threshold[node] == values[left].max() / 2 + values[~left].min() / 2
    for child, side in ((tree.children_left[node], left), (tree.children_right[node], ~left)):
        check_node(tree, child, depth + 1, X[side], y[side], w[side], options)


def replay(X, y, options, rate=1.0, sample_weight=None):
    model = AdaBoostClassifier(n_estimators=12, learning_rate=rate, **options)
    model.fit(X, y, sample_weight)
    assert len(model) == 12 or model.stop_reason_ == "perfect_fit"
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    for number, tree in enumerate(model):
        w = w / w.sum()
        check_node(tree.tree_, 0, 0, X, y, w, options)
        wrong = tree.predict(X) != y
        error = w[wrong].sum()
        assert model.estimator_errors_[number] == pytest.approx(error, abs=1e-9)
        if error > 0:
            vote = rate * (np.log((1 - error) / error) + np.log(model.n_classes_ - 1))
            assert model.estimator_weights_[number] == pytest.approx(vote, abs=1e-9)
            w = w * np.exp(vote * wrong)


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("data", DATA)
def test_every_split_is_as_good_as_scikit_learns(data, depth):
    replay(*DATA[data](), {"max_depth": depth})


@pytest.mark.parametrize("data", ["two classes", "five levels"])
@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "entropy"},
        {"min_samples_leaf": 20},
        {"min_samples_split": 80},
        {"min_weight_fraction_leaf": 0.11},
        {"min_impurity_decrease": 0.004},
    ],
    ids=str,
)
def test_splits_under_tree_options_weights_and_a_rate(data, options):
    X, y = DATA[data]()
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=len(y)) * (rng.random(len(y)) > 0.1)
    replay(X, y, {"max_depth": 3, **options}, rate=0.6, sample_weight=weights)


def assert_same_outputs(ours, theirs, X, tolerance):
    close = {"rtol": 0, "atol": tolerance}
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), **close)
    for name in ("staged_decision_function", "staged_predict_proba"):
        assert_allclose(list(getattr(ours, name)(X)), list(getattr(theirs, name)(X)), **close)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, **close)


@pytest.mark.parametrize(
    ("classes", "rate", "options"),
    [
        (2, 1.0, {"max_depth": 1}),
        (3, 0.5, {"max_depth": 1}),
        (4, 1.0, {"max_depth": 1, "criterion": "entropy"}),
        (2, 0.7, {"max_depth": 2, "min_samples_leaf": 30}),
        (3, 1.0, {"max_depth": 3, "min_samples_leaf": 0.08}),
    ],
)
def test_the_model_is_scikit_learns_where_that_has_no_ties(classes, rate, options):
    X, y = classes_data(900, classes, seed=1, flip=0.15)
    X, y, X_test = X[:600], y[:600], X[600:]
    shared = {"n_estimators": 15, "learning_rate": rate}

    def reference(seed, order=slice(None)):
        tree = DecisionTreeClassifier(**options)
        return ensemble.AdaBoostClassifier(tree, **shared, random_state=seed).fit(
            X[order], y[order]
        )

    theirs = reference(0)
    shuffles = [np.random.default_rng(seed).permutation(len(y)) for seed in range(3)]
    others = [reference(seed) for seed in range(1, 5)] + [reference(0, rows) for rows in shuffles]
    assert all(splits(other) == splits(theirs) for other in others), "this case has ties"
    assert np.exp(-theirs.estimator_weights_.sum()) / len(y) > EPSILON, "weights near the floor"

    ours = AdaBoostClassifier(**shared, **options, calibration="sklearn").fit(X, y)
    assert splits(ours) == splits(theirs)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=0, atol=1e-9)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=0, atol=1e-9)
    assert_same_outputs(ours, theirs, X_test, 1e-9)
    for our_tree, their_tree in zip(ours, theirs, strict=True):
        for field in ("value", "impurity", "n_node_samples", "weighted_n_node_samples"):
            mine, expected = getattr(our_tree.tree_, field), getattr(their_tree.tree_, field)
            assert_allclose(mine, expected, rtol=0, atol=1e-9)


def test_best_first_trees_are_scikit_learns():
    X, y = classes_data(600, 3, seed=1, flip=0.15)
    tree = DecisionTreeClassifier(max_leaf_nodes=5, min_samples_leaf=30)
    ours = AdaBoostClassifier(tree, n_estimators=15, calibration="sklearn").fit(X, y)
    theirs = ensemble.AdaBoostClassifier(tree, n_estimators=15, random_state=0).fit(X, y)
    assert_same_outputs(ours, theirs, X, 1e-9)


def with_our_trees(kind, ours):
    theirs = kind(n_estimators=ours.n_estimators)
    for name in ("estimators_", "estimator_weights_", "n_features_in_", "classes_", "n_classes_"):
        if hasattr(ours, name):
            setattr(theirs, name, getattr(ours, name))
    return theirs


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("data", ["two classes", "five levels", "iris", "digits"])
def test_scikit_learn_gives_our_outputs_from_our_trees(data, depth):
    X, y = DATA[data]()
    ours = AdaBoostClassifier(n_estimators=20, max_depth=depth, calibration="sklearn")
    ours.fit(X[::2], y[::2])
    assert_same_outputs(ours, with_our_trees(ensemble.AdaBoostClassifier, ours), X, 1e-12)


def test_scikit_learn_gives_our_median_from_our_trees():
    X, y = numbers_data()
    ours = AdaBoostRegressor(n_estimators=20).fit(X[::2], y[::2])
    theirs = with_our_trees(ensemble.AdaBoostRegressor, ours)
    assert len(ours) == 20
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=0, atol=1e-12)


def assert_scores_agree(ours, theirs, X, y):
    scores = []
    for seed in range(10):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)
        fits = (each.set_params(random_state=seed).fit(X_train, y_train) for each in (ours, theirs))
        scores.append([fit.score(X_test, y_test) for fit in fits])
    our_mean, their_mean = np.mean(scores, axis=0)
    standard_error = np.std(scores, axis=0, ddof=1)[1] / np.sqrt(10)
    assert abs(our_mean - their_mean) <= max(3 * standard_error, 0.005)


@pytest.mark.parametrize("data", ["iris", "tiny with ties", "breast cancer"])
def test_accuracy_is_scikit_learns_where_ties_decide(data):
    shared = {"estimator": DecisionTreeClassifier(max_depth=3), "n_estimators": 20}
    ours, theirs = AdaBoostClassifier(**shared), ensemble.AdaBoostClassifier(**shared)
    assert_scores_agree(ours, theirs, *DATA[data]())


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_the_regressor_scores_as_scikit_learns(loss):
    shared = {"loss": loss, "n_estimators": 20}
    ours, theirs = AdaBoostRegressor(**shared), ensemble.AdaBoostRegressor(**shared)
    assert_scores_agree(ours, theirs, *numbers_data(600))
