"""The losses for quantiles, counts and amounts."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, mean_tweedie_deviance

from stumpwise import AdaBoostRegressor, AdaBoostRegressorCV, GradientBoostingRegressor
from support import no_warnings

POWERS = {"poisson": 1.0, "tweedie": 1.3, "gamma": 2.0}


def amounts(loss, rows=1500, seed=0):
    """Features, and targets of that loss's distribution."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 4))
    mean = np.exp(X[:, 0] + (X[:, 1] > 0) * X[:, 2])
    counts = rng.poisson(mean)
    targets = {"poisson": counts, "tweedie": rng.gamma(2 * counts), "gamma": rng.gamma(2, mean)}
    return X, targets[loss].astype(float)


def regressor(algorithm, loss, **params):
    params |= {"loss": loss} | ({"power": POWERS[loss]} if loss == "tweedie" else {})
    if algorithm == "gbm":
        return GradientBoostingRegressor(**params)
    return AdaBoostRegressor(algorithm=algorithm, **{"learning_rate": 0.1} | params)


@pytest.mark.parametrize("loss", POWERS)
def test_a_leaf_gets_the_step_that_lowers_the_deviance_most(loss):
    X, y = amounts(loss)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = regressor("gbm", loss, n_estimators=2, learning_rate=1.0, max_depth=2)
    first, second = model.fit(X, y, weights).staged_predict(X)
    assert model.init_.predict(X[:1]) == pytest.approx(np.average(y, weights=weights))
    leaves = model.apply(X)[:, 1]
    for rows in (leaves == leaf for leaf in np.unique(leaves)):

        def deviance(step, rows=rows):
            predicted, options = first[rows] * np.exp(step), {"sample_weight": weights[rows]}
            return mean_tweedie_deviance(y[rows], predicted, power=POWERS[loss], **options)

        best = minimize_scalar(deviance, bounds=(-2, 2), options={"xatol": 1e-9}).x
        assert_allclose(np.log(second / first)[rows], best, atol=1e-6)
    deviance = mean_tweedie_deviance(y, second, power=POWERS[loss], sample_weight=weights)
    assert model.train_score_[-1] == pytest.approx(deviance, rel=1e-9)


@pytest.mark.parametrize("loss", POWERS)
def test_gradient_takes_the_steps_of_a_function_with_the_same_derivatives(loss):
    def derivatives(y, scores, power=POWERS[loss]):
        observed, expected = y * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
        return expected - observed, (power - 1) * observed + (2 - power) * expected

    X, y = amounts(loss)
    # The two clip their steps differently, and no leaf this large takes a long one.
    params = {"n_estimators": 10, "min_samples_leaf": 400, "learning_rate": 0.3}
    own = AdaBoostRegressor(algorithm="gradient", loss=derivatives, **params).fit(X, y)
    model = regressor("gradient", loss, **params).fit(X, y)
    assert_allclose(model.predict(X), np.exp(own.predict(X)), rtol=1e-6)


@pytest.mark.parametrize("algorithm", ["gbm", "gradient"])
@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_the_deviance_is_that_of_histogram_boosting(algorithm, loss):
    (X, y), (X_test, y_test) = amounts(loss, 3000), amounts(loss, 5000, seed=1)
    params = {"max_depth": 3, "min_samples_leaf": 20}
    ours = regressor(algorithm, loss, n_estimators=50, **params)
    theirs = HistGradientBoostingRegressor(loss=loss, max_iter=50, **params)
    own, other = (
        mean_tweedie_deviance(y_test, model.fit(X, y).predict(X_test), power=POWERS[loss])
        for model in (ours, theirs)
    )
    assert own == pytest.approx(other, rel=0.02)


@pytest.mark.parametrize("algorithm", ["gbm", "gradient"])
@pytest.mark.parametrize("loss", POWERS)
def test_everything_is_on_the_targets_scale_whatever_that_is(algorithm, loss):
    (X, y), (X_val, y_val) = amounts(loss), amounts(loss, seed=1)
    model = regressor(algorithm, loss, n_estimators=20, min_samples_leaf=20, early_stopping=True)
    with no_warnings():
        predicted = model.fit(X, y, eval_set=(X_val, y_val)).predict(X_val)
    deviance = mean_tweedie_deviance(y_val, predicted, power=POWERS[loss])
    assert model.history_["validation_loss"][-1] == pytest.approx(deviance)
    diagnosis = model.diagnose(X, y, eval_set=(X_val, y_val))
    assert "heavy_rows" not in {finding.kind for finding in diagnosis}
    assert diagnosis.metrics["deviance"] == pytest.approx(deviance)
    assert diagnosis.metrics["mae"] == pytest.approx(np.abs(y_val - predicted).mean())
    assert diagnosis.history["held_out_error"][-1] == pytest.approx(diagnosis.metrics["mae"])
    values, baseline = model.shap_values(X_val)
    assert_allclose(np.exp(values.sum(axis=1) + baseline), predicted)
    for scale in (1e-60, 1e60):
        model.fit(X, y * scale, eval_set=(X_val, y_val * scale))
        assert_allclose(model.predict(X_val), predicted * scale, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0.1, 0.9])
