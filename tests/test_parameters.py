"""Parameters on their way from Python to the engine, and into the model file and back."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, numbers_data, saved_bytes, splits

X, y = classes_data()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_estimators", value) for value in (0, -1, 2.5, "ten", None, 2**70)),
        *(("learning_rate", value) for value in (0, np.nan, np.inf, "fast")),
        *(("max_depth", value) for value in (0, -1, 1.5, 10**6)),
        *(("max_features", value) for value in (0, 1.5, "all")),
        *(("class_weight", value) for value in ("even", {0: -1}, {0: "high"}, {7: 1})),
        *(("weight_bounds", value) for value in (3, (2, 1), (0, 1, 2))),
        *(("n_jobs", value) for value in (0, "all", 1.5)),
        ("algorithm", "samme"),
        ("algorithm", "R2"),
        ("criterion", "best"),
        ("min_samples_leaf", 1.0),
        ("subsample", 0),
        ("early_stopping", "yes"),
        ("categorical_features", [9]),
        ("random_state", -1),
        ("device", "tpu"),
        ("warm_start", "yes"),
        ("verbose", "loud"),
        ("estimator", "tree"),
        ("estimator", DecisionTreeClassifier),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        AdaBoostClassifier(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": DecisionTreeClassifier(), "max_depth": 2},
        {"estimator": SVC(), "min_samples_leaf": 2},
        {"estimator": SVC(), "categorical_features": [0]},
        {"estimator": SVC(), "algorithm": "SAMME.R"},
        {"estimator": SVC(), "algorithm": "gentle"},
        {"loss": "log_loss", "algorithm": "SAMME"},
        {"loss": lambda y, scores: (scores - y, 1.0), "algorithm": "real"},
        {"calibration": "sklearn", "algorithm": "logit"},
        {"validation_fraction": 0.3, "early_stopping": False},
    ],
    ids=lambda options: " and ".join(options),
)
def test_a_senseless_combination_is_refused_by_both_names(options):
    with pytest.raises(ValueError) as refusal:
        AdaBoostClassifier(**options).fit(X, y)
    assert all(name in str(refusal.value) for name in options)


def test_numpy_values_are_as_good_as_pythons():
    plain = {"n_estimators": 9, "learning_rate": 0.5, "max_features": 3, "undersample": True}
    plain |= {"weight_bounds": (0.5, 4.0), "algorithm": "SAMME", "random_state": 4, "n_jobs": 1}
    from_numpy = {name: np.array(value)[()] for name, value in plain.items()}
    models = (AdaBoostClassifier(**options).fit(X, y) for options in (plain, from_numpy))
    assert len(set(map(saved_bytes, models))) == 1


def test_fits_repeat_unless_the_seed_changes():
    def fit(seed):
        return splits(AdaBoostClassifier(subsample=0.5, random_state=seed).fit(X, y))

    assert fit(None) == fit(None) != fit(1) == fit(1)
    for generator in (np.random.RandomState, np.random.default_rng):
        shared = generator(0)
        assert fit(generator(0)) == fit(shared) != fit(shared)


@pytest.mark.parametrize(
    ("labels", "key"), [([0, 1], 1), ([0.0, 1.0], 1), ([False, True], 1), (["a", "b"], "b")]
)
def test_class_weight_is_a_weight_on_each_row_of_the_class(labels, key, tmp_path):
    named = np.array(labels)[y]
    by_class = AdaBoostClassifier(class_weight={key: 4}).fit(X, named)
    assert splits(by_class) == splits(AdaBoostClassifier().fit(X, named, np.where(y, 4, 1)))
    by_class.save(tmp_path / "model.json")
    assert stumpwise.load(tmp_path / "model.json").class_weight == {key: 4}


def test_early_stopping_follows_the_eval_set():
    def rounds_kept(eval_set):
        model = AdaBoostClassifier(early_stopping=True, n_iter_no_change=5, algorithm="gentle")
        return model.fit(X, y, eval_set=eval_set).n_estimators_

    assert rounds_kept((X, y)) == rounds_kept([(X, y)]) == 50
    assert rounds_kept((X, 1 - y)) == 1
    half_wrong = np.r_[y, 1 - y]
    assert rounds_kept((np.r_[X, X], half_wrong, np.repeat([1, 0], len(y)))) == 50


@pytest.mark.parametrize(
    ("eval_set", "message"),
    [(X, "eval_set must be"), ((X, y[1:]), "eval_set: .*rows"), ((X, y + 5), "label")],
)
def test_a_bad_eval_set_is_refused(eval_set, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(early_stopping=True).fit(X, y, eval_set=eval_set)


def test_verbose_prints_each_rounds_error_and_vote(capsys):
    AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model = AdaBoostClassifier(n_estimators=3, verbose=True).fit(X, y)
    figures = enumerate(zip(model.estimator_errors_, model.estimator_weights_, strict=True), 1)
    expected = [
        f"round {at}/3: error {error:.6f}, vote {vote:.6f}" for at, (error, vote) in figures
    ]
    assert capsys.readouterr().out.splitlines() == expected


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    model = AdaBoostClassifier()
    with pytest.raises(ValueError):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).predict_proba(X)
    with pytest.raises(ValueError):
        model.fit(X[:, :2], y + 3, np.zeros(len(y)))
    assert_array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [0, 1]


def test_pickle_keeps_the_run_options_and_the_model_file_does_not():
    model = AdaBoostRegressor(n_jobs=1, warm_start=True).fit(*numbers_data())
    assert pickle.loads(pickle.dumps(model)).get_params() == model.get_params()
    assert saved_bytes(model) == saved_bytes(AdaBoostRegressor().fit(*numbers_data()))


def test_files_that_cannot_be_used_raise_the_usual_errors(tmp_path):
    model = AdaBoostClassifier().fit(X, y)
    with pytest.raises(FileNotFoundError, match="absent"):
        stumpwise.load(tmp_path / "absent.json")
    with pytest.raises(FileNotFoundError, match="absent"):
        model.save(tmp_path / "absent" / "model.json")
    path = tmp_path / "model.json"
    path.write_bytes(saved_bytes(model)[:-40])
    with pytest.raises(ValueError, match="not a valid stumpwise model"):
        stumpwise.load(path)


@pytest.mark.parametrize("label_type", ["U999999999", "(9999,9999)i8", "nonsense", "i8,("])
def test_a_model_file_cannot_ask_for_any_type_of_label(label_type, tmp_path):
    content = json.loads(saved_bytes(AdaBoostClassifier().fit(X, y)))
    content["schema"]["label_type"] = label_type
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match="not a valid stumpwise model"):
        stumpwise.load(tmp_path / "model.json")
