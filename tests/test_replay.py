"""Each algorithm, round by round, against its paper's formulas in NumPy.

Every round's stump must be the best of all under the replay's own weights, and the model's scores
must follow the replay's.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.datasets import load_wine
from sklearn.tree import DecisionTreeRegressor

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, exact_in_float32, numbers_data

ROUNDS = 15
RATE = 0.7
CLOSE = {"rtol": 0, "atol": 1e-8}

by_classes = pytest.mark.parametrize("classes", [2, 4])


def fitted(algorithm, classes, **options):
    """A model, its rows, and which class each is of, as a matrix."""
    X, y = classes_data(400, classes, seed=2, flip=0.3)
    model = AdaBoostClassifier(
        algorithm=algorithm,
        n_estimators=ROUNDS,
        learning_rate=RATE,
        min_samples_leaf=10,
        calibration="none",
        **options,
    )
    assert len(model.fit(X, y)) == ROUNDS
    return model, X, np.eye(classes)[y]


def leaf_sums(tree, X, sums, weights):
    """Each row's leaf's totals of the two matrices, once the stump is known to be the best.

    Least squares, Gini impurity and Newton's method all maximise sums² / weights over the leaves.
    """

    def scores(left_sums, left_weights):
        right_sums, right_weights = sums.sum(axis=0) - left_sums, weights.sum(axis=0) - left_weights
        return (left_sums**2 / left_weights + right_sums**2 / right_weights).sum(axis=-1)

    best = 0
    for order in X.argsort(axis=0).T:
        left_totals = (each[order].cumsum(axis=0)[9:-10] for each in (sums, weights))
        best = max(best, scores(*left_totals).max())
    left = tree.apply(X) == 1
    assert scores(sums[left].sum(axis=0), weights[left].sum(axis=0)) == pytest.approx(best, 1e-9)
    same_leaf = left[:, np.newaxis] == left
    return same_leaf @ sums, same_leaf @ weights


def rounds_of(model, X):
    return zip(model, model.staged_predict_proba(X), strict=True)


def signs_of(truth):
    """One question for two classes, and otherwise AdaBoost.MH's one for each class."""
    return 2 * truth[:, 1:] - 1 if truth.shape[1] == 2 else 2 * truth - 1


def shares_of(log_odds):
    if log_odds.shape[1] == 1:
        return expit(np.hstack([-log_odds, log_odds]))
    return softmax(log_odds, axis=1)


@by_classes
@pytest.mark.parametrize("decay", [1.0, 0.9])
def test_samme(classes, decay):
    """Zhu, Zou, Rosset and Hastie (2009)."""
    model, X, truth = fitted("SAMME", classes, learning_rate_decay=decay)
    w, scores = np.ones((len(X), 1)), 0
    for number, (tree, shares) in enumerate(rounds_of(model, X)):
        chosen = np.eye(classes)[leaf_sums(tree, X, w * truth, w)[0].argmax(axis=1)]
        wrong = 1 - (chosen * truth).sum(axis=1, keepdims=True)
        error = np.average(wrong, weights=w)
        vote = RATE * decay**number * np.log((1 - error) / error * (classes - 1))
        w, scores = w * np.exp(vote * wrong), scores + vote * chosen
        assert_allclose(shares, softmax(scores, axis=1), **CLOSE)


@by_classes
def test_samme_r(classes):
    """The same paper's version for learners that give probabilities."""
    model, X, truth = fitted("SAMME.R", classes)
    w, scores = np.ones((len(X), 1)), 0
    for number, (tree, shares) in enumerate(rounds_of(model, X)):
        sums, weights = leaf_sums(tree, X, w * truth, w)
        logs = np.log(np.maximum(sums / weights, np.finfo(float).eps))
        votes = (classes - 1) * (logs - logs.mean(axis=1, keepdims=True))
        error = np.average(logs.argmax(axis=1) != truth.argmax(axis=1), weights=w[:, 0])
        assert model.estimator_errors_[number] == pytest.approx(error, abs=1e-9)
        w = w * np.exp(-RATE * (votes * truth).sum(axis=1, keepdims=True) / (classes - 1))
        scores = scores + votes
        assert_allclose(shares, softmax(RATE * scores / (classes - 1), axis=1), **CLOSE)
    means = scores / ROUNDS
    expected = means[:, 1] - means[:, 0] if classes == 2 else means
    assert_allclose(model.decision_function(X), expected, **CLOSE)


def test_samme_r_gives_what_scikit_learn_1_5_2_gave():
    """The tolerance allows for the logarithms of tiny sums."""
    X, y = load_wine(return_X_y=True)
    X, options = exact_in_float32(X), {"min_samples_leaf": 20, "learning_rate": 0.5}
    model = AdaBoostClassifier(
        algorithm="SAMME.R", n_estimators=8, calibration="sklearn", **options
    )
    model.fit(X, y)
    errors = [0.303370786517, 0.341255558889, 0.181714322462, 0.113044477598]
    errors += [0.024181673493, 0.044562476224, 0.172864500979, 0.109033871506]
    shares = [
        [0.952293885889, 0.047695688790, 0.000010425321],
        [0.000101250202, 0.999881770099, 0.000016979698],
        [0.000000000272, 0.372360748093, 0.627639251634],
    ]
    assert_allclose(model.estimator_errors_, errors, rtol=0, atol=1e-6)
    assert_allclose(model.predict_proba(X[[0, 100, 170]]), shares, rtol=0, atol=1e-6)