def test_a_quantile_covers_its_share_of_new_rows_at_any_scale(alpha):
    (X, y), (X_val, y_val) = amounts("gamma", 5000), amounts("gamma", 5000, seed=1)
    model = GradientBoostingRegressor(loss="quantile", alpha=alpha, min_samples_leaf=50)
    with no_warnings():
        predicted = model.fit(X, y, eval_set=(X_val, y_val)).predict(X_val)
    assert np.mean(y_val <= predicted) == pytest.approx(alpha, abs=0.02)
    loss = mean_pinball_loss(y_val, predicted, alpha=alpha)
    assert model.history_["validation_loss"][-1] == pytest.approx(loss)
    diagnosis = model.diagnose(X, y, eval_set=(X_val, y_val))
    assert diagnosis.metrics["pinball_loss"] == pytest.approx(loss)
    assert diagnosis.metrics["coverage"] == pytest.approx(np.mean(y_val <= predicted))
    assert not any("guessing" in finding.kind for finding in diagnosis)
    for scale in (2.0**-200, 2.0**200):
        assert_array_equal(model.fit(X, y * scale).predict(X_val), predicted * scale)


@pytest.mark.parametrize("algorithm", ["gbm", "gradient"])
@pytest.mark.parametrize(("loss", "target"), [("poisson", -1), ("tweedie", -0.5), ("gamma", 0)])
def test_a_target_outside_the_domain_is_refused_by_row(algorithm, loss, target):
    X, y = amounts("gamma", 100)
    bad, weights = y.copy(), np.ones(100)
    bad[[3, 95]], weights[3] = target, 0
    model = regressor(algorithm, loss, n_estimators=2)
    with pytest.raises(ValueError, match=f"row 95 has the target {target}, but loss={loss}"):
        model.fit(X, bad, weights)
    with pytest.raises(ValueError, match="row 3 of the validation data"):
        model.fit(X, y, eval_set=(X, bad))
    with pytest.raises(ValueError, match="row 95 has"):
        model.set_params(early_stopping=True, time_ordered=True).fit(X, bad, weights)


def test_counts_that_are_all_zero_are_refused_and_a_leaf_of_them_stays_above_zero():
    X = np.arange(100.0)[:, None]
    model = GradientBoostingRegressor(loss="poisson", learning_rate=1.0)
    with pytest.raises(ValueError, match="every target is 0"):
        model.fit(X, np.zeros(100))
    predicted = model.fit(X, 3.0 * (X[:, 0] >= 50)).predict(X)
    assert_allclose(predicted[50:], 3)
    assert np.all((predicted[:50] > 0) & (predicted[:50] < 1e-6))


def mostly_zeros_beside_large_targets(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 6))
    is_idle = X[:, 0] < 0.1
    return X, np.where(is_idle, rng.poisson(np.where(is_idle, 0.04, 80.0)), 80.0)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5)])
