"""Which rows are held out, and what watches them: groups, time order, scoring and monitors."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import huber
from sklearn import metrics
from sklearn.datasets import make_classification, make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stumpwise import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor

X, Y = make_classification(900, 6, flip_y=0.1, random_state=0)
TRAIN, VALID = slice(600), slice(600, None)


def visits(patients=600, each=10):
    """Near-copies of each patient, whose label is mostly luck."""
    rng = np.random.default_rng(3)
    traits, patient = rng.normal(size=(patients, 5)), np.arange(patients * each) % patients
    is_ill = traits[:, 0] + rng.normal(0, 1.5, patients) > 1
    return traits[patient] + rng.normal(0, 0.01, (len(patient), 5)), is_ill[patient], patient


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}], ids=str)
def test_groups_keep_the_probabilities_of_new_groups_honest(params):
    x, y, patient = visits()
    known = patient < 400

    def loss_on_new_patients(groups):
        model = AdaBoostClassifier(algorithm="logit", max_depth=5, learning_rate=0.2, **params)
        model.fit(x[known], y[known], groups=groups)
        return metrics.log_loss(y[~known], model.predict_proba(x[~known]))

    with_groups = loss_on_new_patients(patient[known])
    assert with_groups < 0.7 * loss_on_new_patients(None)
    assert with_groups < 1.1 * metrics.log_loss(y[~known], np.full((~known).sum(), y.mean()))


def test_the_search_scores_whole_groups():
    x, y, patient = visits(300)
    search = AdaBoostClassifierCV({"max_depth": [8], "n_estimators": [10]}, scoring="accuracy")
    assert search.fit(x, y).best_score_ > 0.95
    assert search.fit(x, y, groups=patient).best_score_ < 0.8


def test_only_which_rows_share_a_group_matters():
    x, y, patient = visits(200, 3)
    weights = np.arange(len(y)) % 5

    def probabilities(groups, rows=slice(None)):
        model = AdaBoostClassifier(early_stopping=True)
        return model.fit(x[rows], y[rows], weights[rows], groups=groups).predict_proba(x)

    expected = probabilities(patient)
    for groups in -patient, patient / 2, [f"p{own}" for own in patient], pd.Series(2**62 + patient):
        assert (probabilities(groups) == expected).all()
    assert (probabilities(patient[weights > 0], weights > 0) == expected).all()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.arange(5), "each of the 900 rows"),
        ([*range(899), None], "missing for row 899"),
        (np.where(np.arange(900) == 7, np.nan, 1.0), "missing for row 7"),
        (np.zeros(900), "of 1 groups leaves none"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(early_stopping=True).fit(X, Y, groups=groups)


def test_rows_in_time_order_are_validated_on_the_latest():
    params = {"algorithm": "gentle", "early_stopping": True}
    ordered = AdaBoostClassifier(time_ordered=True, **params).fit(X, Y)
    by_hand = AdaBoostClassifier(**params).fit(X[:810], Y[:810], eval_set=(X[810:], Y[810:]))
    assert ordered.predict_proba(X) == pytest.approx(by_hand.predict_proba(X))


def test_a_search_in_time_order_never_trains_on_the_future():
    from sklearn.model_selection import TimeSeriesSplit

    grid = {"n_estimators": [10]}
    ours = AdaBoostClassifierCV(grid, cv=5, scoring="accuracy", time_ordered=True).fit(X, Y)
    theirs = AdaBoostClassifierCV(grid, cv=TimeSeriesSplit(5), scoring="accuracy").fit(X, Y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_a_pipeline_transforms_the_validation_rows():
    model = AdaBoostClassifier(early_stopping=True)
    scaler, weights = StandardScaler().fit(X[TRAIN]), 1.0 + Y[VALID]
    eval_set = scaler.transform(X[VALID]), Y[VALID], weights
    expected = model.fit(scaler.transform(X[TRAIN]), Y[TRAIN], eval_set=eval_set).history_
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(X_val=True, y_val=True, sample_weight_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(X[TRAIN], Y[TRAIN], X_val=X[VALID], y_val=Y[VALID], sample_weight_val=weights)
    assert (model.history_["validation_loss"] == expected["validation_loss"]).all()


def test_validation_rows_come_once_and_whole():
    with pytest.raises(ValueError, match="both X_val and y_val"):
        AdaBoostClassifier().fit(X, Y, X_val=X)
    with pytest.raises(ValueError, match="eval_set cannot be combined"):
        AdaBoostClassifier().fit(X, Y, eval_set=(X, Y), X_val=X, y_val=Y)


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("accuracy", lambda y, scores: metrics.accuracy_score(y, scores > 0)),
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ],
)
def test_early_stopping_watches_a_classifiers_scoring(scoring, metric):
    params = {"algorithm": "gentle", "n_estimators": 40, "learning_rate": 0.5}
    whole = AdaBoostClassifier(**params).fit(X[TRAIN], Y[TRAIN])
    scores = [metric(Y[VALID], own) for own in whole.staged_decision_function(X[VALID])]
    model = AdaBoostClassifier(early_stopping=True, scoring=scoring, n_iter_no_change=40, **params)
    model.fit(X[TRAIN], Y[TRAIN], X_val=X[VALID], y_val=Y[VALID])
    assert scores[model.n_estimators_ - 1] == pytest.approx(max(scores))
    assert 1 - model.history_["validation_loss"] == pytest.approx(scores[: model.n_estimators_])


def test_early_stopping_watches_a_regressors_scoring():
    x, y = make_friedman1(900, noise=3, random_state=0)
    model = AdaBoostRegressor(
        algorithm="gradient", early_stopping=True, scoring="neg_mean_absolute_error"
    ).fit(x[TRAIN], y[TRAIN], X_val=x[VALID], y_val=y[VALID])
    errors = [metrics.mean_absolute_error(y[VALID], own) for own in model.staged_predict(x[VALID])]
    assert model.history_["validation_loss"] == pytest.approx(errors)


def test_a_scoring_that_cannot_be_used_is_named():
    with pytest.raises(ValueError, match=r"scoring=r2.*other task"):
        AdaBoostClassifier(early_stopping=True, scoring="r2").fit(X, Y)
    with pytest.raises(ValueError, match=r"scoring.*early_stopping=False"):
        AdaBoostClassifier(scoring="roc_auc").fit(X, Y)
    with pytest.raises(ValueError, match="roc_auc is not defined"):
        model = AdaBoostClassifier(early_stopping=True, scoring="roc_auc")
        model.fit(X, Y, X_val=X[Y == 1], y_val=Y[Y == 1])


def test_a_search_takes_a_scorer_that_has_no_weights():
    search = AdaBoostClassifierCV({"n_estimators": [5]}, scoring=lambda own, x, y: own.score(x, y))
    with pytest.warns(UserWarning, match="without weights"):
        assert search.fit(X, Y, 1.0 + Y).best_score_ > 0.7


def test_a_monitor_sees_each_round_and_ends_the_fit():
    labels, seen = np.array(["no", "yes"])[Y], []

    def monitor(i, estimator, local):
        seen.append((i, estimator.n_estimators_, local["validation_loss"], estimator.predict(X)))
        return i == 6

    model = AdaBoostClassifier(max_depth=4).fit(X, labels, monitor=monitor)
    assert [own[:3] for own in seen] == [(i, i + 1, None) for i in range(7)]
    assert all((own[3] == at).all() for own, at in zip(seen, model.staged_predict(X), strict=True))
    assert model.stop_reason_ == "monitor"
    shorter = AdaBoostClassifier(max_depth=4, n_estimators=7).fit(X, labels)
    assert (model.predict_proba(X) == shorter.predict_proba(X)).all()


def test_a_monitor_sees_only_the_new_rounds_of_a_warm_start():
    model, seen = AdaBoostClassifier(n_estimators=3, warm_start=True).fit(X, Y), {}
    model.set_params(n_estimators=5).fit(
        X, Y, eval_set=(X, Y), monitor=lambda i, _, local: seen.update({i: local})
    )
    assert list(seen) == [3, 4]
    assert seen[4]["validation_loss"] == model.history_["validation_loss"][4]


def test_a_monitors_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        AdaBoostClassifier().fit(X, Y, monitor=lambda i, *_: 1 / (2 - i) < 0)


def test_early_stopping_under_huber_goes_by_hubers_loss():
    x, y = make_friedman1(905, noise=1, random_state=0)
    y[::25] += 1000
    model = AdaBoostRegressor(algorithm="gradient", loss="huber", early_stopping=True)
    model.fit(x[TRAIN], y[TRAIN], X_val=x[VALID], y_val=y[VALID])
    losses = []
    for sizes in (np.abs(y[VALID] - own) for own in model.staged_predict(x[VALID])):
        losses.append(2 * huber(np.quantile(sizes, 0.9, method="inverted_cdf"), sizes).mean())
    assert model.history_["validation_loss"] == pytest.approx(losses)


@pytest.mark.parametrize("copies", [1, 8])
def test_early_stopping_on_a_handful_of_a_rare_class_says_so(copies):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), copies)
    customers, is_rare = rng.normal(size=(500, 6)), np.arange(500) % 25 == 0
    customers[is_rare, :2] += 1
    X, y = customers[groups] + rng.normal(0, 0.1, (len(groups), 6)), is_rare[groups]
    unit, cut_short = ("groups" if copies > 1 else "rows"), 0
    for seed in range(8):
        model = AdaBoostClassifier(n_estimators=100, early_stopping=True, random_state=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y, groups=groups if copies > 1 else None)
        said = [str(own.message) for own in caught if f"hold 2 {unit} of" in str(own.message)]
        assert len(said) == (model.n_estimators_ < 10)
        cut_short += len(said)
    assert 0 < cut_short < 8
