"""Python and the `stumpwise` command share their models."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
from numpy.testing import assert_array_equal

import stumpwise

EXAMPLE = Path(__file__).parent.parent / "examples/subscribers.csv"


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "stumpwise", *arguments], capture_output=True, encoding="utf-8"
    )


def test_the_command_predicts_with_a_model_that_python_saved(tmp_path):
    X = pd.read_csv(EXAMPLE)
    y = X.pop("outcome")
    model = stumpwise.AdaBoostClassifier().fit(X, y)
    model.save(path := tmp_path / "model.json")
    printed = command("predict", path, EXAMPLE, "--proba").stdout
    predicted = pd.read_csv(io.StringIO(printed), dtype=str)
    assert_array_equal(predicted.pop("prediction"), model.predict(X))
    assert_array_equal(predicted.map(float), model.predict_proba(X))


def test_the_exit_status_reaches_the_shell(tmp_path):
    assert command("inspect", tmp_path / "absent.json").returncode == 1
    assert command("--no-such-flag").returncode == 2
