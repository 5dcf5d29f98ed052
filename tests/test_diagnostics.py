import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.datasets import make_classification, make_friedman1
from sklearn.naive_bayes import GaussianNB

from stumpwise import AdaBoostClassifier, AdaBoostRegressor

ALGORITHMS = ["SAMME", "SAMME.R", "real", "gentle", "gradient", "logit"]


def overlapping(classes=2, rows=600):
    return make_classification(
        rows, 6, n_informative=4, n_classes=classes, flip_y=0.1, random_state=1
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"algorithm": "SAMME.R", "learning_rate": 0.3},
        {"algorithm": "real"},
        {"algorithm": "gentle", "weight_bounds": (0.5, 1.5)},
        {"weight_bounds": (0.2, 2)},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}, "learning_rate_decay": 0.9},
    ],
    ids=str,
)
def test_boosted_weights_are_those_that_the_next_round_is_fitted_to(params, classes):
    X, y = overlapping(classes)
    start = np.random.default_rng(0).integers(0, 4, len(y))
    shorter, longer = (
        AdaBoostClassifier(n_estimators=n, max_depth=2, **params).fit(X, y, start) for n in (8, 9)
    )
    weights, tree = shorter.boosted_weights(X, y, start), longer.estimators_[8]
    leaves, shares = tree.apply(X), tree.tree_.weighted_n_node_samples
    np.testing.assert_allclose(
        np.bincount(leaves, weights)[leaves], shares[leaves] / shares[0], atol=1e-9
    )
    assert (weights > 0).tolist() == (start > 0).tolist()


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2s_boosted_weights_give_the_next_rounds_error(loss):
    X, y = make_friedman1(500, random_state=0)
    shorter, longer = (AdaBoostRegressor(n_estimators=n, loss=loss).fit(X, y) for n in (8, 9))
    misses = np.abs(longer.estimators_[8].predict(X) - y)
    share = misses / misses.max()
    losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
    assert shorter.boosted_weights(X, y) @ losses == pytest.approx(longer.estimator_errors_[8])


def test_gradient_losses_weigh_rows_by_how_far_off_they_are():
    X, y = overlapping(3)
    model = AdaBoostClassifier(algorithm="logit", calibration="none").fit(X, y)
    doubt = 1 - model.predict_proba(X)[np.arange(len(y)), y]
    np.testing.assert_allclose(model.boosted_weights(X, y), doubt / doubt.sum(), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_margins_are_the_lead_in_the_share_of_the_vote(classes):
    X, y = overlapping(classes)
    model = AdaBoostClassifier(n_estimators=20).fit(X, y)
    ballots = [np.eye(classes)[tree.predict(X)] for tree in model.estimators_]
    shares = np.average(ballots, axis=0, weights=model.estimator_weights_)
    own = np.eye(classes, dtype=bool)[y]
    expected = shares[own] - np.where(own, -1, shares).max(axis=1)
    np.testing.assert_allclose(model.margins(X, y), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_figures_agree_with_scikit_learns_metrics_in_every_round(algorithm, classes):
    X, y = overlapping(classes)
    w = np.random.default_rng(0).integers(0, 4, len(y))
    model = AdaBoostClassifier(n_estimators=12, algorithm=algorithm).fit(X, y, w)
    diagnosis, predicted = model.diagnose(X, y, w * 1e300), model.predict(X)
    history = pd.DataFrame(diagnosis.history)
    losses = [
        metrics.log_loss(y, stage, sample_weight=w) for stage in model.staged_predict_proba(X)
    ]
    np.testing.assert_allclose(history.training_loss, losses)
    np.testing.assert_allclose(1 - history.training_error, list(model.staged_score(X, y, w)))
    found = diagnosis.metrics
    assert found["accuracy"] == pytest.approx(model.score(X, y, w))
    assert found["log_loss"] == pytest.approx(losses[-1])
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, predicted, sample_weight=w)
    )
    confusion = metrics.confusion_matrix(y, predicted, sample_weight=w)
    np.testing.assert_allclose(found["confusion"], confusion * 1e300)

    weights, margins = model.boosted_weights(X, y, w), model.margins(X, y)
    assert history.effective_rows.iloc[-1] == pytest.approx(1 / (weights @ weights))
    assert history.largest_weight.iloc[-1] == pytest.approx(weights.max())
    assert np.abs(margins).max() <= 1
    np.testing.assert_array_equal(margins > 0, predicted == y)
    if "error_bound" in history:
        assert (history.training_error <= history.error_bound).all()


