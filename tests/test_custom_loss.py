"""A loss of the user's own is the only loss that its fit goes by."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import r2_score

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 3))
WEIGHTS = RNG.integers(1, 4, 1200)


def poisson(y, log_mean):
    with np.errstate(over="ignore"):
        return np.exp(log_mean) - y, np.exp(log_mean)


def pinball(y, scores):
    return np.where(y > scores, -0.9, 0.1), 1.0


def regressor(loss, **params):
    usual = {"algorithm": "gradient", "max_depth": 2, "learning_rate": 0.1, "min_samples_leaf": 30}
    return AdaBoostRegressor(loss=loss, **usual | params)


@pytest.mark.parametrize("mean", [0.01, 150, 1e6])
def test_the_base_score_minimises_the_loss(mean):
    y = np.random.default_rng(1).poisson(mean * np.exp(X[:, 0] / 2))
    model = regressor(poisson, n_estimators=1, learning_rate=1e-12).fit(X, y, WEIGHTS)
    assert np.exp(model.predict(X)) == pytest.approx(np.average(y, weights=WEIGHTS), rel=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_base_score_is_found_with_a_stand_in_for_the_hessian(scale):
    y = scale * np.exp(X[:, 0])
    model = regressor(pinball, n_estimators=1, learning_rate=1e-20).fit(X, y)
    assert (y <= model.predict(X)).mean() == pytest.approx(0.9, abs=0.002)


@pytest.mark.filterwarnings("ignore:No tree found a split")
def test_a_loss_without_a_minimum_starts_from_the_usual_score():
    model = regressor(lambda y, scores: (np.ones(len(y)), 1.0), n_estimators=1, learning_rate=1e-12)
    assert model.fit(X, X[:, 0] + 7).predict(X) == pytest.approx(X[:, 0].mean() + 7)


def test_early_stopping_goes_by_the_loss_itself():
    y = np.random.default_rng(1).poisson(0.2 * np.exp(X[:, 0]))
    train, valid = slice(800), slice(800, None)
    whole = regressor(poisson, n_estimators=150).fit(X[train], y[train])
    losses = np.array(
        [(np.exp(own) - y[valid] * own).mean() for own in whole.staged_predict(X[valid])]
    )
    model = regressor(poisson, n_estimators=150, early_stopping=True, n_iter_no_change=150)
    model.fit(X[train], y[train], eval_set=(X[valid], y[valid]))
    assert 10 < model.n_estimators_ == losses.argmin() + 1 < 150
    changes = np.diff(model.history_["validation_loss"])
    assert changes == pytest.approx(np.diff(losses)[: len(changes)], abs=1e-6)


@pytest.mark.parametrize(("classes", "without"), [(3, None), (3, 0), (3, 1), (4, 1)])
def test_a_classifiers_loss_gets_positions_in_classes(classes, without):
    x, y = make_classification(400, 8, n_informative=5, n_classes=classes, random_state=0)

    def log_loss(positions, scores):
        assert (positions == y).all()
        probabilities = softmax(scores, axis=1)
        return probabilities - np.eye(classes)[positions], probabilities * (1 - probabilities)

    class_weight = None if without is None else {10 * without: 0}
    params = {"algorithm": "gradient", "calibration": "none", "class_weight": class_weight}
    own = AdaBoostClassifier(loss=log_loss, n_estimators=8, **params).fit(x, 10 * y)
    built_in = AdaBoostClassifier(n_estimators=8, **params).fit(x, 10 * y)
    assert own.predict_proba(x) == pytest.approx(built_in.predict_proba(x), abs=1e-6)


def test_a_loaded_model_is_not_refitted_with_another_loss(tmp_path):
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0]))
    regressor(poisson, n_estimators=5).fit(X, y).save(tmp_path / "model.json")
    loaded = stumpwise.load(tmp_path / "model.json")
    with pytest.raises(ValueError, match="function of your own"):
        loaded.fit(X, y)
    with pytest.raises(ValueError, match="same kind"):
        loaded.set_params(loss="squared_error", warm_start=True, n_estimators=8).fit(X, y)
    longer = loaded.set_params(loss=poisson).fit(X, y)
    assert (longer.predict(X) == regressor(poisson, n_estimators=8).fit(X, y).predict(X)).all()


@pytest.mark.parametrize(
    "y",
    [
        *(np.random.default_rng(1).poisson(mean * np.exp(X[:, 0])) for mean in (0.05, 2, 1e4)),
        np.where(X[:, 0] > 0, 5000, 0),
        np.where(X[:, 0] > 2, 10, 0),
    ],
)
def test_whatever_compares_raw_scores_with_the_target_says_so(y, tmp_path):
    model = regressor(poisson, n_estimators=3).fit(X, y)
    model.set_params(warm_start=True, n_estimators=5).fit(X, y).save(tmp_path / "model.json")
    for fitted in (model, stumpwise.load(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match="another scale"):
            fitted.score(X, y)
        with pytest.warns(UserWarning, match="another scale"):
            next(fitted.staged_score(X, y))
        assert fitted.diagnose(X, y).findings[0].kind == "raw_scores"
    with pytest.warns(UserWarning, match="another scale.*in place of r2"):
        regressor(poisson, n_estimators=3, early_stopping=True, scoring="r2").fit(X, y)


def poisson_of_the_mean(y, mean):
    with np.errstate(all="ignore"):
        return 1 - y / mean, 1 / abs(mean)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [pinball, poisson_of_the_mean, lambda y, own: (own - y, 1.0)])
def test_a_loss_on_the_targets_scale_is_scored_without_a_warning(loss):
    y = np.random.default_rng(1).poisson(20 + 3 * X[:, 0])
    model = regressor(loss, n_estimators=5).fit(X, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)))
    assert "raw_scores" not in [finding.kind for finding in model.diagnose(X, y)]
