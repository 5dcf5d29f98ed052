"""Runs each export in the program that it is for.

A runtime takes a model and a frame. It gives the labels, or None if the format has none, and a
matrix of the probabilities or the value.
"""

import ctypes
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pytest

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]


def kind_of(column):
    """NumPy's letter for the type, but "b" for booleans with gaps and "O" for any categories."""
    return "O" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype.kind


def as_numbers(column):
    if kind_of(column) == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if kind_of(column) == "m":
        micros = column.dt.as_unit("us").to_numpy().view(np.int64)
        return np.where(column.isna(), np.nan, micros // 10**6 + micros % 10**6 / 1e6)
    return column.to_numpy(float, na_value=np.nan)


def as_cells(column):
    return column.astype(object).where(column.notna(), None).tolist()


def run_onnx(model, frame, folder):
    model.to_onnx(path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {
        name: np.array(["" if cell is None else str(cell) for cell in as_cells(column)], object)
        if kind_of(column) == "O"
        else as_numbers(column)
        for name, column in frame.items()
    }
    if all(kind_of(column) in "fib" for _, column in frame.items()):
        outputs = session.run(None, {"X": np.column_stack(list(inputs.values()))})
    else:
        outputs = session.run(None, {name: values[:, None] for name, values in inputs.items()})
    return outputs if len(outputs) == 2 else (None, outputs[0][:, None])


def run_lightgbm(model, frame, folder):
    model.to_lightgbm(path := folder / "model.txt")
    found = lightgbm.Booster(model_file=path).predict(for_lightgbm(frame), num_threads=1)
    if len(getattr(model, "classes_", ())) == 2:
        found = np.column_stack([1 - found, found])
    return None, found.reshape(len(frame), -1)


def for_lightgbm(frame):
    def convert(column):
        return column.astype("category") if kind_of(column) == "O" else as_numbers(column)

    return pd.DataFrame({name: convert(column) for name, column in frame.items()}, frame.index)


def compile_c(source, folder):
    """The source as a loaded library. Each gets a new name, or an earlier one would be reused."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    library = Path(tempfile.mkdtemp(dir=folder), "model.so")
    options = ["-std=c99", "-O2", *WARNINGS, "-shared", "-fPIC"]
    command = ["gcc", *options, "-xc", "-", "-I", folder, "-o", library, "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(library)


def load_header(model, folder):
    model.to_c(folder / "model.h")
    library = compile_c('#define STUMPWISE_API\n#include "model.h"\n', folder)
    library.stumpwise_category.restype = ctypes.c_double
    library.stumpwise_feature_name.restype = ctypes.c_char_p
    return library


def run_c(model, frame, folder):
    library = load_header(model, folder)

    def convert(feature, column):
        if kind_of(column) != "O":
            return as_numbers(column)
        names = [None if cell is None else str(cell).encode() for cell in as_cells(column)]
        return [library.stumpwise_category(feature, name) for name in names]

    rows = np.column_stack([convert(at, frame[name]) for at, name in enumerate(frame)])
    found = np.empty((len(rows), len(getattr(model, "classes_", "1"))))
    for row, out in zip(np.ascontiguousarray(rows), found, strict=True):
        library.stumpwise_predict(row.ctypes, out.ctypes)
    if not hasattr(model, "classes_"):
        return None, found
    return model.classes_[[library.stumpwise_class(row.ctypes) for row in found]], found


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


TABLE = 'it\'s a "table"; --'


def predictions_of(rows):
    """The rows of a query in the order of their first column, the key."""
    columns = list(zip(*sorted(rows, key=lambda row: row[0]), strict=True))
    if len(columns) == 2:
        return None, np.array(columns[1], float)[:, None]
    return np.array(columns[1]), np.array(columns[2:], float).T


def with_key(frame):
    return frame.assign(key=range(len(frame)))


def run_duckdb(model, frame, _folder):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        database.register("frame", with_key(frame))
        database.execute(f"CREATE TABLE {quoted(TABLE)} AS FROM frame")
        return predictions_of(database.execute(model.to_sql(TABLE, ids="key")).fetchall())


def run_sqlite(model, frame, _folder):
    def convert(column):
        if kind_of(column) == "m":
            return as_numbers(column).tolist()
        cells = as_cells(column)
        return [cell and str(cell) for cell in cells] if kind_of(column) == "M" else cells

    frame = with_key(frame)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(map(quoted, frame))})")
        rows = zip(*(convert(column) for _, column in frame.items()), strict=True)
        marks = ", ".join("?" * frame.shape[1])
        database.executemany(f"INSERT INTO {quoted(TABLE)} VALUES ({marks})", rows)
        return predictions_of(database.execute(model.to_sql(TABLE, "sqlite", ids="key")))


def run_postgresql(database, model, frame, _folder):
    types = {"f": "float8", "i": "int8", "b": "bool", "O": "text", "m": "interval"}

    def declare(name, column):
        moment = "timestamptz" if getattr(column.dtype, "tz", None) else "timestamp"
        kind = "float4" if column.dtype == np.float32 else types.get(kind_of(column), moment)
        return f"{quoted(name)} {kind}"

    frame = with_key(frame)
    with database.transaction(force_rollback=True), database.cursor() as cursor:
        columns = ", ".join(declare(*item) for item in frame.items())
        cursor.execute(f"CREATE TABLE {quoted(TABLE)} ({columns})")
        with cursor.copy(f"COPY {quoted(TABLE)} FROM STDIN") as copy:
            for row in zip(*(as_cells(column) for _, column in frame.items()), strict=True):
                copy.write_row(row)
        cursor.execute(model.to_sql(f"public.{TABLE}", "postgresql", ids="key"))
        return predictions_of(cursor.fetchall())


@contextmanager
def postgresql_server():
    """A connection to a new server, which listens only on a socket in a temporary folder."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *debian]))
    if initdb is None or os.name != "posix":
        pytest.skip("PostgreSQL's server is not installed")
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "-E", "UTF8", "--no-locale")
        settings = f"-c listen_addresses= -k {folder} -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "--log=log", "-o", settings)
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as database:
                yield database
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