@pytest.mark.parametrize("rounds", [3, 40])
@pytest.mark.parametrize("classes", [2, 4])
def test_ranking_metrics_agree_with_scikit_learn_and_scipy(classes, rounds):
    X, y = overlapping(classes)
    w = np.random.default_rng(0).integers(0, 4, len(y))
    model = AdaBoostClassifier(n_estimators=rounds).fit(X[:300], y[:300])
    found, shares = model.diagnose(X, y, w * 1e300).metrics, model.predict_proba(X)
    truth, scores = (y, shares[:, 1]) if classes == 2 else (np.eye(classes)[y], shares)
    auc = metrics.roc_auc_score(truth, scores, sample_weight=w)
    precision = metrics.average_precision_score(truth, scores, sample_weight=w)
    assert (found["roc_auc"], found["average_precision"]) == pytest.approx((auc, precision), 1e-12)
    if classes == 2:
        samples = (np.repeat(scores[y == label], w[y == label]) for label in (0, 1))
        assert found["ks"] == pytest.approx(ks_2samp(*samples, method="asymp").statistic, 1e-12)
    else:
        assert found["ks"] is None


def test_ranking_metrics_leave_out_the_classes_that_do_not_occur():
    X, y = overlapping(3)
    model = AdaBoostClassifier(n_estimators=10).fit(X, y)
    rows = y > 0
    truth, scores = np.eye(3)[y[rows], 1:], model.predict_proba(X[rows])[:, 1:]
    found = model.diagnose(X[rows], y[rows]).metrics
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    found = model.diagnose(X[~rows], y[~rows]).metrics
    assert [found[name] for name in ("roc_auc", "average_precision", "ks")] == [None] * 3


@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
def test_a_regressors_figures_agree_too(algorithm):
    X, y = make_friedman1(700, random_state=0)
    model = AdaBoostRegressor(n_estimators=15, algorithm=algorithm).fit(X[:400], y[:400])
    X, y, w = X[400:], y[400:], np.arange(300) % 3
    diagnosis, stages = model.diagnose(X, y, w), list(model.staged_predict(X))
    rmse = [metrics.root_mean_squared_error(y, stage, sample_weight=w) for stage in stages]
    mae = [metrics.mean_absolute_error(y, stage, sample_weight=w) for stage in stages]
    np.testing.assert_allclose(diagnosis.history["held_out_loss"], rmse)
    np.testing.assert_allclose(diagnosis.history["held_out_error"], mae)
    assert diagnosis.metrics == pytest.approx(
        {"r2": model.score(X, y, w), "rmse": rmse[-1], "mae": mae[-1]}
    )


def test_history_follows_the_textbook():
    X, y = overlapping()
    model = AdaBoostClassifier(n_estimators=20).fit(X, y)
    history = pd.DataFrame(model.history_)
    assert history["round"].tolist() == list(range(1, 21))
    np.testing.assert_allclose(history.vote, np.log((1 - history.error) / history.error))
    np.testing.assert_allclose(history.normalizer, 2 * np.sqrt(history.error * (1 - history.error)))
    half_vote = model.margins(X, y) * history.vote.sum() / 2
    assert history.error_bound.iloc[-1] == pytest.approx(np.exp(-half_vote).mean())


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(),
        AdaBoostClassifier(algorithm="logit", subsample=0.5),
        AdaBoostClassifier(undersample=True),
        AdaBoostClassifier(class_weight="balanced"),
        AdaBoostClassifier(weight_trimming=0.1),
        AdaBoostRegressor(),
        AdaBoostRegressor(algorithm="gradient"),
    ],
    ids=str,
)
def test_a_model_tells_its_training_rows_from_others(model):
    X, y = overlapping(rows=1000)
    model.fit(X[:500], y[:500])
    assert model.diagnose(X[499::-1], y[499::-1]).origin == "training"
    assert model.diagnose(X[500:], y[500:]).origin == "held_out"


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_that_early_stopping_held_out_are_found_again(classes):
    X, y = overlapping(classes, rows=1000)
    model = AdaBoostClassifier(n_estimators=200, early_stopping=True).fit(X, y)
    diagnosis = model.diagnose(X, y)
    assert diagnosis.origin == "held_out"
    assert np.sum(diagnosis.metrics["confusion"]) == pytest.approx(100, abs=3)
    assert "training_loss" in diagnosis.history


