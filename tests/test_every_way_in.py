"""Random tables, trained by every way in and predicted by every other, give one answer."""

import csv
import datetime
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import stumpwise
from stumpwise import AdaBoostClassifier, _engine

ROWS, LEVELS, ROUNDS, DEPTH = 150, 7, 12, 2
START = datetime.datetime(2021, 12, 30)
ZONE = datetime.timezone(datetime.timedelta(hours=-5))
TOWNS = ["Århus", "Évora", "Köln", "köln", "007", "7", "São Paulo, SP"]


@dataclass
class Kind:
    """A kind of column: the value of each level, and the ways in which a table may write it."""

    value: object
    spellings: tuple = ()
    is_declared: bool = False


def day(level):
    return START + datetime.timedelta(days=40 * level)


def in_zone(moment):
    return moment.replace(tzinfo=datetime.UTC).astimezone(ZONE)


KINDS = {
    "float": Kind(lambda level: level / 7 - 0.3),
    "float32": Kind(lambda level: level / 8, (np.float32,)),
    "decimal": Kind(lambda level: level / 100, (lambda value: Decimal(str(value)),)),
    "integer": Kind(lambda level: 3 * level - 5, (float,)),
    "large": Kind(lambda level: 2**60 + 2**20 * level),
    "boolean": Kind(lambda level: level % 2 == 0, (str, lambda value: str(value).upper())),
    "text": Kind(
        TOWNS.__getitem__,
        (" {} ".format, lambda name: unicodedata.normalize("NFD", name), str.encode),
    ),
    "date": Kind(day, (datetime.datetime.date, lambda value: str(value.date()), in_zone)),
    "time": Kind(
        lambda level: START + datetime.timedelta(seconds=1.25 * level),
        (datetime.datetime.isoformat, in_zone, lambda value: in_zone(value).isoformat()),
    ),
    "duration": Kind(lambda level: datetime.timedelta(hours=11 * level)),
    "code": Kind(lambda level: 10 * level, (float, str, "{}.0".format), is_declared=True),
    "rate": Kind(lambda level: (level + 1) / 10, (np.float32, "{:.2f}".format), is_declared=True),
    "id": Kind(lambda level: 2**62 + level, (str,), is_declared=True),
    "holiday": Kind(day, (datetime.datetime.date, datetime.datetime.isoformat), is_declared=True),
}
FRAMES = ("pandas", "Polars", "Arrow", "lists")
FILES = ("CSV", "Parquet")


def random_levels(rng):
    """Each row's level in some kinds of column, with -1 for a gap, and labels that need them."""
    levels, score = {}, rng.normal(size=ROWS) / 2
    for name in rng.permutation(list(KINDS))[: rng.integers(4, 8)].tolist():
        levels[name] = rng.integers(-rng.integers(2), LEVELS, ROWS)
        score += rng.normal(size=LEVELS + 1)[levels[name]]
    return levels, np.where(score > np.median(score), "yes", "no")


def written(levels, rng):
    """The cells, with each column in one of its spellings."""
    columns = {}
    for name, by_row in levels.items():
        spellings = (lambda value: value, *KINDS[name].spellings)
        spell = spellings[rng.integers(len(spellings))]
        columns[name] = [None if at < 0 else spell(KINDS[name].value(at)) for at in by_row.tolist()]
    return columns


def in_form(way, columns, y, folder, rng):
    """A frame without the labels, or the path of a file with them."""
    if way == "lists":
        return [list(row) for row in zip(*columns.values(), strict=True)]
    if way == "CSV":
        with open(folder / "table.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([[*columns, "y"], *zip(*columns.values(), y, strict=True)])
        return folder / "table.csv"
    table = pa.table(columns)
    if way == "Parquet":
        pq.write_table(table.append_column("y", pa.array(y)), folder / "table.parquet")
        return folder / "table.parquet"
    if way == "pandas":
        frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        may_be_category = [name for name in frame if KINDS[name].is_declared or name == "text"]
        return frame.astype({name: "category" for name in may_be_category if rng.random() < 0.5})
    return table if way == "Arrow" else pl.from_arrow(table)


def command(*words):
    assert _engine.run_command(["stumpwise", *map(str, words), "--n-jobs=1"]) == 0


def train(way, table, y, declared, path):
    if way in FRAMES:
        params = {"categorical_features": declared} if declared else {}
        model = AdaBoostClassifier(n_estimators=ROUNDS, max_depth=DEPTH, **params)
        model.fit(table, y).save(path)
    else:
        flags = [f"--categorical-features={','.join(map(str, declared))}"] if declared else []
        flags += [f"--n-estimators={ROUNDS}", f"--max-depth={DEPTH}"]
        command("train", table, "--target=y", "-o", path, *flags)


def predict(way, table, path):
    if way in FRAMES:
        return stumpwise.load(path).predict_proba(table)
    command("predict", path, table, "--target=y", "--proba", "-o", path.with_suffix(".out"))
    return np.loadtxt(path.with_suffix(".out"), delimiter=",", skiprows=1, usecols=(1, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_every_way_in_gives_one_answer(seed, tmp_path):
    rng = np.random.default_rng(seed)
    levels, y = random_levels(rng)
    declared = [position for position, name in enumerate(levels) if KINDS[name].is_declared]
    tables = {way: in_form(way, written(levels, rng), y, tmp_path, rng) for way in FRAMES + FILES}
    expected = None
    for trained_by, table in tables.items():
        train(trained_by, table, y, declared, path := tmp_path / "model.json")
        for predicted_by, other in tables.items():
            found = predict(predicted_by, other, path)
            expected = found if expected is None else expected
            assert_array_equal(found, expected, f"{trained_by}, then {predicted_by}")
    assert np.mean((expected[:, 1] > 0.5) == (y == "yes")) > 0.75


def test_the_seeds_reach_every_kind_of_column():
    drawn = [random_levels(np.random.default_rng(seed))[0] for seed in range(12)]
    assert set().union(*drawn) == set(KINDS)
