"""Scorecards, reasons and costs, in Python and the command."""

import csv
import io
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import GaussianNB

import stumpwise
from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    GradientBoostingClassifier,
)
from support import classes_data, into_classes, mixed_frame, no_warnings, numbers_data, saved_bytes

LOANS = Path(__file__).parent.parent / "examples/loans.csv"
SAVINGS = ["nil", "low", "medium", "high"]
RISK = {"income": -1, "debt_ratio": 1, "years_employed": -1, "savings": SAVINGS[::-1]}
COSTS = [[0, 1], [5, 0]]

ADDITIVE = {
    **{
        name: AdaBoostClassifier(algorithm=name, learning_rate=0.5)
        for name in ("SAMME", "SAMME.R", "real", "gentle", "logit", "gradient")
    },
    "sklearn": AdaBoostClassifier(calibration="sklearn"),
    "gbm": GradientBoostingClassifier(max_depth=1),
    "deep": GradientBoostingClassifier(n_estimators=30, interaction_cst="no_interactions"),
}


@pytest.fixture(scope="module")
def loans():
    X = pd.read_csv(LOANS)
    y = X.pop("defaulted")
    params = {"algorithm": "real", "n_estimators": 150, "learning_rate": 0.3}
    return AdaBoostClassifier(**params, monotonic_cst=RISK, cost_matrix=COSTS).fit(X, y), X, y


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "stumpwise", *map(str, words)], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def rows_in_bin(column, text):
    """Reads a bin as a person would, with nothing but its words."""
    if text == "any value":
        return np.ones(len(column), bool)
    if column.dtype.kind not in "fiM":
        names = next(csv.reader([text], skipinitialspace=True))
        spelled = column.map(lambda cell: str(cell).lower() if isinstance(cell, bool) else cell)
        return (spelled.isin(names) | column.isna() & ("missing or unknown" in names)).to_numpy()
    read = pd.Timestamp if column.dtype.kind == "M" else float
    interval = text.removesuffix(" or missing")
    if text in ("missing", "not missing"):
        return column.isna().to_numpy() == (text == "missing")
    if ends := re.fullmatch(r"([(\[])(.*), (.*)([)\]])", interval):
        tests = [(ends[1], ends[2]), (ends[4], ends[3])]
    else:
        tests = [interval.split(" ", 1)]
    methods = {"(": "gt", "[": "ge", ")": "lt", "]": "le", ">": "gt", ">=": "ge", "<": "lt"}
    passed = [getattr(column, methods.get(sign, "le"))(read(end)) for sign, end in tests]
    return np.all(passed, axis=0) | (column.isna().to_numpy() & (interval != text))


def by_hand(card, X):
    """Each row's points for each feature, and each line's share of the rows."""
    points, shares = {}, []
    for feature, lines in pd.DataFrame(card).groupby("feature", sort=False):
        is_in = np.array([rows_in_bin(X[feature], text) for text in lines["bin"]])
        assert_array_equal(is_in.sum(axis=0), 1)
        points[feature] = lines["points"].to_numpy() @ is_in
        shares.extend(is_in)
    return pd.DataFrame(points), np.array(shares)


@pytest.mark.parametrize("name", ADDITIVE)
def test_a_rows_points_are_its_scaled_log_odds(name):
    X, score = mixed_frame()
    X["colour"] = X["colour"].replace({"red": 'red, "dark"', "grey": "missing"})
    model = clone(ADDITIVE[name]).fit(X, score > 2.5)
    # Many of these numbers lie on a threshold, which is halfway between two of the others.
    rows = X.sample(4000, replace=True, random_state=0, ignore_index=True)
    rows["size"] = rows["size"].where(rows["size"].isna(), np.arange(-2000, 2000) / 2000)
    first, second = model.predict_proba(rows).T
    for card, expected in (
        (model.scorecard(), 600 + 20 * np.log2(first / second / 50)),
        (model.scorecard(-3.7, 0.2, 900, good=True), -3.7 + 900 * np.log2(second / first / 0.2)),
    ):
        assert list(pd.DataFrame(card)) == ["feature", "bin", "points"]
        assert_array_equal(by_hand(card, rows)[0].sum(axis=1), card.score(rows))
        bound = np.count_nonzero(model.feature_counts_) / 2
        assert np.abs(card.score(rows) - expected).max() <= bound + 1e-6


