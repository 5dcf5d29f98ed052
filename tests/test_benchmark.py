"""The benchmark command on tiny inputs. No time is judged here."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.ensemble import AdaBoostClassifier as TheirClassifier
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks import accuracy, advice, reach, same_models, workloads
from benchmarks.contenders import Settings
from benchmarks.grid import Cell
from benchmarks.measure import Measurement, saved
from stumpwise import AdaBoostClassifier
from support import classes_data, into_classes, mixed_frame


def test_it_prints_a_row_for_each_contender_and_says_what_was_scaled(tmp_path):
    frame, score = mixed_frame()
    frame.drop(columns="joined").assign(label=into_classes(score, 2)).to_csv(
        tmp_path / "people.csv", index=False
    )
    options = "--depth 1 --rounds 20 --peers sklearn --sklearn-rounds 4 --repeats 1"
    command = [sys.executable, "-m", "benchmarks", tmp_path / "people.csv", *options.split()]
    lines = subprocess.check_output(command, cwd=Path(__file__).parent.parent, encoding="utf-8")
    ours, theirs = (line.strip("| ").split(" | ") for line in lines.splitlines()[-2:])
    assert (ours[0], ours[2]) == ("stumpwise", "1.00x") and float(ours[4]) > 0.65
    assert theirs[0] == "sklearn (scaled from 4 rounds)"


@pytest.mark.parametrize("shape", workloads.SHAPES)
def test_every_shape_but_noise_can_be_learned(shape):
    workload = workloads.synthetic(2_000, 12, 2, shape, seed=0)
    model = AdaBoostClassifier(max_depth=3).fit(workload.X, workload.y)
    assert (model.score(workload.X_test, workload.y_test) > 0.6) == (shape != "noise")


def test_the_grid_marks_a_cell_that_misses_its_target():
    ours, theirs = Measurement(1.0, None, 0.9, 7), Measurement(3.0, None, 0.8, 50)
    met, missed = (Cell("Rows", "tiny", "stumps", 1, aim, ours, "peer", theirs) for aim in (2, 5))
    assert str(met) == "| tiny | stumps (kept 7) | 1 | 3.0x | peer | 0.900 | 0.800 |"
    assert "| **3.0x** of 5x |" in str(missed)


def test_the_fit_that_reaches_a_peers_default_loss_is_the_shortest_that_does():
    workload = workloads.synthetic(600, 8, 3, "plain", seed=0)
    ours = {"algorithm": "logit", "learning_rate": 0.02, "calibration": "none"}

    def loss(model):
        model.fit(workload.X, workload.y)
        return log_loss(workload.y_test, model.predict_proba(workload.X_test))

    with saved(workload) as path:
        (found,) = reach.reaches(workload, path, Settings(2, 1, 1, ours), ["sklearn"])
        assert reach.shortest_fit(path, Settings(2, 1, 1, ours), [0.0], wanted=0.1) is None
    assert found.theirs.loss == pytest.approx(loss(TheirClassifier(random_state=0)))
    rounds = found.ours.rounds
    before, at = (
        loss(AdaBoostClassifier(max_depth=2, n_estimators=n, **ours)) for n in (rounds - 1, rounds)
    )
    assert at <= found.theirs.loss < before
    assert f"| {rounds} |" in str(found)


def test_the_comparison_of_installations_notices_a_change_in_the_last_bit(capsys):
    X, y = classes_data()
    first, again, other = (
        {"case": "three rounds"}
        | same_models.describe(AdaBoostClassifier(n_estimators=3, learning_rate=rate).fit(X, y), X)
        for rate in (0.5, 0.5, np.nextafter(0.5, 1))
    )
    assert same_models.report([first, first], [again, other]) == 1
    assert "case 1 differs in estimator_weights_" in capsys.readouterr().out


def test_the_random_cases_of_that_comparison_can_be_fitted():
    results = [same_models.run_case(seed=0, number=number) for number in range(12)]
    assert all("predict" in result for result in results)


def test_the_advice_benchmark_follows_the_findings_of_a_table(tmp_path):
    X, y = make_moons(600, noise=0.1, random_state=0)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": y}).to_csv(tmp_path / "m.csv", index=False)
    clean, noisy = (advice.experiment_on(tmp_path / "m.csv", noise, 0, 1) for noise in (0, 0.05))
    assert (clean.y != noisy.y).sum() == 30
    assert sorted(np.concatenate([noisy.validation, *noisy.folds])) == list(range(600))
    settings = dict(noisy.advice({}))["heavy_rows"]
    losses = [
        log_loss(y, noisy.fit(settings, fold).predict_proba(X))
        for fold, (X, y) in enumerate(map(noisy.rows, noisy.folds))
    ]
    assert noisy.loss(settings) == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("name", ["iris", "diabetes"])
def test_the_accuracy_of_a_search_is_judged_as_scikit_learn_would(name):
    split = accuracy.bundled(name, seed=0)
    model = accuracy.estimator_of("stumpwise", split, threads=1).set_params(cv=2)
    result = accuracy.judged(model.fit(split.X, split.y), split.X_test, split, seconds=0)
    if split.regression:
        expected = [root_mean_squared_error(split.y_test, model.predict(split.X_test))] * 2
    else:
        loss = log_loss(split.y_test, model.predict_proba(split.X_test))
        expected = [loss, 1 - model.score(split.X_test, split.y_test)]
    assert [result.loss, result.error] == pytest.approx(expected)
