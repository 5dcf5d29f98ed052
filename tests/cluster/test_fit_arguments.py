"""Groups, time order, validation rows and a monitor work as they do on one machine."""

import inspect

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from clusters import array_in, assert_nothing_stays, frame_in, frame_of, pair

import stumpwise
from stumpwise.dask import AdaBoostClassifier
from support import classes_data, numbers_data, saved_bytes

X, Y = classes_data(600)
BORDERS = [0, 0, 130, 131, 420, 600]
RANDOM = np.random.default_rng(0)
CUSTOMERS = RANDOM.integers(0, 40, 600)
#: A partition of one row has no weight at all, and the table ends in rows without any.
WEIGHTS = RANDOM.integers(0, 3, 600) * ~np.isin(np.arange(600), [130, 598, 599])
EARLY = {"n_estimators": 6, "early_stopping": True, "validation_fraction": 0.2}


def test_fit_takes_the_arguments_of_one_machine():
    ours, local = AdaBoostClassifier.fit, stumpwise.AdaBoostClassifier.fit
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(local).parameters)


@pytest.mark.parametrize(
    "groups",
    [
        CUSTOMERS,
        [f"c{number}" for number in CUSTOMERS],
        array_in(CUSTOMERS + 2**60, BORDERS),
        da.from_array(CUSTOMERS / 4, 77),
        frame_in(pd.DataFrame({"id": CUSTOMERS}).astype(str), BORDERS).id,
    ],
    ids=["array", "list", "lazy long ids", "lazy in other chunks", "lazy text"],
)
def test_groups_of_any_kind_with_rows_of_weight_zero(client, groups):
    ours, local = pair(client, **EARLY)
    ours.fit(array_in(X, BORDERS), Y, WEIGHTS, groups=groups)
    assert saved_bytes(ours) == saved_bytes(local.fit(X, Y, WEIGHTS, groups=CUSTOMERS))
    assert saved_bytes(ours) != saved_bytes(local.fit(X, Y, WEIGHTS))


def test_groups_whose_type_varies_by_partition(client):
    ids = pd.DataFrame({"id": np.where(np.arange(600) < 300, CUSTOMERS, CUSTOMERS + 2**60)})
    parts = [ids[:150].astype(float), ids[150:300].astype("category"), ids[300:]]
    ours, local = pair(client, **EARLY)
    ours.fit(array_in(X, BORDERS), Y, groups=frame_of(parts).id)
    assert saved_bytes(ours) == saved_bytes(local.fit(X, Y, groups=ids.id))


def shuffle_and_save(part, folder):
    """Another order each time, of which the first is kept in a file."""
    shuffled = part.sample(frac=1)
    with open(folder / f"{part.index[0]:03}.pickle", "xb") as file:
        shuffled.to_pickle(file)
    return shuffled


def test_groups_are_computed_together_with_their_rows(client, tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y, customer=CUSTOMERS)
    lazy = frame_in(table, range(0, 601, 20))
    lazy = lazy.map_partitions(shuffle_and_save, tmp_path, meta=table[:0])
    features = list(table)[:-2]
    ours, local = pair(client, **EARLY)
    ours.fit(lazy[features], lazy.y, groups=lazy.customer)
    whole = pd.concat(map(pd.read_pickle, sorted(tmp_path.iterdir())))
    local.fit(whole[features], whole.y, groups=whole.customer)
    assert saved_bytes(ours) == saved_bytes(local)
    assert_nothing_stays(client)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (CUSTOMERS[1:], "each of the 600 rows"),
        (da.from_array(CUSTOMERS[1:], 100), "each of the 600 rows"),
        (da.ones((600, 2)), "one entry for each row"),
        (array_in(np.where(np.arange(600) == 135, np.nan, 1), BORDERS), "partition 3: .* row 4"),
    ],
    ids=["short", "lazy and short", "two columns", "missing"],
)
def test_bad_groups_are_refused(client, groups, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(client=client).fit(array_in(X, BORDERS), Y, groups=groups)


@pytest.mark.parametrize(
    ("kind", "params", "groups"),
    [
        ("classes", {"n_estimators": 6}, CUSTOMERS),
        ("classes", {"n_estimators": 6, "time_ordered": True}, None),
        ("classes", EARLY | {"scoring": "roc_auc", "n_iter_no_change": 1}, None),
        ("numbers", EARLY | {"time_ordered": True, "algorithm": "gradient"}, np.sort(CUSTOMERS)),
    ],
    ids=["calibration by groups", "calibration by time", "scoring", "groups in time order"],
)
def test_what_is_held_out_and_watched(client, kind, params, groups):
    X, y = classes_data(600) if kind == "classes" else numbers_data(600)
    ours, local = pair(client, kind, **params)
    ours.fit(array_in(X, BORDERS), y, WEIGHTS, groups=groups)
    assert saved_bytes(ours) == saved_bytes(local.fit(X, y, WEIGHTS, groups=groups))


def test_validation_rows_one_by_one_and_a_monitor(client):
    lazy, seen = array_in(X[:400], [0, 150, 400]), {}

    def monitor(i, estimator, local):
        assert getattr(estimator, "client", client) is client
        seen.setdefault(i, []).append((local["validation_loss"], estimator.score(X, Y)))
        return i == 3

    ours, local = pair(client, n_estimators=9, early_stopping=True)
    held = {"X_val": X[400:], "y_val": Y[400:], "sample_weight_val": WEIGHTS[400:]}
    ours.fit(lazy, Y[:400], monitor=monitor, **held | {"X_val": da.from_array(X[400:], 70)})
    assert saved_bytes(ours) == saved_bytes(local.fit(X[:400], Y[:400], monitor=monitor, **held))
    assert list(seen) == [0, 1, 2, 3]
    assert all(on_cluster == here for on_cluster, here in seen.values())
    assert_nothing_stays(client)
