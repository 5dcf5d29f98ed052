"""Predictions, scikit-learn's conventions, progress, and the refusal of bad input."""

import pickle
import re

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import array_in, assert_nothing_stays, frame_in, frame_of, pair
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import stumpwise
from stumpwise.dask import AdaBoostClassifier
from support import classes_data, into_classes, mixed_frame, numbers_data, saved_bytes

BORDERS = [0, 70, 70, 300]
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def compute(lazy):
    return lazy.compute(scheduler="sync")


def refuse(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_for_arrays_are_lazy(client, classes):
    X, y = classes_data(300, classes)
    lazy = array_in(X, BORDERS)
    ours, local = pair(client, n_estimators=5)
    ours.fit(lazy, y), local.fit(X, y)
    for method in METHODS:
        with dask.config.set(scheduler=refuse):
            result = getattr(ours, method)(lazy.rechunk({1: 4}))
        expected = getattr(local, method)(X)
        assert result.chunks[0] == lazy.chunks[0]
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(compute(result), expected)
        np.testing.assert_array_equal(getattr(ours, method)(X), expected)
    assert ours.score(lazy, y, y + 1) == pytest.approx(local.score(X, y, y + 1))


def test_predictions_for_frames_keep_the_index(client):
    frame, score = mixed_frame(300)
    frame.index, y = frame.index * 2, np.array(["a", "b", "c"])[into_classes(score, 3)]
    lazy = frame_in(frame.assign(y=y), BORDERS)
    ours, local = pair(client, n_estimators=5)
    ours.fit(lazy[list(frame)], lazy.y), local.fit(frame, y)
    with dask.config.set(scheduler=refuse):
        labels, shares = ours.predict(lazy), ours.predict_proba(lazy)
    assert client.compute(labels).result().to_dict() == dict(
        zip(frame.index, local.predict(frame), strict=True)
    )
    expected = pd.DataFrame(local.predict_proba(frame), frame.index, local.classes_)
    pd.testing.assert_frame_equal(compute(shares), expected, check_column_type=False)
    with pytest.raises(ValueError, match='"size" is needed by the model'):
        ours.predict(lazy.drop(columns="size"))


def test_a_regressor_predicts_and_scores(client):
    X, y = numbers_data(300)
    lazy, weights = array_in(X, BORDERS), np.arange(300) % 4
    ours, local = pair(client, "numbers", n_estimators=3)
    ours.fit(lazy, y), local.fit(X, y)
    np.testing.assert_array_equal(compute(ours.predict(lazy)), local.predict(X))
    assert ours.score(lazy, y, weights) == pytest.approx(local.score(X, y, weights))
    with pytest.raises(TypeError, match="needs all its rows in this process"):
        ours.boosted_weights(lazy, y)


def test_cloning_pickling_and_going_local(client):
    X, y = classes_data(300)
    ours, local = pair(client, n_estimators=3, max_depth=2)
    assert ours.get_params() == local.get_params() | {"client": client}
    with pytest.raises(NotFittedError):
        ours.predict(da.from_array(X))
    ours = clone(ours).fit(array_in(X, BORDERS), y)
    assert ours.client is client and pickle.loads(pickle.dumps(ours)).client is None
    converted = ours.to_local()
    assert type(converted) is stumpwise.AdaBoostClassifier
    assert vars(converted).keys() == vars(local.fit(X, y)).keys()
    assert converted.get_params() == local.get_params()
    assert b"dask" not in pickle.dumps(converted)
    assert saved_bytes(converted) == saved_bytes(local)


def test_verbose_shows_rounds_and_a_bar(client, capsys):
    X, y = classes_data(300)
    AdaBoostClassifier(n_estimators=3, client=client).fit(array_in(X, BORDERS), y)
    assert capsys.readouterr() == ("", "")
    AdaBoostClassifier(n_estimators=3, client=client, verbose=1).fit(array_in(X, BORDERS), y)
    lines, bar = capsys.readouterr()
    assert "round 3/3: error" in lines
    assert re.search(r"3/3 .*workers=2", bar)


def bad_inputs():
    X, y = classes_data(300)
    lazy, table = array_in(X, BORDERS), pd.DataFrame({"x": X[:, 0], "y": y})
    frame, text = frame_in(table, BORDERS), table.astype({"x": str})
    mixed = frame_of([table[:100], text[100:]])
    gap = np.where(np.arange(300) == 75, np.nan, y)
    yield (X, y), "X must be a Dask array or data frame"
    yield (lazy[:, 0], y), "Expected 2D array"
    yield (lazy, None), "requires y"
    yield (lazy, y[1:]), "X has 300 rows, but y has 299"
    yield (lazy, lazy), "y must have one value for each row"
    yield (lazy[:0], y[:0]), "0 sample"
    yield (lazy, gap), "partition 2: row 5 has a target that is missing"
    yield (lazy, y, -np.ones(300)), "partition .: Negative values"
    yield (lazy, y, np.zeros(300)), "every weight is zero"
    yield (lazy.astype(complex), y), "partition .: Complex data"
    yield (frame[["x"]], y), "same 3 partitions as X"
    yield (frame[["x"]], frame_in(table, [0, 70, 71, 300]).y), "partition .: X has .* but y has"
    yield (
        (mixed.map_partitions(lambda part: part[["x"]], enforce_metadata=False), mixed.y),
        ('"x" holds .* in one partition and .* in another'),
    )


@pytest.mark.parametrize(("data", "message"), list(bad_inputs()), ids=lambda it: str(it)[:20])
def test_bad_input_is_refused_in_plain_words(client, data, message):
    model = AdaBoostClassifier(client=client)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*data)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"estimator": LogisticRegression()}, "cannot be used on a cluster"),
        ({"algorithm": "gradient", "loss": refuse}, "cannot be used on a cluster"),
        ({"device": "cuda"}, "device must be cpu"),
    ],
)
def test_bad_parameters_are_refused_before_any_data_is_computed(client, params, message):
    X = da.ones((9, 2)).map_blocks(refuse, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(client=client, **params).fit(X, np.arange(9) % 2)


def test_an_error_in_the_users_own_tasks_comes_through(client):
    frame = dd.from_dict({"x": range(9), "y": [0, 1, 1] * 3}, npartitions=3)
    with pytest.raises(AssertionError, match="something was computed") as held:
        AdaBoostClassifier(client=client).fit(frame.map_partitions(refuse, meta=frame), frame.y)
    assert held.traceback
    assert_nothing_stays(client)