@pytest.mark.parametrize(
    "model",
    [AdaBoostClassifier(), AdaBoostClassifier(subsample=0.5), AdaBoostRegressor()],
    ids=str,
)
@pytest.mark.parametrize("time_ordered", [False, True])
def test_rows_held_out_by_group_are_not_claimed_as_held_out(model, time_ordered):
    X, y = overlapping(rows=1000)
    model.set_params(early_stopping=True, time_ordered=time_ordered)
    model.fit(X[:600], y[:600], groups=np.arange(600) // 7)
    diagnosis = model.diagnose(X[:600], y[:600])
    assert diagnosis.origin == "training"
    assert "held_out_loss" not in diagnosis.history
    assert model.diagnose(X[600:], y[600:]).origin == "held_out"


def test_the_latest_rows_are_found_again_after_a_fit_in_time_order():
    X, y = overlapping(rows=1000)
    model = AdaBoostClassifier(early_stopping=True, time_ordered=True).fit(X, y)
    diagnosis = model.diagnose(X, y)
    assert diagnosis.origin == "held_out"
    expected = metrics.log_loss(y[900:], model.predict_proba(X[900:]))
    assert diagnosis.metrics["log_loss"] == pytest.approx(expected)


def test_curves_of_many_rows_come_from_an_even_sample():
    X, y = overlapping(rows=450_000)
    order = np.argsort(X[:, 0])
    model = AdaBoostClassifier(n_estimators=5).fit(X[:1000], y[:1000])
    errors = model.diagnose(X[order], y[order]).history["held_out_error"]
    np.testing.assert_allclose(1 - errors, list(model.staged_score(X, y)), atol=0.005)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_shap_values_add_up_and_average_to_nothing_under_the_original_weights(algorithm, classes):
    X, y = overlapping(classes)
    frame = pd.DataFrame(np.where(X > 2, np.nan, X)).astype({0: "float32"})
    frame[1] = pd.cut(X[:, 1], 5, labels=list("abcde"))
    w = np.random.default_rng(0).integers(0, 4, len(y))
    model = AdaBoostClassifier(n_estimators=20, max_depth=4, algorithm=algorithm).fit(frame, y, w)
    values, baseline = model.shap_values(frame)
    decisions = model.decision_function(frame)
    assert values.shape == ((600, 6) if classes == 2 else (600, 6, 3))
    np.testing.assert_allclose(values.sum(axis=1) + baseline, decisions, rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        baseline, np.average(decisions, axis=0, weights=w), rtol=0, atol=1e-9
    )


def test_only_a_gradient_regressor_has_shap_values():
    X, y = make_friedman1(300, random_state=0)
    model = AdaBoostRegressor(algorithm="gradient").fit(X, y)
    values, baseline = model.shap_values(X)
    np.testing.assert_allclose(values.sum(axis=1) + baseline, model.predict(X), rtol=0, atol=1e-9)
    with pytest.raises(ValueError, match='algorithm="gradient"'):
        AdaBoostRegressor().fit(X, y).shap_values(X)


@pytest.mark.parametrize("classes", [2, 3])
def test_step_functions_add_up_to_the_probabilities(classes):
    X, y = overlapping(classes)
    model = AdaBoostClassifier().fit(X, y)
    functions, total = model.step_functions()
    for function in functions:
        total = (
            total
            + function["steps"][np.searchsorted(function["thresholds"], X[:, function["feature"]])]
        )
    found = np.c_[expit(-total), expit(total)] if classes == 2 else softmax(total, axis=1)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-12)
    with pytest.raises(ValueError, match="max_depth=1"):
        model.set_params(max_depth=2).fit(X, y).step_functions()


def test_rules_read_as_the_tree_decides():
    frame = pd.DataFrame({"age": [10, 20, 30, 40] * 3, "town": np.repeat(["Ely", "Ayr", "Rye"], 4)})
    y = np.where((frame.town == "Ayr") & (frame.age > 15), "yes", "no")
    model = AdaBoostClassifier(max_depth=2).fit(frame, y)
    heading, *rules, legend = model.rules().splitlines()
    assert heading == "Round 1: error 0%, vote 1"
    assert rules == [
        '  if town in {"Ayr"}:',
        "    if age <= 15: no",
        "    else: yes",
        "  else: no",
    ]
    assert legend.startswith("Each leaf names the class that gets its round's vote.")


def test_bad_requests_name_their_cause():
    X, y = overlapping()
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="row 0 has the label"):
        model.margins(X, y + 7)
    with pytest.raises(ValueError, match="no rows with any weight"):
        model.diagnose(X, y, np.zeros(len(y)))
    with pytest.raises(ValueError, match="is for regression"):
        AdaBoostRegressor(n_estimators=3).fit(X, y).margins(X, y)
    outside = AdaBoostClassifier(GaussianNB(), n_estimators=3).fit(X, y)
    assert len(outside.history_["vote"]) == outside.n_estimators_
    with pytest.raises(ValueError, match="boosted another estimator"):
        outside.diagnose(X, y)