def test_leaves_of_zeros_do_not_sink_until_new_rows_ruin_the_deviance(loss, power):
    X, y = mostly_zeros_beside_large_targets(3000, seed=0)
    model = AdaBoostRegressor(algorithm="gradient", loss=loss).fit(X, y)
    X_test, y_test = mostly_zeros_beside_large_targets(30_000, seed=1)
    is_idle = X_test[:, 0] < 0.09
    own, at_true_mean = (
        mean_tweedie_deviance(y_test[is_idle], predicted, power=power)
        for predicted in (model.predict(X_test[is_idle]), np.full(is_idle.sum(), 0.04))
    )
    assert own < 3 * at_true_mean

    # Each leaf has the Hessian of a table that expects one event in all, and some have little more.
    needed, hessians = (2 - power) * len(y) * (1 / len(y)) ** (2 - power), []
    for before, tree in zip(model.staged_predict(X), model.estimators_[1:], strict=False):
        by_row = (power - 1) * y * before ** (1 - power) + (2 - power) * before ** (2 - power)
        hessians += list(np.bincount(np.unique(tree.apply(X), return_inverse=True)[1], by_row))
    assert min(hessians) == pytest.approx(needed, rel=0.01) and min(hessians) > 0.999_999 * needed


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_small_counts_are_told_apart_beside_huge_ones(loss):
    kind = np.arange(3000) % 3
    y = np.random.default_rng(0).poisson(np.array([0.5, 3, 1e7])[kind])
    model = regressor("gradient", loss, learning_rate=0.5).fit(kind[:, None], y)
    assert_allclose(model.predict([[0], [1], [2]]), [y[at::3].mean() for at in range(3)], rtol=1e-3)


OWN_LOSSES = {
    "quantile": ("pinball loss", partial(mean_pinball_loss, alpha=0.9)),
    "absolute_error": ("mean absolute error", mean_absolute_error),
} | {
    loss: ("deviance", partial(mean_tweedie_deviance, power=power))
    for loss, power in POWERS.items()
}


@pytest.mark.parametrize("loss", OWN_LOSSES)
def test_curves_and_findings_go_by_the_models_own_loss(loss, tmp_path):
    name, metric = OWN_LOSSES[loss]
    (X, y), (X_val, y_val) = (amounts(loss if loss in POWERS else "gamma", seed=n) for n in (0, 1))
    weights = np.random.default_rng(2).integers(0, 3, len(y_val))

    def message(kind, model, y_val=y_val):
        findings = model.diagnose(X, y, eval_set=(X_val, y_val))
        return next(finding.message for finding in findings if finding.kind == kind)

    overfitted = regressor("gbm", loss, n_estimators=40, learning_rate=0.3, max_depth=20).fit(X, y)
    curve = overfitted.diagnose(X, y, eval_set=(X_val, y_val, weights)).history["held_out_loss"]
    stages = list(overfitted.staged_predict(X_val))
    assert_allclose(curve, [metric(y_val, stage, sample_weight=weights) for stage in stages])
    best = 1 + np.argmin([metric(y_val, stage) for stage in stages])
    assert f"the {name} was lowest at round {best}," in message("validation_turned", overfitted)

    short = regressor("gbm", loss, n_estimators=5, learning_rate=0.2).fit(
        X, y, eval_set=(X_val, y_val)
    )
    assert f"held-out {name} was" in message("still_improving", short)
    shuffled = np.random.default_rng(3).permutation(y_val)
    assert f"Its {name} is" in message("no_better_than_guessing", short, shuffled)
    short.report(X, y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"Loss by round: {name.capitalize()} against Round" in page
    assert "What the fit watched" not in page


def test_rows_outside_the_domain_of_the_deviance_get_curves_of_the_rmse():
    X, y = amounts("gamma", 300)
    model = regressor("gbm", "gamma", n_estimators=3).fit(X, y)
    diagnosis = model.diagnose(X, y, eval_set=(X + 0.01, y - 1))
    assert diagnosis.history["held_out_loss"][-1] == pytest.approx(diagnosis.metrics["rmse"])


def test_a_setting_that_the_loss_ignores_gets_a_warning_and_a_loss_names_its_algorithm():
    X, y = amounts("gamma", 100)
    for name, value in (("alpha", 0.5), ("power", 1.2)):
        with pytest.warns(UserWarning, match=f"{name} has no effect"):
            GradientBoostingRegressor(n_estimators=1, **{name: value}).fit(X, y)
    with pytest.raises(ValueError, match="algorithm=gbm takes quantile"):
        AdaBoostRegressor(algorithm="gradient", loss="quantile").fit(X, y)


def test_a_search_goes_by_the_loss_that_all_its_candidates_share():
    X, y = amounts("gamma", 600)
    fixed = {"algorithm": "gbm", "loss": "quantile", "learning_rate": 0.1, "n_estimators": 10}
    folds = [(np.arange(400), np.arange(400, 600))]
    search = AdaBoostRegressorCV({name: [fixed[name]] for name in fixed}, cv=folds).fit(X, y)
    predicted = AdaBoostRegressor(**fixed).fit(X[:400], y[:400]).predict(X[400:])
    assert search.best_score_ == pytest.approx(-mean_pinball_loss(y[400:], predicted, alpha=0.9))
