"""Python and the `stumpwise` command share their models."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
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


@pytest.mark.parametrize(
    ("target", "flags", "model"),
    [
        ("plan", ["gbm"], stumpwise.GradientBoostingClassifier()),
        (
            "support_calls",
            ["gbm", "--loss", "poisson", "--n-iter-no-change", "5"],
            stumpwise.GradientBoostingRegressor(loss="poisson", n_iter_no_change=5),
        ),
        (
            "outcome",
            ["logit", "--learning-rate", "0.5", "--max-leaf-nodes", "20"],
            stumpwise.AdaBoostClassifier(
                algorithm="logit", n_estimators=100, learning_rate=0.5, max_leaf_nodes=20
            ),
        ),
    ],
)
def test_each_algorithm_has_its_own_defaults_in_the_command(tmp_path, target, flags, model):
    X = pd.read_csv(EXAMPLE).dropna(subset=target)
    y = X.pop(target)
    words = ["--target", target, "--drop-unlabelled", "--algorithm", *flags]
    path = tmp_path / "model.json"
    assert command("train", EXAMPLE, *words, "-o", path).returncode == 0
    assert stumpwise.load(path).get_params() == model.fit(X, y).get_params()
    assert stumpwise.load(path).rules() == model.rules()
    printed = command("predict", path, EXAMPLE).stdout
    predicted = pd.read_csv(io.StringIO(printed), dtype=str)["prediction"][X.index]
    assert_array_equal(predicted.map(float) if "poisson" in flags else predicted, model.predict(X))
    assert ("deviance" in command("evaluate", path, EXAMPLE).stdout) == ("poisson" in flags)


def test_the_exit_status_reaches_the_shell(tmp_path):
    assert command("inspect", tmp_path / "absent.json").returncode == 1
    assert command("--no-such-flag").returncode == 2


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_predictions_are_escaped_on_a_terminal_only(tmp_path):
    labels = ["plain", "\x1b[2J"]
    model = stumpwise.AdaBoostClassifier().fit(pd.DataFrame({"x": [0, 1]}), labels)
    model.save(path := tmp_path / "model.json")
    (table := tmp_path / "table.csv").write_text("x\n1\n")
    assert command("predict", path, table).stdout == "prediction\n\x1b[2J\n"
    screen, terminal = os.openpty()
    for output in ["-", "/dev/stdout"]:
        words = [sys.executable, "-m", "stumpwise", "predict", path, table, "-o", output]
        subprocess.run(words, stdout=terminal, check=True)
        shown = b""
        while shown.count(b"\n") < 2:
            shown += os.read(screen, 100)
        assert shown.split() == [b"prediction", rb"\u001b[2J"]
    os.close(screen)
    os.close(terminal)
