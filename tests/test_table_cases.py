"""Tables as they come: gaps, infinities, text, dates, ids and columns out of order."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, into_classes, mixed_frame


def one_stump(X, y):
    model = AdaBoostClassifier().fit(X, y)
    assert (len(model), model.stop_reason_) == (1, "perfect_fit")
    assert_array_equal(model.predict(X), y)
    return model


WITH_GAPS = {
    "NaN": lambda cells: np.array(cells, float).reshape(-1, 1),
    "None": lambda cells: [[cell] for cell in cells],
    "masked": lambda cells: np.ma.masked_equal([[cell or -1] for cell in cells], -1),
    "pd.NA": lambda cells: pd.DataFrame({"x": pd.array(cells, "Int64")}),
    "pd.NA object": lambda cells: pd.DataFrame({"x": [cell or pd.NA for cell in cells]}),
    "Polars null": lambda cells: pl.DataFrame({"x": cells}),
    "Arrow null": lambda cells: pa.table({"x": cells}),
}


@pytest.mark.parametrize("form", WITH_GAPS)
@pytest.mark.parametrize(
    "y",
    [[0, 0, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1]],
    ids=["left", "right", "missing against present"],
)
def test_a_split_learns_where_missing_values_go(form, y):
    one_stump(WITH_GAPS[form]([1, 2, 3, 4, None, None]), y)


def test_a_gap_never_seen_in_training_goes_with_most_rows():
    X = np.arange(5.0).reshape(-1, 1)
    assert one_stump(X, [0, 0, 0, 1, 1]).predict([[np.nan]]) == 0
    assert one_stump(X, [0, 0, 1, 1, 1]).predict([[np.nan]]) == 1


@pytest.mark.parametrize("y", [[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]])
def test_infinities_are_ordered_as_extremes(y):
    one_stump(np.array([[-np.inf], [-1e308], [1e308], [np.inf]]), y)


@pytest.mark.parametrize("dtype", [object, "string", "string[python]", "category"])
def test_text_is_split_on_sets_and_an_unseen_name_counts_as_missing(dtype):
    def frame(cells):
        return pd.DataFrame({"letter": pd.Series(cells, dtype=dtype)})

    model = one_stump(frame(["a", "b", "c", "d", None] * 30), [0, 1, 0, 1, 0] * 30)
    assert model.predict(frame(["d", "new", None, "c"])).tolist() == [1, 0, 0, 0]
    model = one_stump(frame(["a", "b", "c", "d", None] * 30), [0, 1, 0, 0, 1] * 30)
    assert model.predict(frame(["d", "new", None, "b"])).tolist() == [0, 1, 1, 1]


def test_categories_are_stored_by_name_and_not_by_code():
    cells, y = ["a", "b", "c"] * 30, [0, 1, 0] * 30
    model = one_stump(pd.DataFrame({"x": pd.Categorical(cells)}), y)
    recoded = pd.DataFrame({"x": pd.Categorical(cells, ["z", "b", "c", "a"])})
    assert_array_equal(model.predict(recoded), y)


def test_booleans_and_zeros_and_ones_stand_for_each_other():
    flags, y = pd.DataFrame({"x": [True, False] * 30}), [1, 0] * 30
    forms = (flags, flags.astype(int), flags.to_numpy(), flags.to_numpy(float))
    for trained_on in forms:
        model = one_stump(trained_on, y)
        for form in forms:
            assert_array_equal(model.predict(form), y)


@pytest.mark.parametrize("column", ["code", 0])
def test_numbers_that_are_only_codes_can_be_named_categorical(column):
    X, y = pd.DataFrame({"code": [1, 2, 3, 4] * 30}), [0, 1, 0, 1] * 30
    model = AdaBoostClassifier(categorical_features=[column]).fit(X, y)
    assert len(model) == 1
    for form in (X, X.astype(float), X.astype("category"), X.astype(str), X.to_numpy()):
        assert_array_equal(model.predict(form), y)


def test_an_id_column_cannot_be_memorised():
    frame, score = mixed_frame(2_000)
    y = into_classes(score, 2)
    with_ids = frame.assign(name=[f"person {row % 1_900}" for row in range(len(y))])
    scores = [
        AdaBoostClassifier(max_depth=3).fit(X[:1_000], y[:1_000]).score(X[1_000:], y[1_000:])
        for X in (frame, with_ids)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.005)


@pytest.mark.parametrize("labels", [list("abcdef"), [5, 3, 0, 1, 2, 4], ["a", 1, "c", 2.5, "e", 0]])
def test_columns_are_matched_by_name(labels):
    X, y = classes_data()
    frame = pd.DataFrame(X, columns=labels)
    model = AdaBoostClassifier().fit(frame, y)
    shuffled = frame.iloc[:, ::-1].assign(unused=[{"not": "read"}] * len(y))
    for form in (shuffled, frame.iloc[:, ::-1], X):
        assert_array_equal(model.predict_proba(form), model.predict_proba(frame))
    assert hasattr(model, "feature_names_in_") == (labels == list("abcdef"))
    with pytest.raises(ValueError, match=f'column "{labels[2]}" is needed'):
        model.predict(frame.drop(columns=labels[2]))


def test_arrow_columns_are_matched_by_name_and_the_rest_left_unread():
    X, y = classes_data()
    frame = pl.DataFrame(X, schema=list("abcdef"))
    model = AdaBoostClassifier().fit(frame, y)
    shuffled = frame.select(pl.concat_list("a", "b").alias("unused"), *"fedcba")
    assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    assert model.feature_names_in_.tolist() == list("abcdef")
    with pytest.raises(ValueError, match='column "c" is needed'):
        model.predict(shuffled.drop("c"))


def test_a_repeated_column_name_is_refused():
    with pytest.raises(ValueError, match='column "a" appears more than once'):
        AdaBoostClassifier().fit(pd.DataFrame(np.eye(3), columns=["a", "b", "a"]), [0, 1, 1])


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan, 1],
        [0, 1, None, 1],
        ["a", "b", None, "b"],
        ["a", "b", np.nan, "b"],
        np.ma.masked_equal([0, 1, 2, 1], 2),
        pd.Series([0, 1, None, 1], dtype="Int64"),
        pd.Series(["a", "b", None, "b"], dtype="string"),
        pd.Series(["a", "b", None, "b"], dtype="category"),
        pd.Series([True, False, None, True], dtype="boolean"),
        np.array(["2020", "2021", "NaT", "2021"], "M8[D]"),
        pl.Series(["a", "b", None, "b"]),
        pa.array([0, 1, None, 1]),
    ],
)
def test_a_missing_label_is_refused_by_row(y):
    with pytest.raises(ValueError, match="row 2 has a target that is missing"):
        AdaBoostClassifier().fit(np.eye(4), y)


@pytest.mark.parametrize("gap", [np.nan, np.inf, None, pd.NA])
def test_a_missing_number_to_predict_is_refused_by_row(gap):
    with pytest.raises(ValueError, match="row 2 has a target that is missing"):
        AdaBoostRegressor().fit(np.eye(4), [0.5, 1.5, gap, 2.5])


WHOLE_NUMBERS = {
    "array": lambda cells: np.array([cells]).T,
    "unsigned": lambda cells: np.array([cells], np.uint64).T,
    "list among floats": lambda cells: [[cell, 0.5] for cell in cells],
    "objects": lambda cells: np.array([cells], object).T,
    "sparse": lambda cells: scipy.sparse.csr_array(np.array([cells]).T),
    "pandas": lambda cells: pd.DataFrame({"0": cells}),
    "nullable": lambda cells: pd.DataFrame({"0": pd.array(cells, "Int64")}),
    "Polars": lambda cells: pl.DataFrame({"0": cells}),
}


@pytest.mark.parametrize("form", WHOLE_NUMBERS)
def test_large_whole_numbers_are_kept_apart_or_refused_by_name(form):
    one_stump(WHOLE_NUMBERS[form]([2**24, 2**24, 2**24 + 1, 2**24 + 1]), [0, 0, 1, 1])
    one_stump(WHOLE_NUMBERS[form]([2**53 - 1, 2**53 - 1, 2**53, 2**60]), [0, 0, 1, 1])
    with pytest.raises(ValueError, match=f'column "0" holds {2**53} and {2**53 + 1}'):
        AdaBoostClassifier().fit(WHOLE_NUMBERS[form]([0, 2**53, 2**53 + 1, 1]), [0, 0, 1, 1])


def test_dates_are_ordered_numbers_whatever_their_type():
    days = pd.Series(pd.to_datetime(["1960-01-01", "2024-02-01", "2024-03-01", "2100-01-01", None]))
    forms = [
        days,
        days.dt.as_unit("s"),
        days.dt.as_unit("ns"),
        days.dt.date,
        days.astype(object),
        days.dt.to_period("M"),
        days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        days.astype("timestamp[ms][pyarrow]"),
    ]
    tables = [pd.DataFrame({"day": form}) for form in forms]
    tables += [pl.from_pandas(tables[0]), days.to_numpy().astype("M8[D]").reshape(-1, 1)]
    y = [0, 0, 1, 1, 0]
    for table in tables:
        model = one_stump(table, y)
        assert all(model.predict(other).tolist() == y for other in tables)


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta([1, 2, 3, 4], unit="ms"),
        pd.Series([datetime.timedelta(days) for days in range(4)], dtype=object),
        [datetime.time(hour) for hour in range(4)],
    ],
)
def test_durations_are_ordered_numbers(cells):
    one_stump(pd.DataFrame({"wait": cells}), [0, 0, 1, 1])


def test_times_too_close_to_tell_apart_are_refused_by_name():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(range(4), unit="ns")
    with pytest.raises(ValueError, match='column "at"'):
        AdaBoostClassifier().fit(pd.DataFrame({"at": times}), [0, 0, 1, 1])


def test_a_stray_word_among_numbers_is_refused_by_row_and_column():
    ages = pd.DataFrame({"age": [*range(50), "unknown", *range(49)]})
    with pytest.raises(ValueError, match=r"""column "age" holds numbers, but row 50 .*'unknown'"""):
        AdaBoostClassifier().fit(ages, [0, 1] * 50)
    one_stump(pd.DataFrame({"children": [1, 2, "3+", 1.0] * 30}), [0, 1, 0, 0] * 30)


def test_a_column_of_another_kind_than_in_training_is_refused_by_name():
    model = one_stump(pd.DataFrame({"x": [1, 2, 3, 4]}), [0, 0, 1, 1])
    with pytest.raises(ValueError, match='column "x" holds categories'):
        model.predict(pd.DataFrame({"x": ["1", "two"]}))
