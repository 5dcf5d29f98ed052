"""Every form of the same table gives the same model, and labels keep their type."""

import gc
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, into_classes, mixed_frame, saved_bytes


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


def with_repeated_entries(X, kind):
    halves = kind(X / 2)
    arrays = (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr)
    return kind(arrays, X.shape)


NUMBER_TYPES = ["f2", "f4", ">f8", "g", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "O", "U8"]
SPARSE_FORMATS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]
MATRICES = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in NUMBER_TYPES},
    **{
        f"{name}_{kind}": getattr(scipy.sparse, f"{name}_{kind}")
        for name in SPARSE_FORMATS
        for kind in ("array", "matrix")
    },
    "sparse integers": lambda X: scipy.sparse.csr_array(X.astype(int)),
    "csc with repeated entries": lambda X: with_repeated_entries(X, scipy.sparse.csc_array),
    "csr with repeated entries": lambda X: with_repeated_entries(X, scipy.sparse.csr_array),
    "column-major": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "lists": np.ndarray.tolist,
    "decimals": lambda X: [tuple(map(Decimal, row)) for row in X],
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("form", MATRICES)
def test_every_form_of_a_matrix_gives_the_same_model(form):
    X, y = classes_data(120, classes=3)
    X = np.round(4 * X).clip(0)
    plain = AdaBoostClassifier(n_estimators=10, max_depth=2).fit(X, y)
    other = AdaBoostClassifier(n_estimators=10, max_depth=2).fit(MATRICES[form](X), y)
    assert saved_bytes(other) == saved_bytes(plain)
    assert_array_equal(plain.predict_proba(MATRICES[form](X)), plain.predict_proba(X))


def in_pieces(frame):
    return pa.concat_tables(
        pa.table(frame).slice(start, 150) for start in range(0, len(frame), 150)
    )


FRAMES = {
    "nullable": pd.DataFrame.convert_dtypes,
    "Arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype({"colour": "category", "member": "category"}),
    "sparse column": lambda frame: frame.astype({"count": pd.SparseDtype(int, 0)}),
    "another index": lambda frame: frame.set_axis(frame.index[::-1]),
    "records": lambda frame: frame.to_records(index=False),
    "Polars": pl.from_pandas,
    "Polars categorical": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical}),
    "Polars wide integers": lambda frame: pl.from_pandas(frame).cast({"count": pl.Int128}),
    "Arrow table": pa.table,
    "Arrow table with an index": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
    "Arrow batch": pa.record_batch,
    "Arrow pieces": in_pieces,
    "Arrow reader": lambda frame: in_pieces(frame).to_reader(),
}


@pytest.mark.parametrize("form", FRAMES)
def test_every_form_of_a_frame_gives_the_same_model(form):
    frame, score = mixed_frame()
    y = into_classes(score, 2)
    plain = AdaBoostClassifier(max_depth=2).fit(frame, y)
    assert plain.feature_counts_.all()
    other = AdaBoostClassifier(max_depth=2).fit(FRAMES[form](frame), y)
    assert saved_bytes(other) == saved_bytes(plain)
    assert_array_equal(plain.predict_proba(FRAMES[form](frame)), plain.predict_proba(frame))


def test_rows_are_predicted_alike_alone_as_lists_and_with_nothing_in_them():
    frame, score = mixed_frame()
    model = AdaBoostRegressor().fit(frame, score)
    expected = model.predict(frame)
    for row in range(40):
        assert model.predict(frame[row : row + 1]) == expected[row]
        assert model.predict([frame.iloc[row].tolist()]) == expected[row]
    blank = dict.fromkeys(frame, (None,))
    forms = (pd.DataFrame(blank), pl.DataFrame(blank), pa.table(blank), [[np.nan] * 5])
    assert len({model.predict(form).item() for form in forms}) == 1
    assert model.predict(frame[:0]).shape == (0,)


@pytest.mark.parametrize("names", [list("abcdefghij"), range(10), np.arange(10, dtype="f4") / 7])
def test_one_row_of_a_categorical_is_read_as_among_many(names):
    codes = np.arange(330) % 11 - 1
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, names)})
    model = AdaBoostClassifier().fit(frame, codes % 3 == 0)
    assert [model.predict(frame[row : row + 1]) for row in range(11)] == list(codes[:11] % 3 == 0)


def test_text_that_looks_like_numbers_stays_text_for_a_model_that_knows_it():
    model = AdaBoostClassifier().fit(np.array([["007"], ["7"], ["x"]] * 30), [1, 0, 0] * 30)
    assert model.predict(np.array([["007"], ["7"]])).tolist() == [1, 0]


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied_in_python(form, dtype):
    X, y = classes_data(20_000, columns=30)
    table = form(X.astype(dtype))
    tracemalloc.start()
    AdaBoostClassifier(n_estimators=2).fit(table, y).predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size


def test_a_sparse_matrix_is_never_made_dense():
    rows, columns = 200_000, 100_000
    y = np.arange(rows) % 2
    stored = (np.arange(rows), np.where(y, 77, np.arange(rows) % columns))
    X = scipy.sparse.coo_array((np.ones(rows), stored))
    assert AdaBoostClassifier().fit(X, y).score(X, y) == 1