@pytest.mark.parametrize(
    ("max_lines", "min_share"), [(2, 0), (12, 0), (30, 0), (None, 0.04), (None, 0.2), (20, 0.1)]
)
def test_a_small_card_keeps_its_size_and_its_directions(loans, max_lines, min_share):
    model, X, _ = loans
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    card = model.scorecard(X=X, sample_weight=weights, max_lines=max_lines, min_share=min_share)
    points, is_in = by_hand(card, X)
    assert_array_equal(points.sum(axis=1), card.score(X))
    assert 2 <= len(is_in) <= (max_lines or len(is_in)) < len(model.scorecard()["bin"])
    assert np.average(is_in, axis=1, weights=weights).min() >= min_share
    ranks = X.assign(savings=X["savings"].map(SAVINGS.index))
    for name in RISK.keys() & set(points):
        along = points[name][ranks[name].dropna().sort_values().index]
        assert (along if name != "debt_ratio" else -along).is_monotonic_increasing, name
    # Merged bins get the mean points of their rows.
    gaps = card.score(X) - model.scorecard().score(X)
    assert abs(np.average(gaps, weights=weights)) <= X.shape[1]

    repeated = X.loc[X.index.repeat(weights)]
    assert card == model.scorecard(X=repeated, max_lines=max_lines, min_share=min_share)


def test_the_cutoff_parts_the_predictions(loans):
    _, X, y = loans
    for costs in (None, COSTS, [[-2, 0], [7, 1]]):
        model = AdaBoostClassifier(algorithm="real", cost_matrix=costs).fit(X, y)
        for good in model.classes_:
            card = model.scorecard(pdo=1e7, good=good)
            assert_array_equal(card.score(X) > card.cutoff, model.predict(X) == good)
    assert model.set_params(cost_matrix=[[1, 0], [5, 0]]).fit(X, y).scorecard().cutoff is None


def test_a_card_outlives_its_estimator(loans):
    model, X, y = loans
    model = clone(model).fit(X, y)
    card = model.scorecard()
    scores = card.score(X)
    model.fit(X[["debt_ratio", *RISK.keys() - {"debt_ratio"}]], y)
    assert_array_equal(pickle.loads(pickle.dumps(card)).score(X), scores)


@pytest.mark.filterwarnings("ignore:No tree")
def test_a_model_that_learned_nothing_has_one_line():
    card = AdaBoostClassifier().fit([[0]] * 5, [0, 0, 0, 0, 1]).scorecard(odds=1)
    assert card == {"feature": ["x0"], "bin": ["any value"], "points": [640]}


