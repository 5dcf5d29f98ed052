"""A warm start keeps every old round, and takes rows with other classes and categories."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor

CLASSIFIERS = ["SAMME", "SAMME.R", "real", "gentle", "logit"]


def shop_table(rows=900, seed=0):
    """Three well-separated classes, of which the region shifts the borders."""
    rng = np.random.default_rng(seed)
    region = rng.choice(["east", "north", "south", "west"], rows)
    spend = rng.normal(size=rows)
    level = spend + np.isin(region, ["east", "south"]) + rng.normal(0, 0.15, rows)
    tier = np.array(["bronze", "gold", "silver"])[np.digitize(level, [0, 1])]
    return pd.DataFrame({"region": region, "spend": spend}), tier


def classifier(algorithm, rounds):
    return AdaBoostClassifier(
        algorithm=algorithm, n_estimators=rounds, max_depth=2, learning_rate=0.3, warm_start=True
    )


def after_round(model, X, rounds):
    return list(model.staged_predict(X))[rounds - 1]


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate_decay": 0.5},
        {"early_stopping": True, "n_iter_no_change": 1},
        {"early_stopping": True, "early_stopping_ratio": 1.0001},
        {"early_stopping": True, "scoring": "accuracy", "n_iter_no_change": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("algorithm", ["SAMME", "logit"])
@pytest.mark.filterwarnings("ignore:The fit ended worse")
def test_no_parameter_loses_an_old_round(algorithm, change):
    X, y = shop_table()
    model = classifier(algorithm, 60).fit(X, y)
    before = model.predict(X)
    # The old rounds only get worse on shuffled labels, so every rule would go back before them.
    model.set_params(n_estimators=70, **change)
    model.fit(X, np.where(np.arange(len(y)) % 4, "gold", y[::-1]))
    assert model.n_estimators_ >= 60
    assert (after_round(model, X, 60) == before).all()


@pytest.mark.filterwarnings("ignore:The fit ended worse")
def test_r2_goes_back_no_further_than_its_old_rounds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    model = AdaBoostRegressor(n_estimators=30, warm_start=True).fit(X, X[:, 0] + X[:, 1])
    rounds, before = model.n_estimators_, model.predict(X)
    # The first tree alone fits these targets exactly.
    model.set_params(n_estimators=35).fit(X, after_round(model, X, 1))
    assert model.n_estimators_ >= rounds > 20
    assert (after_round(model, X, rounds) == before).all()


def test_a_warm_start_that_asks_for_no_round_keeps_the_probabilities():
    X, y = shop_table()
    model = classifier("SAMME", 20).fit(X, y)
    before = model.predict_proba(X)
    with pytest.warns(UserWarning, match="added no round.*n_estimators=20"):
        model.fit(*shop_table(rows=300, seed=1))
    assert (model.predict_proba(X) == before).all()
    assert model.diagnose(X, y).origin == "training"


@pytest.mark.parametrize("params", [{}, {"subsample": 0.7}, {"algorithm": "logit"}], ids=str)
@pytest.mark.parametrize("rounds", [(2, 4, 6), (40, 43, 80)])
def test_every_batch_counts_as_training_rows(rounds, params, tmp_path):
    *batches, unseen = (shop_table(seed=seed) for seed in range(4))
    model = classifier("SAMME", 1).set_params(**params)
    for total, batch in zip(rounds, batches, strict=True):
        model.set_params(n_estimators=total).fit(*batch)
    model.save(tmp_path / "model.json")
    for fitted in (model, stumpwise.load(tmp_path / "model.json")):
        assert [fitted.diagnose(*batch).origin for batch in batches] == ["training"] * 3
        assert fitted.diagnose(*unseen).origin == "held_out"


def test_a_batch_that_stopped_early_by_group_counts_as_training_rows():
    first, second, unseen = (shop_table(rows, seed) for seed, rows in enumerate([900, 600, 750]))
    model = classifier("logit", 5).set_params(early_stopping=True)
    model.fit(*first, groups=np.arange(900) // 3)
    model.set_params(n_estimators=10).fit(*second, groups=np.arange(600) // 3)
    origins = [model.diagnose(*rows).origin for rows in (first, second, unseen)]
    assert origins == ["training", "training", "held_out"]


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_of_one_class_leave_the_model_as_it_was(classes):
    X, y = shop_table()
    y = y if classes == 3 else y == "gold"
    model = classifier("real", 20).fit(X, y)
    before, alike = model.predict_proba(X), y == y[0]
    with pytest.warns(UserWarning, match="all of one class"):
        model.set_params(n_estimators=30).fit(X[alike], y[alike])
    assert model.n_estimators_ == 20
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_a_class_that_a_batch_lacks_is_still_predicted(algorithm, tmp_path):
    X, y = shop_table()
    model = classifier(algorithm, 30).fit(X, y)
    with pytest.warns(UserWarning, match="no weight to .*silver"):
        model.set_params(n_estimators=32).fit(X[y != "silver"], y[y != "silver"])
    assert model.n_estimators_ == 32
    assert list(model.classes_) == ["bronze", "gold", "silver"]
    assert (model.predict(X[y == "silver"]) == "silver").mean() > 1 / 3
    model.save(tmp_path / "model.json")
    assert (stumpwise.load(tmp_path / "model.json").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("new", ["bronze", "gold", "silver"])
@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_a_new_class_is_learned(algorithm, new):
    X, y = shop_table()
    model = classifier(algorithm, 3).fit(X[y != new], y[y != new])
    rounds = model.n_estimators_
    # The pure leaves of SAMME.R give huge votes, which later rounds are slow to undo.
    model.set_params(n_estimators=80).fit(X, y)
    assert list(model.classes_) == ["bronze", "gold", "silver"]
    assert model.n_estimators_ > rounds
    assert (model.predict(X[y == new]) == new).mean() > (0.5 if algorithm == "SAMME.R" else 0.8)


@pytest.mark.parametrize("absent", ["east", "north", "west"])
def test_categories_come_and_go_without_changing_the_old_rounds(absent):
    X, y = shop_table()
    has_it = (X.region == absent).to_numpy()
    for first, second in [(slice(None), ~has_it), (~has_it, slice(None))]:
        model = classifier("gentle", 10).fit(X[first], y[first])
        before = model.decision_function(X)
        model.set_params(n_estimators=60).fit(X[second], y[second])
        assert list(model.staged_decision_function(X))[9] == pytest.approx(before)
    # The last batch brought the category, and the new rounds have learned it.
    assert model.score(X[has_it], y[has_it]) > 0.8


def test_a_column_may_be_empty_in_a_batch():
    X, y = shop_table()
    model = classifier("gentle", 10).fit(X, y)
    model.set_params(n_estimators=12).fit(X.assign(region=np.nan), y)
    assert model.n_estimators_ == 12


def test_another_estimator_learns_a_new_class():
    X, y = shop_table()
    X, first = X[["spend"]], y != "bronze"
    model = AdaBoostClassifier(GaussianNB(), n_estimators=1, warm_start=True)
    model.fit(X[first], y[first]).set_params(n_estimators=20).fit(X, y)
    assert list(model.classes_) == ["bronze", "gold", "silver"]
    assert (model.predict(X[y == "bronze"]) == "bronze").mean() > 0.3


def test_a_column_of_another_kind_is_refused():
    X, y = shop_table()
    model = classifier("gentle", 10).fit(X, y)
    with pytest.raises(ValueError, match=r"warm_start|spend"):
        model.set_params(n_estimators=12).fit(X.assign(spend=X.region), y)
