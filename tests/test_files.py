"""The command on files that other libraries wrote, against Python on the same tables."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import stumpwise
from stumpwise import AdaBoostClassifier
from support import classes_data, into_classes, mixed_frame

WRITERS = {
    "pandas CSV": lambda frame, path: frame.to_csv(path),
    "pandas, as Excel in Europe": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16", index=False
    ),
    "pandas gzip": lambda frame, path: frame.to_csv(
        path, sep="\t", na_rep="NA", compression="gzip"
    ),
    "pandas Parquet": lambda frame, path: frame.rename_axis("row").to_parquet(path, index=True),
    "Polars CSV": lambda frame, path: pl.from_pandas(frame).write_csv(path),
    "Polars Parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
}


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "stumpwise", *map(str, words)])


def trained(path, *flags):
    command("train", path, "--max-depth", 2, "-o", path.with_suffix(".json"), *flags)
    return stumpwise.load(path.with_suffix(".json"))


def predicted(model, path):
    model.save(saved := path.with_suffix(".saved"))
    text = io.BytesIO(command("predict", saved, path, "--proba"))
    return pl.read_csv(text).drop("prediction").to_numpy()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_gives_the_predictions_of_its_frame(writer, tmp_path):
    X, score = mixed_frame()
    X["wait"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(X["count"], "h")).dt.time
    y = np.array(["low", "mid", "top"])[into_classes(score, 3)]
    WRITERS[writer](X.assign(label=y), path := tmp_path / "table")
    frame = pl.from_pandas(X)
    in_python = AdaBoostClassifier(max_depth=2).fit(frame, y)
    expected = in_python.predict_proba(frame)

    from_file = trained(path, "--target", "label")
    np.testing.assert_array_equal(from_file.predict_proba(frame), expected)
    np.testing.assert_array_equal(predicted(in_python, path), expected)
    result = json.loads(
        command("evaluate", path.with_suffix(".saved"), path, "--json", "--target", "label")
    )
    assert result["accuracy"] == pytest.approx(in_python.score(frame, y))


def test_pandas_and_the_command_agree_on_what_pandas_wrote(tmp_path):
    X, score = mixed_frame()
    X["wait"] = pd.to_timedelta(X["size"].round(1) * 50, "h")
    y = into_classes(score, 2)
    X.assign(label=y).to_csv(path := tmp_path / "table.csv")
    expected = AdaBoostClassifier(max_depth=2).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(trained(path, "--target", "label").predict_proba(X), expected)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_gives_the_predictions_of_its_dense_form(zero_based, tmp_path):
    X, y = classes_data()
    X = np.where(abs(X) > 1, X.round(2), 0)
    dump_svmlight_file(X, y, str(path := tmp_path / "table"), zero_based=zero_based)
    dense = AdaBoostClassifier(max_depth=2).fit(X, y)
    expected = dense.predict_proba(X)
    sparse = scipy.sparse.csr_matrix(X)
    np.testing.assert_array_equal(trained(path).predict_proba(sparse), expected)
    np.testing.assert_array_equal(predicted(dense, path), expected)


def test_the_benchmark_of_files_compares_on_the_same_rows(tmp_path):
    X, y = classes_data()
    pd.DataFrame(X).add_prefix("f").assign(label=y).to_csv(path := tmp_path / "t.csv", index=False)
    words = [sys.executable, "-m", "benchmarks.files", path, "--splits", "1"]
    table = subprocess.check_output(words, cwd=Path(__file__).parent.parent, encoding="utf-8")
    name, ours, theirs = table.splitlines()[-1].strip("| ").split(" | ")
    assert name == "t" and float(ours) == pytest.approx(float(theirs), abs=0.02)