def test_what_has_no_scorecard_or_reasons_is_refused(loans):
    model, X, _ = loans
    numbers, three = classes_data(classes=3)
    r2 = AdaBoostRegressor(n_estimators=2).fit(*numbers_data())
    for call, message in (
        (AdaBoostClassifier().fit(numbers, three).scorecard, "two classes"),
        (r2.scorecard, "two classes"),
        (AdaBoostClassifier(max_depth=2).fit(numbers, three > 0).scorecard, "max_depth=1"),
        (AdaBoostClassifier(GaussianNB()).fit(numbers, three > 0).scorecard, "another estimator"),
        (lambda: model.scorecard(odds=0), "odds must be"),
        (lambda: model.scorecard(pdo=np.nan), "pdo must be"),
        (lambda: model.scorecard(pdo=1e308), "would pass 1e15"),
        (lambda: model.scorecard(points=np.inf), "points must be"),
        (lambda: model.scorecard(good="maybe"), "good must be one of classes_"),
        (lambda: model.scorecard(max_lines=9), "need the rows X"),
        (lambda: model.scorecard(X=X, max_lines=1), "max_lines must be"),
        (lambda: model.scorecard(X=X, min_share=5), "min_share must be"),
        (lambda: model.scorecard(X=X, sample_weight=np.nan), "row 0 has the weight NaN"),
        (lambda: model.scorecard(X=X[:0]), "no rows"),
        (lambda: model.reasons(X, 0), "top must be"),
        (lambda: model.reasons(X, towards=1), "towards must be one of classes_"),
        (lambda: r2.reasons(numbers), "has no reasons"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def strongest(names, values, top):
    ranked = sorted(zip(names, values, strict=True), key=lambda pair: -pair[1])
    return [(name, pytest.approx(value)) for name, value in ranked[:top] if value > 1e-12]


def test_a_reason_is_how_far_a_feature_moves_the_log_odds_from_their_mean(loans):
    model, X, _ = loans
    rows = X[:4]
    moves = []
    for name in X:
        # In a sum of stumps, that is what is lost when other rows' values take its place.
        others = pd.concat([X.assign(**row.drop(name)) for _, row in rows.iterrows()])
        own, mean = (np.log(model.predict_proba(part)) @ [-1, 1] for part in (rows, others))
        moves.append(own - mean.reshape(len(rows), -1).mean(axis=1))
    for top in (2, 99):
        assert model.reasons(rows, top) == [strongest(X, row, top) for row in np.transpose(moves)]
    expected = [strongest(X, -row, 3) for row in np.transpose(moves)]
    assert model.reasons(rows, towards="no") == expected
    assert model.reasons(X[:0]) == []


def test_reasons_of_more_classes_and_of_a_regressor():
    X, y = classes_data(classes=3)
    names = [f"x{at}" for at in range(6)]
    model = GradientBoostingClassifier(n_estimators=9).fit(X, y)
    values, _ = model.shap_values(X)
    for towards, classes in ((None, model.predict(X)), (0, [0] * len(X))):
        expected = [
            strongest(names, row[:, at], 3) for row, at in zip(values, classes, strict=True)
        ]
        assert model.reasons(X, towards=towards) == expected
    assert model.reasons(scipy.sparse.csr_array(X)) == model.reasons(X)
    model = AdaBoostRegressor(algorithm="gradient").fit(X, y)
    assert model.reasons(X) == [strongest(names, row, 3) for row in model.shap_values(X)[0]]


@pytest.mark.parametrize("name", sorted(ADDITIVE.keys() - {"deep"}))
def test_the_rules_alone_give_the_log_odds(name):
    X, y = classes_data(flip=0.3)
    model = clone(ADDITIVE[name]).set_params(n_estimators=6).fit(X, y > 0)
    rules = model.rules()
    leaf = r"(true|false) ?(\S*)"
    stumps = re.findall(
        rf"(?:vote (\S+))?\n  if x(\d) <= ([^: ]+)[^:]*: {leaf}\n  else: {leaf}", rules
    )
    start, factor = re.search(
        r"(?:starts at (\S+)\. The final lead, )?times (\S+), is its log odds", rules
    ).groups()
    lead = float(start or 0)
    for vote, feature, threshold, *leaves in stumps:
        left, right = (
            float(size or vote) * (1 if label == "true" else -1)
            for label, size in (leaves[:2], leaves[2:])
        )
        lead += np.where(X[:, int(feature)] <= float(threshold), left, right)
    assert_allclose(lead * float(factor), np.log(model.predict_proba(X)) @ [-1, 1], atol=0.01)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(max_depth=2, early_stopping=True, scoring="accuracy"),
        AdaBoostClassifier(algorithm="gentle"),
        AdaBoostClassifier(GaussianNB(), n_estimators=5),
        GradientBoostingClassifier(n_estimators=20),
        GradientBoostingClassifier(n_estimators=20, init=GaussianNB()),
        AdaBoostClassifierCV({"n_estimators": [10, 20]}, cv=2),
    ],
    ids=["SAMME", "gentle", "learner", "gbm", "init", "search"],
)
def test_costs_change_the_predictions_and_not_the_probabilities(model, classes):
    X, y = classes_data(1500, classes, flip=0.3)
    costs = np.random.default_rng(0).uniform(1, 9, (classes, classes)) * (1 - np.eye(classes)) - 2
    plain = clone(model).fit(X, y)
    model = pickle.loads(pickle.dumps(clone(model).set_params(cost_matrix=costs).fit(X, y)))
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert (model.predict(X) != plain.predict(X)).any()
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))
    for labels, shares in zip(model.staged_predict(X), model.staged_predict_proba(X), strict=True):
        assert_array_equal(labels, (shares @ costs).argmin(axis=1))


def test_a_warm_start_takes_its_costs_from_the_parameter():
    X, y = classes_data(flip=0.3)
    model = AdaBoostClassifier(n_estimators=5, warm_start=True, cost_matrix=COSTS).fit(X, y)
    model.set_params(n_estimators=9, cost_matrix=None).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    with pytest.raises(ValueError, match="cost_matrix must be 3 by 3"):
        model.set_params(n_estimators=12, cost_matrix=COSTS).fit(*classes_data(classes=3))


@pytest.mark.parametrize(
    "costs",
    [[0, 1], [[0, 1]], [[0, 1], [1]], [[0, np.nan], [1, 0]], np.eye(3), "0,1;5,0", []],
    ids=str,
)
def test_a_bad_cost_matrix_is_refused_by_name(costs):
    with pytest.raises(ValueError, match="cost_matrix"):
        AdaBoostClassifier(cost_matrix=costs).fit(*classes_data())


def test_costs_warn_of_probabilities_that_were_moved():
    X, y = classes_data()
    with no_warnings():
        AdaBoostClassifier(cost_matrix=list(np.array(COSTS))).fit(X, y)
    with pytest.warns(UserWarning, match="cost_matrix .* but class_weight"):
        AdaBoostClassifier(cost_matrix=COSTS, class_weight="balanced").fit(X, y)


