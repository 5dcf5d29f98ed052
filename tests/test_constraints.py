"""Monotonic and interaction constraints hold on unseen rows, however the model was fitted."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import stumpwise
from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from support import classes_data, into_classes, numbers_data, saved_bytes

# No row has "fair", and the order is not that of the alphabet.
GRADES = pd.CategoricalDtype(["poor", "weak", "fair", "good", "best"], ordered=True)
DIRECTIONS = {"wave": 1, "count": -1, "joined": 1, "member": -1, "grade": 1}


def wavy_frame(rows, seed):
    """A frame with gaps, and a score that goes up and down with every column."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 900, rows)
    grades = rng.choice([0, 1, 3, 4], rows)
    frame = pd.DataFrame(
        {
            "wave": rng.normal(size=rows),
            "count": rng.integers(0, 9, rows),
            "joined": np.datetime64("2020-01-01", "s") + days.astype("m8[D]"),
            "member": rng.random(rows) < 0.4,
            "grade": pd.Categorical.from_codes(grades, dtype=GRADES),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "free": rng.normal(size=rows),
        }
    )
    score = (
        np.sin(3 * frame["wave"]) + frame["wave"] / 2 + np.cos(frame["count"]) + days % 300 / 300
    )
    score += frame["member"] * frame["free"] + grades % 3 + (frame["colour"] == "red")
    for name in ("wave", "joined", "grade", "colour"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame, (score + rng.normal(size=rows)).to_numpy()


def fitted(model, seed=0, rows=400):
    X, score = wavy_frame(rows, seed)
    weights = np.random.default_rng(seed).integers(0, 4, rows) if seed % 2 else None
    y = score > np.quantile(score, 0.65) if is_classifier(model) else np.exp(score / 2)
    return model.fit(X, y, sample_weight=weights)


def wrong_way_moves(model):
    """For each constrained feature, how often sweeping it upwards moves an unseen row wrongly."""
    rows, _ = wavy_frame(25, 99)
    sweeps = {
        "wave": pd.Series([-np.inf, *np.linspace(-3.5, 3.5, 120), np.inf]),
        "count": pd.Series(np.arange(-1, 10, 0.5)),
        "joined": pd.Series(pd.date_range("2019-12-01", "2022-08-01", 60)),
        "member": pd.Series([False, True]),
        "grade": pd.Series(GRADES.categories),
    }
    score = model.decision_function if is_classifier(model) else model.predict
    moves = {}
    for name, values in sweeps.items():
        swept = rows.loc[rows.index.repeat(len(values))]
        swept[name] = np.tile(values, len(rows))
        rises = DIRECTIONS[name] * np.diff(score(swept).reshape(len(rows), -1))
        moves[name] = (rises < 0).sum()
        if is_classifier(model):
            probabilities = model.predict_proba(swept)[:, 1].reshape(len(rows), -1)
            # Scores that differ in their last digit may round either way.
            moves[name] += (DIRECTIONS[name] * np.diff(probabilities) < -1e-15).sum()
    return moves


def log_loss(y, scores):
    probabilities = 1 / (1 + np.exp(-scores))
    return probabilities - y, probabilities * (1 - probabilities)


ALGORITHMS = [
    *(AdaBoostClassifier(algorithm=name) for name in ("SAMME", "SAMME.R", "real", "gentle")),
    *(AdaBoostClassifier(criterion=name) for name in ("entropy", "error")),
    AdaBoostClassifier(algorithm="SAMME.R", calibration="sklearn"),
    AdaBoostClassifier(algorithm="logit"),
    AdaBoostClassifier(algorithm="gradient", loss="exponential"),
    AdaBoostClassifier(algorithm="gradient", loss=log_loss),
    *(GradientBoostingClassifier(loss=name) for name in ("log_loss", "exponential")),
    *(AdaBoostRegressor(loss=name) for name in ("linear", "square", "exponential")),
    *(
        AdaBoostRegressor(algorithm="gradient", loss=name)
        for name in ("squared_error", "huber", "poisson", "gamma", "tweedie")
    ),
    *(
        GradientBoostingRegressor(loss=name)
        for name in ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma")
    ),
    GradientBoostingRegressor(loss="tweedie"),
]
CONTROLS = [
    {"max_depth": 1},
    {"max_depth": 7},
    {"max_depth": None, "max_leaf_nodes": 9, "max_features": 2, "learning_rate_decay": 0.9},
    {"subsample": 0.4},
    {"min_samples_leaf": 15, "min_weight_fraction_leaf": 0.01, "min_impurity_decrease": 1e-4},
    {"early_stopping": True, "interaction_cst": "pairwise"},
    {"weight_bounds": (0.3, 3), "weight_trimming": 0.3},
    {"class_weight": "balanced"},
    {"undersample": True},
]


def controls_of(model):
    own = model.get_params()
    reweights = own.get("algorithm") in ("SAMME", "SAMME.R", "real", "gentle", "R2")
    suited = [control for control in CONTROLS if control.keys() <= own.keys()]
    return [control for control in suited if reweights or "weight_bounds" not in control]


def name_of(model):
    return " ".join(repr(model).split()).partition("<")[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", ALGORITHMS, ids=name_of)
def test_no_score_moves_the_wrong_way(model):
    model = clone(model).set_params(n_estimators=15, learning_rate=0.5, max_depth=4)
    assert sum(wrong_way_moves(fitted(model)).values()) > 0
    for seed, control in enumerate(controls_of(model)):
        constrained = fitted(clone(model).set_params(monotonic_cst=DIRECTIONS, **control), seed)
        assert wrong_way_moves(constrained) == dict.fromkeys(DIRECTIONS, 0), control
        assert constrained.feature_counts_[: len(DIRECTIONS)].sum() > 0, control


@pytest.mark.parametrize("kind", [AdaBoostClassifierCV, AdaBoostRegressorCV])
def test_a_search_keeps_the_constraints(kind):
    grid = {"max_depth": [1, 3], "n_estimators": [20]}
    search = fitted(kind(grid, cv=2, monotonic_cst=DIRECTIONS, interaction_cst="pairwise"))
    assert not any(wrong_way_moves(search).values())
    assert search.best_estimator_.interaction_cst == "pairwise"


def test_a_sparse_matrix_gives_the_model_of_a_dense_one():
    X, y = classes_data(3000)
    X[np.abs(X) < 2] = 0
    model = AdaBoostClassifier(max_depth=4, n_estimators=10, monotonic_cst=[1, -1, 1, -1, 0, 1])
    assert clone(model).fit(scipy.sparse.csr_array(X), y).rules() == model.fit(X, y).rules()


def test_a_stump_is_scikit_learns():
    X, y = numbers_data()
    for directions in np.random.default_rng(0).choice([-1, 0, 1], (10, 6), p=[0.7, 0.1, 0.2]):
        theirs = DecisionTreeRegressor(max_depth=1, monotonic_cst=directions).fit(X, y)
        ours = GradientBoostingRegressor(
            n_estimators=1, learning_rate=1.0, max_depth=1, monotonic_cst=directions
        )
        assert_allclose(ours.fit(X, y).predict(X), theirs.predict(X))


def test_missing_values_may_be_parted_from_the_rest_either_way():
    X = np.where(np.arange(60) % 3 == 0, np.nan, np.arange(60.0)).reshape(-1, 1)
    for direction in (1, -1):
        for y in (np.isnan(X[:, 0]), ~np.isnan(X[:, 0])):
            model = AdaBoostClassifier(n_estimators=1, monotonic_cst=[direction]).fit(X, y)
            assert_array_equal(model.predict(X), y)


def test_every_spelling_gives_one_model():
    X, y = classes_data()
    directions = [1, 0, 0, -1, 0, 0]
    expected = AdaBoostClassifier(max_depth=2, monotonic_cst=directions).fit(X, y).rules()
    assert expected != AdaBoostClassifier(max_depth=2).fit(X, y).rules()
    for params in (
        {"max_depth": 2, "monotonic_cst": np.array(directions, float)},
        {"max_depth": 2, "monotonic_cst": {0: np.int8(1), 3: -1}},
        {"estimator": DecisionTreeClassifier(max_depth=2, monotonic_cst=np.array(directions))},
        {"estimator": DecisionTreeClassifier(max_depth=2), "monotonic_cst": directions},
    ):
        assert AdaBoostClassifier(**params).fit(X, y).rules() == expected


def test_no_constraint_in_force_changes_no_tree():
    X, y = classes_data(classes=3)
    free = AdaBoostClassifier(max_depth=3, monotonic_cst=[0] * 6, interaction_cst=[range(6)])
    assert free.fit(X, y).rules() == AdaBoostClassifier(max_depth=3).fit(X, y).rules()


def test_every_ordered_type_and_the_command_give_one_model(tmp_path):
    X, score = wavy_frame(400, 0)
    X, y = X[["wave", "member", "grade"]], pd.Series(np.where(score > 1, "yes", "no"), name="late")
    model = AdaBoostClassifier(max_depth=2, monotonic_cst={"wave": 1, "member": 1, "grade": -1})
    expected = saved_bytes(model.fit(X, y))
    text = X.astype({"grade": object})
    enum = pl.from_pandas(text).cast({"grade": pl.Enum(list(GRADES.categories))})
    for frame in (pa.Table.from_pandas(X), enum):
        assert saved_bytes(model.fit(frame, y)) == expected

    text.assign(late=y).to_csv(tmp_path / "rows.csv", index=False)
    flag = "wave=1,member=1,grade=best<good<fair<weak<poor"
    words = ["train", "rows.csv", "--target", "late", "--max-depth", "2", "--monotonic-cst", flag]
    subprocess.run([sys.executable, "-m", "stumpwise", *words, "-o", "m"], cwd=tmp_path, check=True)
    loaded = stumpwise.load(tmp_path / "m")
    assert loaded.rules() == model.rules() == clone(loaded).fit(text, y).rules()


def paths_of(model):
    """The features on each path of each tree, read from the model file."""
    file = json.loads(saved_bytes(model))
    kinds, features = iter(file["nodes"]["kind"]), iter(file["splits"]["feature"])

    def below(path):
        # Kinds 2 and 3 are the splits.
        if next(kinds) not in (2, 3):
            return [path]
        path = path | {next(features)}
        return below(path) + below(path)

    return [path for _ in file["trees"]["node_count"] for path in below(frozenset())]


@pytest.mark.parametrize(
    ("constraint", "is_allowed", "longest"),
    [
        ("no_interactions", lambda path: len(path) <= 1, 1),
        ("pairwise", lambda path: len(path) <= 2, 2),
        (
            [{"wave", "count"}, [1, "grade", np.int64(6)]],
            lambda path: any(path <= group for group in ({0, 1}, {1, 4, 6}, {2, 3, 5})),
            3,
        ),
    ],
    ids=["none", "pairwise", "groups"],
)
@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (AdaBoostClassifier(max_depth=6), 2),
        (AdaBoostClassifier(algorithm="gentle", max_leaf_nodes=20, max_features=2), 3),
        (GradientBoostingClassifier(max_depth=5, subsample=0.5), 3),
        (AdaBoostRegressor(max_depth=8), 0),
    ],
    ids=["SAMME", "gentle", "gbm", "R2"],
)
def test_every_path_keeps_to_its_features(model, classes, constraint, is_allowed, longest):
    X, score = wavy_frame(3000, 0)
    y = into_classes(score, classes) if classes else score
    model = clone(model).set_params(n_estimators=8, interaction_cst=constraint)
    paths = paths_of(model.fit(X, y))
    assert all(map(is_allowed, paths)) and max(map(len, paths)) == longest


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"colour": 1}}, '"colour" holds categories that have no order'),
        ({"monotonic_cst": {"colour": ["red", "blue"]}}, '"green", which its order .* lacks'),
        ({"monotonic_cst": {"colour": ["red", "blue", "green", "red"]}}, '"red", .* twice'),
        ({"monotonic_cst": {"colour": {"red"}}}, "monotonic_cst cannot be"),
        ({"monotonic_cst": {"wave": ["a", "b"]}}, '"wave" holds numbers'),
        ({"monotonic_cst": {"wave": 1, 0: -1}}, '"wave" is named twice'),
        ({"monotonic_cst": {"wave": 2}}, 'monotonic_cst must be -1, 0 or 1 .* 2 for column "wave"'),
        ({"monotonic_cst": {"wave": 0.5}}, "monotonic_cst cannot be"),
        ({"monotonic_cst": {"age": 1}}, '"age" is named in monotonic_cst'),
        ({"monotonic_cst": [1, 0]}, "each of the 7 features, but is one of 2"),
        ({"monotonic_cst": {"count": 1}, "categorical_features": ["count"]}, "have no order"),
        ({"interaction_cst": [["wave", 7]]}, "7 is named in interaction_cst"),
        ({"interaction_cst": "triples"}, "interaction_cst cannot be 'triples'"),
        ({"interaction_cst": [0, 1]}, "interaction_cst cannot be"),
    ],
    ids=str,
)
def test_a_constraint_that_makes_no_sense_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        fitted(AdaBoostClassifier(**params))


