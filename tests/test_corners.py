"""Settings and data at which the loop could quietly go wrong."""

import numpy as np
import pytest

from stumpwise import AdaBoostClassifier, AdaBoostRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
z = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=600)


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R", "real", "gentle"])
@pytest.mark.parametrize("sampling", [{"weight_trimming": 0.4}, {"subsample": 0.2}], ids=str)
@pytest.mark.parametrize("y", [z > 2.2, z > 0, np.digitize(z, [-0.5, 0.5])], ids=["rare", "2", "3"])
def test_sampling_does_not_turn_the_model_against_the_rows_left_out(algorithm, sampling, y):
    def accuracy(**params):
        return AdaBoostClassifier(algorithm=algorithm, **params).fit(X, y).score(X, y)

    assert accuracy(n_estimators=200, **sampling) >= accuracy(n_estimators=1) - 0.02


def test_gradient_steps_on_a_subsample_lower_the_loss_in_every_round():
    model = AdaBoostRegressor(algorithm="gradient", subsample=0.2, n_estimators=200).fit(X, z)
    scores = list(model.staged_score(X, z))
    assert np.all(np.diff(scores) > -1e-12) and scores[-1] > 0.9


@pytest.mark.parametrize("loss", ["huber", "squared_error"])
def test_an_outlier_does_not_pass_for_a_perfect_fit(loss):
    model = AdaBoostRegressor(algorithm="gradient", loss=loss, n_estimators=200)
    model.fit(X, np.append(1e12, z[1:]))
    assert model.stop_reason_ == "n_estimators" and model.score(X[1:], z[1:]) > 0.9


def test_a_perfect_regression_tree_is_not_outvoted():
    y = np.where(X[:, 0] > 2.5, 5.0, 0.0)
    model = AdaBoostRegressor().fit(X, y)
    assert model.stop_reason_ == "perfect_fit" and len(model) > 1
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [AdaBoostRegressor(algorithm="gradient"), AdaBoostClassifier(algorithm="logit", max_depth=2)],
    ids=str,
)
def test_gradient_trees_learn_xor(model):
    corners, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1)), np.tile([0, 1, 1, 0], 10)
    assert model.fit(corners, y).score(corners, y) > 0.999


@pytest.mark.filterwarnings("ignore:No tree was better")
def test_threads_do_not_decide_whether_a_tiny_draw_fits():
    def outcome(seed, n_jobs):
        model = AdaBoostClassifier(subsample=0.01, random_state=seed, n_jobs=n_jobs)
        try:
            return model.fit(X[:50], z[:50] > 0).predict_proba(X[:5]).tolist()
        except ValueError as error:
            return str(error)

    assert [outcome(seed, 1) for seed in range(20)] == [outcome(seed, 2) for seed in range(20)]


def test_the_smallest_learning_rate_gives_a_model_that_saves(tmp_path):
    y = np.digitize(z, [-0.5, 0.5])
    model = AdaBoostClassifier(learning_rate=1e-30).fit(X, y)
    model.save(tmp_path / "model.json")
    assert np.isfinite(model.predict_proba(X)).all()
    with pytest.raises(ValueError, match="learning_rate must be from 1e-30"):
        AdaBoostClassifier(learning_rate=1e-300).fit(X, y)


def test_a_regressor_without_splits_warns_and_a_warm_start_keeps_its_reason():
    model = AdaBoostRegressor(algorithm="gradient", warm_start=True)
    for rounds in (5, 10):
        with pytest.warns(UserWarning, match="No tree found a split"):
            model.set_params(n_estimators=rounds).fit(np.ones((600, 1)), z)
        assert model.stop_reason_ == "no_better_than_chance"


def test_an_imbalance_is_not_corrected_twice():
    with pytest.raises(ValueError, match="undersample cannot be combined with class_weight"):
        AdaBoostClassifier(undersample=True, class_weight="balanced").fit(X, z > 2)


def test_a_warm_start_adds_nothing_to_a_perfect_gradient_fit():
    model = AdaBoostClassifier(algorithm="logit", n_estimators=100, warm_start=True)
    rounds = len(model.fit(X, X[:, 0] > 0))
    assert model.stop_reason_ == "perfect_fit"
    assert len(model.set_params(n_estimators=200).fit(X, X[:, 0] > 0)) == rounds


@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
def test_targets_of_any_allowed_size_give_the_same_importances(algorithm):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X @ [3.0, 1.0, 0.0]
    model = AdaBoostRegressor(algorithm=algorithm, n_estimators=5)
    expected = model.fit(X, y).feature_importances_
    for scale in (2.0**-490, 2.0**490):
        np.testing.assert_allclose(model.fit(X, y * scale).feature_importances_, expected)
    for scale, cause in [(1e-170, "squares vanish"), (1e170, "squares overflow")]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y * scale)