def test_the_diagnosis_and_the_report_go_by_the_costs(loans, tmp_path):
    model, X, y = loans
    weights = np.arange(len(y)) % 3
    diagnosis = model.diagnose(X, y, weights)
    shares = confusion_matrix(y, model.predict(X), sample_weight=weights, normalize="all")
    assert diagnosis.metrics["mean_cost"] == pytest.approx((shares * COSTS).sum())

    # Costs trade accuracy away on purpose, which is no fault of the model or the labels.
    plain, costly = (
        clone(model).set_params(cost_matrix=costs).fit(X, y).diagnose(X, y)
        for costs in (None, [[0, 1], [20, 0]])
    )
    assert costly.metrics["accuracy"] < 0.6 and "mean_cost" not in plain.metrics
    assert costly.history["training_error"][-1] == pytest.approx(1 - costly.metrics["accuracy"])
    assert [found.kind for found in costly] == [found.kind for found in plain]
    assert_array_equal(costly.suspects, plain.suspects)

    model.report(X, y, path := tmp_path / "report.html")
    page, card = path.read_text(encoding="utf-8"), model.scorecard()
    assert re.search(rf"Mean cost.*?{5 * (y == 'yes').mean():.2f}\d* for the cheapest class", page)
    section = re.search(r'<section id="scorecard">.*?</section>', page, re.DOTALL)[0]
    assert list(map(int, re.findall(r"<td>(-?\d+)</td>", section))) == card["points"]
    assert f"above {card.cutoff:.1f}" in section


def test_the_command_does_the_same(loans, tmp_path):
    model, X, y = loans
    flags = "--algorithm real --n-estimators 150 --learning-rate 0.3 --cost-matrix 0,1;5,0"
    risk = "income=-1,debt_ratio=1,years_employed=-1,savings=high<medium<low<nil"
    path = tmp_path / "model.json"
    command(
        "train", LOANS, "--target=defaulted", "-o", path, *flags.split(), "--monotonic-cst", risk
    )
    assert (
        stumpwise.load(path).cost_matrix == COSTS == json.loads(saved_bytes(model))["cost_matrix"]
    )

    metrics = json.loads(command("evaluate", path, LOANS, "--json"))
    assert metrics["mean_cost"] == pytest.approx(model.diagnose(X, y).metrics["mean_cost"])
    written = command("predict", path, LOANS, "--reasons=2", "--towards=no")
    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["prediction", "reason_1", "log_odds_1", "reason_2", "log_odds_2"]
    assert [row[0] for row in rows] == model.predict(X).tolist()
    found = [[(row[at], float(row[at + 1])) for at in (1, 3) if row[at]] for row in rows]
    assert found == model.reasons(X, 2, towards="no") and min(map(len, found)) < 2
    lines = command("predict", path, LOANS, "--reasons=3", "--json").splitlines()
    assert [list(map(tuple, json.loads(line)["reasons"])) for line in lines] == model.reasons(X)

    for words, card in (
        ([], model.scorecard()),
        (
            [
                "--points=500",
                "--odds=9",
                "--pdo=40",
                "--good=yes",
                "--data",
                LOANS,
                "--max-lines=9",
            ],
            model.scorecard(500, 9, 40, good="yes", X=X, max_lines=9),
        ),
    ):
        written = command("export", path, "--format=scorecard", "-o", "-", *words)
        assert pd.read_csv(io.StringIO(written)).to_dict("list") == card
    card_file = tmp_path / "card.csv"
    assert "--data" in command("export", path, "-o", card_file, "--max-lines=9", status=2)
    assert "classes are no, yes" in command("export", path, "-o", card_file, "--good=1", status=2)
    assert "only for" in command("export", path, "-o", tmp_path / "model.h", "--pdo=9", status=2)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    X, score = mixed_frame()
    X = pd.DataFrame({"=1+1": X["colour"].replace({"red": "@SUM(A1)"})})
    AdaBoostClassifier().fit(X, into_classes(score, 2)).save(path := tmp_path / "model.json")
    X.assign(row=1).to_csv(table := tmp_path / "rows.csv", index=False)
    card = command("export", path, "--format=scorecard", "-o", "-")
    reasons = command("predict", path, table, "--reasons=9")
    assert "'=1+1" in reasons and "'=1+1" in card and "'@SUM(A1)" in card
    assert not re.search(r'(^|,)"?[=@]', card + reasons, re.MULTILINE)
