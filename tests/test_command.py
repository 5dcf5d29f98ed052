"""Python and the `stumpwise` command share their models."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stumpwise

EXAMPLE = Path(__file__).parent.parent / "examples/subscribers.csv"


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "stumpwise", *arguments], capture_output=True, encoding="utf-8"
    )


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_command_and_python_train_and_predict_alike(suffix, tmp_path):
    X = pd.read_csv(EXAMPLE)
    data, trained, saved = (tmp_path / name for name in (f"data{suffix}", "a.json", "b.json"))
    X.to_csv(data, index=False) if suffix == ".csv" else X.to_parquet(data)
    y = X.pop("outcome")
    assert command("train", data, "--target", "outcome", "-o", trained).returncode == 0
    model = stumpwise.AdaBoostClassifier().fit(X, y)
    assert_array_equal(stumpwise.load(trained).predict_proba(X), model.predict_proba(X))

    model.save(saved)
    predicted = pd.read_csv(io.StringIO(command("predict", saved, data, "--proba").stdout))
    assert_array_equal(predicted.pop("prediction"), model.predict(X))
    assert_allclose(predicted, model.predict_proba(X), rtol=1e-12)


def test_the_exit_status_reaches_the_shell(tmp_path):
    assert command("inspect", tmp_path / "absent.json").returncode == 1
    assert command("--no-such-flag").returncode == 2
