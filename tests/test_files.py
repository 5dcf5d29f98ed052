"""The command on files that other libraries wrote, against Python on the same tables."""

import datetime
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io.arff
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
    "Brotli Parquet": lambda frame, path: frame.to_parquet(path, compression="brotli"),
    "pandas Feather": lambda frame, path: frame.to_feather(path),
    "Polars Feather": lambda frame, path: pl.from_pandas(frame).write_ipc(path, compression="zstd"),
    "pandas zip": lambda frame, path: frame.to_csv(path, compression="zip"),
    "pandas Excel": lambda frame, path: write_excel(frame, path),
    "pandas folder": lambda frame, path: write_parts(frame, path),
}


def write_excel(frame, path):
    with open(path, "wb") as file:
        frame.to_excel(file, engine="openpyxl", startrow=2, startcol=1)


def write_parts(frame, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 12)):
        frame.iloc[rows].to_parquet(path / f"part.{number}.parquet")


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


SMALL = pd.DataFrame({"a": np.arange(-30, 30) / 4, "b": np.arange(60) % 7 * 50})
SMALL["y"] = ((SMALL.a > 1) ^ (SMALL.b > 100)) * 1


def write_arff(path):
    types = "@relation r\n@attribute a real\n@attribute b integer\n@attribute y {0,1}\n@data\n"
    path.write_text(types + SMALL.to_csv(header=False, index=False))
    assert len(scipy.io.arff.loadarff(path)[0]) == len(SMALL)


TEXT_WRITERS = {
    "savetxt": lambda path: np.savetxt(path, SMALL, header="a b y", footer="the end"),
    "savetxt, commas": lambda path: np.savetxt(path, SMALL, delimiter=",", header="a,b,y"),
    "savetxt, padded": lambda path: np.savetxt(path, SMALL, fmt="%8.2f", header="a b y"),
    "to_string": lambda path: path.write_text(SMALL.to_string()),
    "ARFF": write_arff,
}


@pytest.mark.parametrize("writer", TEXT_WRITERS)
def test_text_with_spaces_or_comments_gives_the_model_of_its_frame(writer, tmp_path):
    TEXT_WRITERS[writer](path := tmp_path / "table")
    X = SMALL[["a", "b"]]
    expected = AdaBoostClassifier(max_depth=2).fit(X, SMALL.y).predict_proba(X)
    np.testing.assert_array_equal(trained(path, "--target", "y").predict_proba(X), expected)


@pytest.mark.parametrize("library", ["pandas", "Polars"])
def test_hive_partitions_are_columns(library, tmp_path):
    frame = SMALL.assign(town=np.where(SMALL.b > 100, "São Paulo/SP", "a=b")).drop(columns="b")
    if library == "pandas":
        frame.to_parquet(path := tmp_path / "table", partition_cols=["town", "y"])
    else:
        pl.from_pandas(frame).write_parquet(path := tmp_path / "table", partition_by=["town", "y"])
    model = trained(path, "--target", "y")
    assert list(model.feature_names_in_) == ["a", "town"]
    assert model.score(frame, frame.y) == 1


@pytest.mark.parametrize("values", [[False, True], [3, 7], [0.5, 1.5], ["a", "b"]])
def test_a_pandas_category_of_any_type_stays_a_category(values, tmp_path):
    frame = pd.DataFrame({"c": pd.Categorical(np.array(values)[SMALL.y]), "y": SMALL.y})
    frame.to_parquet(path := tmp_path / "table", row_group_size=25)
    assert trained(path, "--target", "y").score(frame, frame.y) == 1
    (feature,) = json.loads(command("inspect", path.with_suffix(".json"), "--json"))["features"]
    assert feature["holds"] == "categories"


def test_int96_timestamps_keep_their_range_and_their_nanoseconds(tmp_path):
    far = np.where(SMALL.y, datetime.datetime(9999, 12, 31), datetime.datetime(2020, 1, 1))
    near = pa.array(np.arange(len(SMALL)) + 1, pa.timestamp("ns"))
    table = pa.table({"end": pa.array(far, pa.timestamp("us")), "id": near, "y": SMALL.y})
    path = tmp_path / "table"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert trained(path, "--target", "y", "--id", "id").score(table, SMALL.y) == 1
    lines = command("predict", path.with_suffix(".json"), path, "--id", "id,end").splitlines()
    assert lines[1] == b"1970-01-01 00:00:00.000000001,2020-01-01,0"
    assert b"9999-12-31,1" in b"".join(lines)


def test_a_page_that_fails_its_checksum_is_refused(tmp_path, capfd):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    SMALL.to_parquet(path := tmp_path / "table", write_page_checksum=True, **plain)
    trained(path, "--target", "y")
    path.write_bytes(path.read_bytes().replace(np.float64(-7.5).tobytes(), bytes(8)))
    with pytest.raises(subprocess.CalledProcessError):
        trained(path, "--target", "y")
    assert "checksum" in capfd.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is read as Linux has it")
def test_a_parquet_dictionary_is_not_spelt_out_for_every_row(tmp_path):
    y, name = np.arange(20_000) % 2, "x" * 200_000
    names = pa.DictionaryArray.from_arrays(pa.array(y, pa.int32()), pa.array([name, name + "y"]))
    unusual = {"row_group_size": 15_000, "store_schema": False, "write_statistics": False}
    pq.write_table(pa.table({"a": names, "y": y}), path := tmp_path / "table", **unusual)
    words = ["train", path, "--target", "y", "-o", tmp_path / "model.json"]
    # A child's own peak would include the memory of this process, from which it is forked.
    peak = "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()))"
    run = f"{peak}; runpy.run_module('stumpwise', run_name='__main__')"
    status = subprocess.check_output([sys.executable, "-c", run, *words], encoding="utf-8")
    kilobytes = int(status.split("VmHWM:")[1].split()[0])
    assert kilobytes < 1_000_000, "spelt out, the names are 4 GB"


def varint(number, length):
    """A positive number in Thrift's compact encoding, padded to this many bytes."""
    groups = [2 * number >> 7 * position & 0x7F for position in range(length)]
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["brotli", "gzip"])
def test_a_page_that_understates_its_size_is_never_unpacked_whole(codec, version, tmp_path, capfd):
    # One page of 72 MB, which is just past the limit for a small file.
    table = pa.table({"a": ["x" * 72_000_000, None], "y": [0, 1]})
    plain = {"use_dictionary": False, "write_statistics": False, "data_page_version": version}
    path = tmp_path / "table"
    pq.write_table(table, path, compression={"a": codec, "y": "none"}, **plain)
    content = bytearray(path.read_bytes())
    # After "PAR1" and the page's type, its header has the size.
    assert content[6] == 0x15 and content[9] > 0x7F >= content[10]
    content[7:11] = varint(100, 4)
    path.write_bytes(content)
    with pytest.raises(subprocess.CalledProcessError):
        trained(path, "--target", "y")
    assert "at one page, it unpacks to more than the limit" in capfd.readouterr().err


def test_the_benchmark_of_files_compares_on_the_same_rows(tmp_path):
    X, y = classes_data()
    pd.DataFrame(X).add_prefix("f").assign(label=y).to_csv(path := tmp_path / "t.csv", index=False)
    words = [sys.executable, "-m", "benchmarks.files", path, "--splits", "1"]
    table = subprocess.check_output(words, cwd=Path(__file__).parent.parent, encoding="utf-8")
    name, ours, theirs = table.splitlines()[-1].strip("| ").split(" | ")
    assert name == "t" and float(ours) == pytest.approx(float(theirs), abs=0.02)