def test_what_could_break_a_constraint_is_refused():
    X, y = classes_data(classes=3)
    rising = [1, 0, 0, 0, 0, 0]
    with pytest.raises(ValueError, match="monotonic_cst cannot be combined with 3 classes"):
        AdaBoostClassifier(monotonic_cst=rising).fit(X, y)
    with pytest.raises(ValueError, match=r"monotonic_cst .*cannot be combined with estimator"):
        AdaBoostClassifier(LogisticRegression(), monotonic_cst=rising).fit(X, y > 0)
    with pytest.raises(ValueError, match="monotonic_cst cannot be combined with an init"):
        GradientBoostingRegressor(init=LinearRegression(), monotonic_cst=rising).fit(X, y)
    with pytest.raises(ValueError, match="monotonic_cst is set on the estimator too"):
        tree = DecisionTreeClassifier(monotonic_cst=rising)
        AdaBoostClassifier(tree, monotonic_cst=rising).fit(X, y > 0)


def test_a_warm_start_may_drop_constraints_but_not_add_any():
    model = AdaBoostClassifier(n_estimators=5, max_depth=3, warm_start=True)
    fitted(model.set_params(monotonic_cst=DIRECTIONS)).set_params(n_estimators=10)
    for name, value in (
        ("monotonic_cst", DIRECTIONS | {"free": 1}),
        ("monotonic_cst", DIRECTIONS | {"grade": -1}),
        ("interaction_cst", "pairwise"),
    ):
        with pytest.raises(ValueError, match=f"warm_start cannot be combined with {name}"):
            fitted(model.set_params(**{"monotonic_cst": DIRECTIONS, name: value}))
    fitted(model.set_params(interaction_cst=None), seed=2)
    assert len(model) == 10 and not any(wrong_way_moves(model).values())
    assert len(fitted(model.set_params(monotonic_cst=None, n_estimators=12))) == 12


@pytest.mark.parametrize("depth", [1, 5])
def test_constraints_hold_beside_and_on_columns_of_many_categories(depth):
    rng = np.random.default_rng(0)
    bands = pd.CategoricalDtype([f"band {at}" for at in rng.permutation(150)], ordered=True)
    # Many bands and shops are rare.
    band, shop = rng.geometric(0.03, (2, 5000)) % 150
    X = pd.DataFrame({"band": pd.Categorical.from_codes(band, dtype=bands), "x": rng.random(5000)})
    X["shop"] = shop.astype(str)
    y = np.sin(band / 4) + band / 30 + np.sin(shop) * np.sin(9 * X["x"]) + np.cos(shop) + X["x"]
    model = AdaBoostRegressor(algorithm="gradient", learning_rate=0.3, max_depth=depth)
    model.set_params(monotonic_cst={"band": 1, "x": 1}).fit(X, y + rng.normal(size=5000))
    assert model.feature_counts_.all()
    for name, values in (("band", bands.categories), ("x", np.linspace(0, 1, 150))):
        swept = X.loc[np.arange(30).repeat(150)].assign(**{name: np.tile(values, 30)})
        rises = np.diff(model.predict(swept).reshape(30, 150))
        assert rises.min() == 0 < rises.max()
