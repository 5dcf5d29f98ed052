"""A lost worker changes nothing. What cannot be recovered ends in a clear error."""

import os
import signal
import sys
import threading
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from clusters import array_in, assert_nothing_stays, at_trips, close_workers, local_client, pair

import stumpwise
from stumpwise.dask import AdaBoostClassifier, ClusterError, _actors, _cluster
from stumpwise.dask._actors import ActorPool
from support import classes_data, numbers_data, saved_bytes

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

X, Y = classes_data(600)
BORDERS = [0, 100, 350, 350, 600]


@pytest.fixture(scope="module")
def _processes():
    # Otherwise the cluster closes a nanny whose worker is down 15 s after an earlier death.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, local_client(workers=2, processes=True) as client:
        yield client


@pytest.fixture
def processes(_processes):
    """Two workers that can be killed, and that their nannies restart."""
    _processes.wait_for_workers(2, timeout=120)
    return _processes


def signal_a_worker(client, pool, number=signal.SIGKILL):
    address = pool._actors[0].address.worker
    pid = client.run(os.getpid, workers=[address])[address]
    os.kill(pid, number)
    return pid


def drop_an_actor(client, pool):
    """The effect of a loss without the wait for a new process, on workers in this one."""
    actor = pool._actors[0].address
    [worker] = (it for it in client.cluster.workers.values() if it.address == actor.worker)
    worker.state.actors[actor.key]._log_position = -1


def die_once(block, marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return block
    os.kill(os.getpid(), signal.SIGKILL)


def test_sigkill_while_reading_and_while_binning(processes, monkeypatch, tmp_path):
    lazy = array_in(X, BORDERS).map_blocks(die_once, tmp_path / "died", meta=X[:0])
    at_trips(monkeypatch, [3], partial(signal_a_worker, processes), "setup_trips")
    ours, local = pair(processes, n_estimators=8)
    assert saved_bytes(ours.fit(lazy, Y)) == saved_bytes(local.fit(X, Y))
    assert (tmp_path / "died").exists() and ours.cluster_stats_.recoveries == 1


def test_sigkill_in_mid_fit(processes, monkeypatch, caplog):
    caplog.set_level("WARNING")
    at_trips(monkeypatch, [40], partial(signal_a_worker, processes))
    ours, local = pair(processes, n_estimators=12, max_depth=3)
    assert saved_bytes(ours.fit(array_in(X, BORDERS), Y)) == saved_bytes(local.fit(X, Y))
    assert ours.cluster_stats_.recoveries == 1
    assert "Lost the worker" in caplog.text
    assert_nothing_stays(processes)


def test_ctrl_c_leaves_nothing_behind(processes, monkeypatch, sigint_raises):
    interrupt = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    at_trips(monkeypatch, [5], lambda _: interrupt.start())
    model = AdaBoostClassifier(n_estimators=100_000, client=processes)
    with pytest.raises(KeyboardInterrupt) as held:
        model.fit(array_in(X, BORDERS), Y)
    assert held.traceback and not hasattr(model, "classes_")
    assert_nothing_stays(processes)


def test_a_frozen_worker_ends_the_fit(processes, monkeypatch):
    frozen = []

    def freeze(pool):
        frozen.append(signal_a_worker(processes, pool, signal.SIGSTOP))
        pool._cluster.timeout = 1.5

    at_trips(monkeypatch, [20], freeze)
    try:
        with pytest.raises(ClusterError, match=r"has been silent for 1\.5 s") as error:
            AdaBoostClassifier(client=processes).fit(array_in(X, BORDERS), Y)
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    assert len(error.value.unfinished) > 0
    assert_nothing_stays(processes)


def test_lost_scattered_data_is_an_error_that_can_be_resumed(processes, monkeypatch, tmp_path):
    halves = [
        processes.scatter(half, workers=[address])
        for half, address in zip(np.split(X, 2), processes.nthreads(), strict=True)
    ]
    scattered = da.concatenate([da.from_delayed(half, (300, 6), float) for half in halves])
    at_trips(monkeypatch, [20], partial(signal_a_worker, processes))
    ours, local = pair(processes, n_estimators=15, subsample=0.8, random_state=1)
    with pytest.raises(ClusterError, match="scattered data was lost") as error:
        ours.fit(scattered, Y)
    unfinished, expected = error.value.unfinished, saved_bytes(local.fit(X, Y))
    assert 0 < len(unfinished) < 15 and not hasattr(ours, "classes_")
    unfinished.save(path := tmp_path / "unfinished.json")
    assert saved_bytes(unfinished.fit(array_in(X, BORDERS), Y)) == expected
    resumed = AdaBoostClassifier.resume(stumpwise.load(path), client=processes)
    assert saved_bytes(resumed.fit(array_in(X, BORDERS), Y)) == expected


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (2, {"max_depth": 3, "weight_bounds": (0.2, 4), "subsample": 0.8}),
        (3, {"algorithm": "gentle", "max_depth": 2}),
        (0, {"max_depth": 2}),
    ],
    ids=str,
)
def test_losses_at_many_points(client, monkeypatch, classes, params):
    X, y = classes_data(600, classes) if classes else numbers_data(600)
    monkeypatch.setattr(_cluster, "_RESTART_SECONDS", 0)
    missed = at_trips(monkeypatch, range(1, 24, 3), partial(drop_an_actor, client))
    ours, local = pair(client, "classes" if classes else "numbers", n_estimators=6, **params)
    assert saved_bytes(ours.fit(array_in(X, BORDERS), y)) == saved_bytes(local.fit(X, y))
    assert not missed and ours.cluster_stats_.recoveries == 8