def test_sparse_rows_are_predicted_as_dense_ones_are():
    X, y = classes_data(columns=60)
    X[abs(X) < 1] = 0
    rows = scipy.sparse.csr_array(X)
    model = AdaBoostClassifier(n_estimators=8).fit(pd.DataFrame(X).add_prefix("x"), y)
    assert_array_equal(model.predict_proba(rows), model.predict_proba(X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows[[5]]), model.predict(X[[5]]))
    assert_array_equal(model.fit(X[:, ::-1], y).predict_proba(rows), model.predict_proba(X))
    for kind in (np.float32, np.int64, bool):
        assert_array_equal(
            model.predict_proba(rows.astype(kind)), model.predict_proba(X.astype(kind))
        )
    damaged = rows.copy()
    damaged.indices[-1] = 60
    with pytest.raises(ValueError, match="damaged"):
        model.predict(damaged)
    with pytest.raises(ValueError, match="X has 59 features"):
        model.predict(rows[:, 1:])
    with pytest.warns(UserWarning, match="chance"):
        assert model.fit(0 * X[:3], [0, 1, 1]).predict(rows).all()


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame, scipy.sparse.csr_array])
def test_a_staged_prediction_keeps_its_table_alive(form):
    X, y = classes_data(20_000)
    model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    stages = model.staged_predict(form(X.copy()))
    next(stages)
    gc.collect()
    litter = [np.full(X.shape, np.nan) for _ in range(4)]
    assert_array_equal(list(stages)[-1], model.predict(X))
    del litter


LABELS = [
    *(np.array([3, 1], dtype) for dtype in ("i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "O")),
    np.array([True, False]),
    np.array([2**63 + 1, 2**63], np.uint64),
    np.array([2**63, 1], np.uint64),
    np.array([-(2**62) - 1, -(2**62)]),
    np.array(["hid", "hId"]),
    np.array(["1", "01"], object),
    np.array(["é", "字"]),
    np.array([b"yes", b"no"]),
    np.array(["2024-01-01", "1960-01-01"], "M8[D]"),
    np.array([5, 3], "m8[ns]"),
]


@pytest.mark.parametrize("labels", LABELS, ids=repr)
def test_labels_keep_their_type(labels, tmp_path):
    X, y = np.arange(4.0).reshape(-1, 1), labels.repeat(2)
    model = AdaBoostClassifier().fit(X, y)
    model.save(tmp_path / "model.json")
    for each in (model, stumpwise.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.classes_, np.unique(labels), strict=True)
        assert_array_equal(each.predict(X), y, strict=True)
        assert each.predict(X).tolist() == y.tolist()
        assert type(each.predict(X)[0]) is type(y[0])


@pytest.mark.parametrize(
    "form",
    [
        *(list, tuple, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array, np.array),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y).convert_dtypes(dtype_backend="pyarrow"),
        lambda y: pl.from_pandas(pd.Series(y, dtype="category")),
    ],
)
@pytest.mark.parametrize("y", [["b", "b", "a", "a"], [7, 7, 2, 2], [True, True, False, False]])
def test_labels_may_come_in_any_container(form, y):
    X = np.arange(4.0).reshape(-1, 1)
    predicted = AdaBoostClassifier().fit(X, form(y)).predict(X).tolist()
    assert predicted == y and type(predicted[0]) is type(y[0])


def test_both_zeros_are_one_class():
    assert AdaBoostClassifier().fit(np.eye(4), [0.0, -0.0, 1.0, 1.0]).n_classes_ == 2


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2, 3], [0, 1, 1], "Expected 2D array"),
        (pl.Series([1, 2, 3]), [0, 1, 1], "Expected 2D array"),
        (np.ones((3, 2, 2)), [0, 1, 1], "Expected 2D array"),
        (pl.LazyFrame({"x": [1, 2]}), [0, 1], "has the type LazyFrame"),
        ([[1, 2], [3]], [0, 1], "inhomogeneous"),
        (np.eye(3), [0, 1], "3 rows, but the target has 2"),
        (np.eye(3), np.eye(3), "1d array"),
        (np.eye(3), [0.5, 1, 2], "continuous.*AdaBoostRegressor"),
        (np.eye(2), pd.Series([(1, 2), (3, 4)]), "Unknown label type"),
        (np.eye(2), [2**70, 1], "Unknown label type"),
        (pd.DataFrame(index=range(3)), [0, 1, 1], r"0 feature\(s\)"),
        (pl.DataFrame({"pairs": [[1, 2], [3, 4]]}), [0, 1], 'column "pairs"'),
        (pd.DataFrame({"pairs": [[1, 2], [3, 4]]}), [0, 1], 'column "pairs"'),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, y, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier().fit(X, y)


def test_the_regressor_refuses_text():
    with pytest.raises(ValueError, match="y must hold numbers"):
        AdaBoostRegressor().fit(np.eye(2), ["low", "high"])


def test_a_frame_is_read_alike_without_the_private_shortcut_of_pandas(monkeypatch):
    frame, score = mixed_frame()
    expected = saved_bytes(AdaBoostRegressor(n_estimators=5).fit(frame, score))
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    assert saved_bytes(AdaBoostRegressor(n_estimators=5).fit(frame, score)) == expected


def test_a_series_or_dictionaries_are_told_to_become_a_frame():
    frame, score = mixed_frame()
    model = AdaBoostRegressor(n_estimators=5).fit(frame, score)
    for row in (frame.iloc[0], frame[:1].to_dict("records")):
        with pytest.raises(ValueError, match="Make it a data frame"):
            model.predict(row)
