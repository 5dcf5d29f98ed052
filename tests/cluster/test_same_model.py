"""However the rows are cut and spread, the saved model is the one-machine model."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from clusters import array_in, assert_nothing_stays, frame_in, frame_of, local_client, pair
from sklearn.tree import DecisionTreeClassifier

import stumpwise.dask
from stumpwise.dask._actors import choose_workers
from stumpwise.dask._partitions import _cut_again, group_partitions
from support import classes_data, into_classes, mixed_frame, numbers_data, saved_bytes

BORDERS = [0, 0, 130, 131, 131, 420, 600, 600]


@pytest.mark.parametrize(("workers", "threads"), [(1, 2), (2, 1), (3, 1)])
def test_uneven_and_empty_partitions_with_their_own_classes_and_categories(workers, threads):
    frame, score = mixed_frame(600)
    frame = frame.assign(label=np.array(["low", "mid", "high"])[into_classes(score, 3)])
    frame = frame.sort_values(["label", "colour"], ignore_index=True)
    parts = [frame.iloc[start:end] for start, end in pairwise(BORDERS)]
    parts = [part.astype({"colour": "category"}) for part in parts]
    assert parts[1].label.nunique() == 1 and len(parts[2].colour.cat.categories) <= 1
    lazy = frame_of(parts)
    with local_client(workers, threads=threads) as client:
        ours, local = pair(client, n_estimators=8, max_depth=2)
        ours.fit(lazy.drop(columns="label"), lazy.label)
    assert ours.cluster_stats_.workers == workers
    assert saved_bytes(ours) == saved_bytes(local.fit(frame.drop(columns="label"), frame.label))
    assert ours.feature_names_in_.tolist() == local.feature_names_in_.tolist()


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (2, {"class_weight": {1.0: 3}, "weight_bounds": (0.2, 4)}),
        (2, {"algorithm": "real", "max_leaf_nodes": 4, "weight_trimming": 0.1}),
        (2, {"algorithm": "gradient", "loss": "exponential", "undersample": True}),
        (2, {"estimator": DecisionTreeClassifier(max_depth=2), "categorical_features": [5]}),
        (3, {"algorithm": "SAMME.R", "subsample": 0.7, "random_state": 3, "max_features": 2}),
        (3, {"algorithm": "gentle", "early_stopping": True, "n_iter_no_change": 2}),
        (3, {"algorithm": "logit", "class_weight": "balanced"}),
        (3, {"max_depth": 7, "n_estimators": 2, "calibration": "auto"}),
        (0, {"loss": "square", "max_depth": 2}),
        (0, {"algorithm": "gradient", "loss": "huber", "early_stopping": True}),
    ],
    ids=str,
)
def test_every_algorithm_with_weights_and_gaps(client, classes, params):
    X, y = classes_data(600, classes) if classes else numbers_data(600)
    rng = np.random.default_rng(0)
    X[:, 5], weights = X[:, 5].round(), rng.integers(0, 4, 600) / 3
    X[rng.random(X.shape) < 0.1], X[:130, 0], weights[130] = np.nan, np.nan, 0
    ours, local = pair(client, "classes" if classes else "numbers", **{"n_estimators": 6, **params})
    ours.fit(*(array_in(values, BORDERS) for values in (X, y, weights)))
    assert saved_bytes(ours) == saved_bytes(local.fit(X, y, weights))


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (3, {"subsample": 0.7, "n_iter_no_change": 3}),
        (0, {"loss": "quantile", "subsample": 0.7}),
        (0, {"loss": "huber"}),
        (0, {"loss": "tweedie"}),
    ],
    ids=str,
)
def test_the_classes_for_gradient_boosting(client, classes, params):
    X, y = classes_data(600, classes) if classes else numbers_data(600)
    name = "GradientBoostingClassifier" if classes else "GradientBoostingRegressor"
    params = params | {"n_estimators": 3, "max_depth": 2}
    ours = getattr(stumpwise.dask, name)(client=client, **params)
    ours.fit(array_in(X, BORDERS), array_in(np.abs(y), BORDERS))
    local = getattr(stumpwise, name)(**params).fit(X, np.abs(y))
    assert saved_bytes(ours) == saved_bytes(local) and type(ours.to_local()) is type(local)
    assert ours.predict(array_in(X, BORDERS)).compute().tolist() == local.predict(X).tolist()
    assert ours.train_score_.tolist() == local.train_score_.tolist()


def test_a_target_outside_its_domain_is_named_by_its_row_in_the_whole_table(client):
    X, y = np.arange(600.0)[:, None], np.where(np.arange(600) == 500, -1.0, 1.0)
    model = stumpwise.dask.GradientBoostingRegressor(loss="poisson", client=client)
    with pytest.raises(ValueError, match="row 500 has the target -1"):
        model.fit(array_in(X, BORDERS), array_in(y, BORDERS))
    with pytest.raises(ValueError, match="an init estimator"):
        model.set_params(init=stumpwise.AdaBoostRegressor()).fit(X, y)


def test_read_parquet(client, tmp_path):
    frame, score = mixed_frame(500)
    frame = frame.assign(weight=np.arange(500) % 3, label=score > np.median(score))
    for number, start in enumerate((0, 100, 350)):
        frame.iloc[start : (100, 350, 500)[number]].to_parquet(tmp_path / f"{number}.parquet")
    ours, local = pair(client, n_estimators=6)
    for model, table in ((ours, dd.read_parquet(tmp_path)), (local, pd.read_parquet(tmp_path))):
        model.fit(table.drop(columns=["label", "weight"]), table.label, table.weight)
    assert saved_bytes(ours) == saved_bytes(local)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_values_that_dask_cuts_differently(client, tmp_path):
    X, y = classes_data(300)
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.where(y, "yes", "no"), w=np.arange(300) % 3)
    for start in range(0, 300, 50):
        table[start : start + 50].to_parquet(tmp_path / f"{start:03}.parquet")
    lazy = dd.read_parquet(tmp_path)
    data = lazy.drop(columns=["y", "w"]).values, lazy.y.values, lazy.w
    assert len({part.npartitions for part in data}) == 3
    ours, local = pair(client, n_estimators=3)
    assert saved_bytes(ours.fit(*data)) == saved_bytes(local.fit(X, table.y.values, table.w))
    assert ours.score(*data) == pytest.approx(local.score(X, table.y, table.w))
    with pytest.raises(ValueError, match="X has 300 rows, but y has 200"):
        ours.fit(data[0], lazy.y[lazy.w > 0])


def test_a_column_is_cut_again_at_any_borders():
    rng = np.random.default_rng(0)
    for _ in range(30):
        old, new = ([0, *np.sort(rng.integers(0, 7, count)), 6] for count in (3, 4))
        column = array_in(np.arange(6), old)
        parts = dask.compute(*_cut_again(column, np.diff(old), np.diff(new), "y"), scheduler="sync")
        assert [part.tolist() for part in parts] == [list(range(*ends)) for ends in pairwise(new)]


def test_many_small_partitions_are_joined(client):
    frame, score = mixed_frame(600)
    lazy = frame_in(frame.assign(y=score, w=score > 1), range(0, 601, 10))
    ours, local = pair(client, "numbers", n_estimators=3)
    ours.fit(lazy[list(frame)], lazy.y, lazy.w)
    assert saved_bytes(ours) == saved_bytes(local.fit(frame, pd.Series(score, name="y"), score > 1))
    X, y = classes_data(600)
    ours, local = pair(client, n_estimators=3)
    ours.fit(da.from_array(X, (10, 4)), y, 2.0)
    assert saved_bytes(ours) == saved_bytes(local.fit(X, y))


def test_sparse_blocks_and_a_target_in_other_chunks(client):
    X, y = classes_data(300)
    X, y = np.where(X > 1, X, 0), y.astype(np.int8)
    ours, local = pair(client, n_estimators=6)
    ours.fit(da.from_array(X, (110, -1)).map_blocks(scipy.sparse.csr_matrix), da.from_array(y, 70))
    assert saved_bytes(ours) == saved_bytes(local.fit(scipy.sparse.csr_matrix(X), y))


def test_a_target_whose_type_varies_by_partition(client):
    frame = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) // 7 % 2})
    parts = [frame[:20], frame[20:].astype(float)]
    lazy, whole = frame_of(parts), pd.concat(parts)
    ours, local = pair(client, n_estimators=4)
    assert saved_bytes(ours.fit(lazy[["x"]], lazy.y)) == saved_bytes(
        local.fit(whole[["x"]], whole.y)
    )


def test_a_validation_set_a_generator_and_a_warm_start(client):
    X, y = classes_data(600)
    lazy, held = [array_in(it[:400], [0, 150, 400]) for it in (X, y)], (X[400:], y[400:])
    ours, local = pair(client, n_estimators=4, warm_start=True, subsample=0.8)
    for rounds in (4, 7):
        for model in (ours, local):
            model.set_params(n_estimators=rounds, random_state=np.random.RandomState(1))
        ours.fit(*lazy, eval_set=tuple(map(da.from_array, held)))
        assert saved_bytes(ours) == saved_bytes(local.fit(X[:400], y[:400], eval_set=held))


@pytest.mark.filterwarnings("ignore:These rows give no weight")
@pytest.mark.parametrize("algorithm", ["SAMME", "logit"])
def test_a_warm_start_on_batches_with_other_classes_and_categories(client, algorithm):
    frame, score = mixed_frame(600)
    table = frame.assign(y=np.array(["low", "mid", "high"])[into_classes(score, 3)])
    ours, local = pair(client, algorithm=algorithm, max_depth=2, warm_start=True)
    colours = table.colour.dropna().unique()
    # The second batch adds a class and a category, and lacks one of each.
    for rounds, label, colour in ((3, "high", colours[0]), (6, "low", colours[1])):
        batch = table[(table.y != label) & (table.colour != colour)]
        lazy = frame_in(batch, [0, 100, len(batch)])
        ours.set_params(n_estimators=rounds).fit(lazy[list(frame)], lazy.y)
        local.set_params(n_estimators=rounds).fit(batch[list(frame)], batch.y)
        assert saved_bytes(ours) == saved_bytes(local)
    assert len(ours) == 6 and ours.classes_.tolist() == ["high", "low", "mid"]


def test_two_fits_at_once_on_the_same_partitions(client):
    X, y = classes_data(600)
    lazy = [array_in(values, BORDERS) for values in (X, y)]
    pairs = [pair(client, n_estimators=15, max_depth=depth) for depth in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        fitted = pool.map(lambda models: models[0].fit(*lazy), pairs)
    for ours, (_, local) in zip(fitted, pairs, strict=True):
        assert saved_bytes(ours) == saved_bytes(local.fit(X, y))
    assert_nothing_stays(client)


def test_calls_can_go_through_the_scheduler():
    X, y = classes_data(200)
    with local_client(2, direct_to_workers=False) as client:
        ours, local = pair(client, n_estimators=3)
        ours.fit(da.from_array(X, (100, -1)), y)
        assert client.cluster.scheduler.counters["op"].components[0]["proxy"] > 0
    assert saved_bytes(ours) == saved_bytes(local.fit(X, y))


def test_only_small_neighbours_are_joined():
    assert group_partitions([250_000, 0, 250_000, 3_500_000], 2) == [[0], [2], [3]]
    runs = group_partitions([4_000] * 1_000, 2)
    assert [at for run in runs for at in run] == list(range(1_000))
    assert max(map(len, runs)) == 32


def test_blocks_stay_where_they_are_unless_that_is_uneven():
    idle = {"a": 0, "b": 0}
    assert choose_workers([5, 5, 5, 5], [["b"], ["a"], ["a"], ["b"]], idle) == ["b", "a", "a", "b"]
    assert choose_workers([5, 5, 5, 5], [["a"]] * 4, idle) == ["a", "a", "b", "b"]
    assert choose_workers([5, 5], [["a"], ["gone"]], {"a": 10, "b": 0}) == ["b", "b"]


def test_partitions_reach_the_decisions_of_the_whole_table(client):
    level, half = np.arange(200) % 4, np.arange(200) // 100
    days = np.array(["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"])[level]
    frame = pd.DataFrame(
        {
            "spelled": np.array([["1", "2.5", "3", "4"], [" 1.0", "2.5 ", "3.0", "+4"]])[
                half, level
            ],
            "versions": np.array(["1.1", "1.10"])[half],
            "dates": np.where(half, days, "NA"),
            "not dates": np.where(half, days, "never"),
            "id": 2**62 + half,
        }
    )
    y = np.array([["caf\u00e9", "tea"], ["cafe\u0301", "tea"]], object)[half, level % 2]
    y[-1] = "Tea"
    lazy = frame_of([frame.assign(y=y)[rows] for rows in (half == 0, half == 1)])
    ours, local = pair(client, n_estimators=4, categorical_features=["id"])
    with pytest.warns(UserWarning, match='"Tea" .* differs from "tea" .99 rows'):
        ours.fit(lazy.drop(columns="y"), lazy.y)
    with pytest.warns(UserWarning, match='"Tea"'):
        assert saved_bytes(ours) == saved_bytes(local.fit(frame, pd.Series(y, name="y")))
    with pytest.raises(ValueError, match=f'column "id" holds {2**62} and {2**62 + 1}'):
        ours.set_params(categorical_features=["versions"]).fit(lazy.drop(columns="y"), lazy.y)


def test_constraints_with_ordered_categories(client):
    frame, score = mixed_frame(600)
    order = pd.CategoricalDtype(["green", "blue", "white", "grey", "red"], ordered=True)
    frame = frame.astype({"colour": order}).assign(label=score > 2)
    lazy = dd.from_pandas(frame, npartitions=3)
    monotonic = {"size": 1, "colour": 1, "member": -1}
    ours, local = pair(client, max_depth=3, monotonic_cst=monotonic, interaction_cst="pairwise")
    ours.fit(lazy.drop(columns="label"), lazy.label)
    assert saved_bytes(ours) == saved_bytes(local.fit(frame.drop(columns="label"), frame.label))