def test_a_step_that_keeps_killing_workers_is_given_up(client, monkeypatch):
    monkeypatch.setattr(_cluster, "_RESTART_SECONDS", 0)
    at_trips(
        monkeypatch,
        [9],
        lambda _: monkeypatch.setattr(_actors.ShardActor, "execute", lambda *_: None),
    )
    with pytest.raises(ClusterError, match="rebuilt 3 times in a row"):
        AdaBoostClassifier(client=client).fit(array_in(X, BORDERS), Y)
    assert_nothing_stays(client)


def test_a_warm_start_that_fails_at_any_point_keeps_its_old_rounds(client, monkeypatch):
    lazy = array_in(X, BORDERS)
    model = AdaBoostClassifier(n_estimators=3, client=client, warm_start=True).fit(lazy, Y)
    old_votes, exchange = model.estimator_weights_.tolist(), ActorPool.exchange
    model.set_params(n_estimators=20)
    lengths = set()
    # These steps are enough to replay the old rounds and add some, but not all the new ones.
    most = model.cluster_stats_.setup_trips + 2 * model.cluster_stats_.round_trips
    for steps in range(most, -1, -4):
        left = iter(range(steps))

        def fail_later(pool, *step, left=left):
            if next(left, None) is None:
                raise ClusterError("cut off")
            return exchange(pool, *step)

        monkeypatch.setattr(ActorPool, "exchange", fail_later)
        with pytest.raises(ClusterError, match="cut off") as error:
            model.fit(lazy, Y)
        assert error.value.unfinished.estimator_weights_[:3].tolist() == old_votes
        lengths.add(len(error.value.unfinished))
    assert min(lengths) == len(model) == 3 < max(lengths)


def test_the_survivor_takes_over_if_no_worker_comes_back(monkeypatch):
    with local_client(2) as client:
        at_trips(monkeypatch, [9], lambda _: close_workers(client, 1))
        ours, local = pair(client, n_estimators=8)
        ours.fit(array_in(X, BORDERS), Y)
    assert saved_bytes(ours) == saved_bytes(local.fit(X, Y))
    assert (ours.cluster_stats_.workers, ours.cluster_stats_.recoveries) == (1, 1)


def shuffled(block):
    return np.random.default_rng().permutation(block)


def test_rows_that_come_back_different_are_refused(monkeypatch):
    lazy = array_in(X, BORDERS).map_blocks(shuffled, meta=X[:0])
    with local_client(1) as client:

        def replace_the_worker(_):
            client.cluster.scale(2)
            client.wait_for_workers(2)
            close_workers(client, 1)

        at_trips(monkeypatch, [9], replace_the_worker)
        with pytest.raises(ClusterError, match=r"partition \d came out different"):
            AdaBoostClassifier(client=client).fit(lazy, Y)


def test_losing_every_worker_or_the_client_is_an_error(monkeypatch):
    monkeypatch.setattr(_cluster, "_RESTART_SECONDS", 0)
    with local_client(1) as client:
        model = AdaBoostClassifier(client=client)

        def close_all(pool):
            close_workers(client, 1)
            pool._cluster.timeout = 1

        at_trips(monkeypatch, [9], close_all)
        with pytest.raises(ClusterError, match="no workers for 1 s") as error:
            model.fit(array_in(X, BORDERS), Y)
        assert len(error.value.unfinished) > 0
        with dask.config.set({"stumpwise.timeout": "1s"}), pytest.raises(ClusterError) as error:
            model.fit(array_in(X, BORDERS), Y)
        assert error.match("no workers for 1 s") and error.value.unfinished is None
    with pytest.raises(ClusterError, match="client is closed"):
        model.fit(array_in(X, BORDERS), Y)