@by_classes
@pytest.mark.parametrize("algorithm", ["real", "gentle"])
def test_real_and_gentle(algorithm, classes):
    """Schapire and Singer (1999), and Friedman, Hastie and Tibshirani (2000)."""
    model, X, truth = fitted(algorithm, classes)
    signs = signs_of(truth)
    scores, smoothing = np.zeros(signs.shape), 1 / signs.size
    for tree, shares in rounds_of(model, X):
        w = np.exp(-signs * scores)
        w /= w.sum()
        lead, total = leaf_sums(tree, X, w * signs, w)
        in_favour, against = (total + lead) / 2, (total - lead) / 2
        real = np.log((in_favour + smoothing) / (against + smoothing)) / 2
        scores += RATE * (real if algorithm == "real" else lead / total)
        assert_allclose(shares, shares_of(2 * scores), **CLOSE)


@by_classes
def test_newton_steps_on_the_exponential_loss_are_gentle_adaboost(classes):
    (gentle, X, _), (gradient, *_) = (
        fitted("gentle", classes),
        fitted("gradient", classes, loss="exponential"),
    )
    assert_array_equal(gradient.predict_proba(X), gentle.predict_proba(X))


@by_classes
@pytest.mark.parametrize("algorithm", ["logit", "gradient"])
def test_logitboost(algorithm, classes):
    """Friedman, Hastie and Tibshirani (2000), with Friedman's (2001) factor for many classes."""
    model, X, truth = fitted(algorithm, classes)
    asked = slice(1, None) if classes == 2 else slice(None)
    start = logit(truth.mean(axis=0)) if classes == 2 else np.log(truth.mean(axis=0))
    scores = np.tile(start[asked], (len(X), 1))
    for tree, shares in rounds_of(model, X):
        p = shares_of(scores)[:, asked]
        residuals, curvature = leaf_sums(tree, X, truth[:, asked] - p, p * (1 - p))
        scores += RATE * (1 if classes == 2 else 1 - 1 / classes) * residuals / curvature
        assert_allclose(shares, shares_of(scores), **CLOSE)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_gradient_regression(loss):
    """Friedman (2001), with Huber's loss minimised by reweighted least squares."""
    X, y = numbers_data(301)
    y = (y + np.random.default_rng(0).standard_t(2, len(y)))[:, np.newaxis]
    model = AdaBoostRegressor(
        algorithm="gradient",
        loss=loss,
        n_estimators=ROUNDS,
        learning_rate=RATE,
        max_depth=1,
        min_samples_leaf=10,
    )
    model.fit(X, y[:, 0])
    scores = np.full(y.shape, np.median(y) if loss == "huber" else y.mean())
    for tree, predicted in zip(model, model.staged_predict(X), strict=True):
        sizes = abs(y - scores)
        delta = np.quantile(sizes, 0.9, method="inverted_cdf") if loss == "huber" else np.inf
        curvature = 1 / np.maximum(1, sizes / delta)
        sums, weights = leaf_sums(tree, X, curvature * (y - scores), curvature)
        scores += RATE * sums / weights
        assert_allclose(predicted, scores[:, 0], **CLOSE)


class SampleRecorder:
    """A regression tree that notes its rows, whose numbers are in the last column."""

    def fit(self, X, y):
        self.rows = X[:, -1].astype(int)
        self.tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=30).fit(X[:, :-1], y)
        return self

    def predict(self, X):
        return self.tree.predict(X[:, :-1])


@pytest.mark.parametrize(
    ("loss", "formula"),
    [("linear", abs), ("square", np.square), ("exponential", lambda share: 1 - np.exp(-share))],
)
def test_r2(loss, formula):
    """Drucker (1997), on the samples that a custom learner is given under the same seed."""
    X, y = numbers_data(600)
    shared = {"loss": loss, "n_estimators": ROUNDS, "learning_rate": RATE, "random_state": 3}
    model = AdaBoostRegressor(max_depth=2, min_samples_leaf=30, **shared).fit(X, y)
    samples = AdaBoostRegressor(SampleRecorder(), **shared).fit(np.c_[X, np.arange(len(y))], y)
    assert len(model) == ROUNDS
    w, outputs, votes, sampled, expected = np.full(len(y), 1 / len(y)), [], [], 0, 0
    for tree, sample, predicted in zip(model, samples, model.staged_predict(X), strict=True):
        sampled, expected = (
            sampled + np.bincount(sample.rows, minlength=len(y)),
            expected + len(y) * w,
        )
        assert_allclose(tree.tree_.impurity, sample.tree.tree_.impurity, **CLOSE)
        outputs.append(sample.tree.predict(X))
        losses = formula(abs(outputs[-1] - y) / abs(outputs[-1] - y).max())
        beta = (w @ losses) / (1 - w @ losses)
        votes.append(RATE * np.log(1 / beta))
        w = w * beta ** (RATE * (1 - losses))
        w /= w.sum()
        order = np.argsort(outputs, axis=0)
        middle = (np.array(votes)[order].cumsum(axis=0) >= sum(votes) / 2).argmax(axis=0)
        assert_allclose(predicted, np.sort(outputs, axis=0)[middle, range(len(y))], **CLOSE)
    assert_allclose(model.estimator_weights_, votes, **CLOSE)
    # Poisson counts vary as much as their mean, so samples by other weights would give far over 1.
    assert np.mean((sampled - expected) ** 2 / expected) == pytest.approx(1, abs=0.25)
