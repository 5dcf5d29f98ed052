"""Clusters on loopback, and collections whose partitions are cut exactly where a test says."""

import gc
import time
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

import stumpwise
import stumpwise.dask
from stumpwise import _engine
from stumpwise.dask._actors import ActorPool
from stumpwise.dask._worker import BlockData, ShardActor

KINDS = {"classes": "AdaBoostClassifier", "numbers": "AdaBoostRegressor"}


@contextmanager
def local_client(workers, processes=False, threads=1, memory_limit=0, **options):
    """Workers in this process start at once, but only those in their own can be killed."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            processes=processes,
            memory_limit=memory_limit,
            scheduler_kwargs={"dashboard": False},
            silence_logs=100,
            **loopback,
        ) as cluster,
        Client(cluster, set_as_default=False, **options) as client,
    ):
        yield client


def pair(client, kind="classes", **params):
    """An estimator on the cluster, and the same on one machine."""
    on_cluster, local = (getattr(module, KINDS[kind]) for module in (stumpwise.dask, stumpwise))
    return on_cluster(client=client, **params), local(**params)


def array_in(values, borders):
    return da.from_array(values, (tuple(np.diff(borders).tolist()), *values.shape[1:]))


def frame_of(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = [dask.delayed(part) for part in parts]
        return dd.from_delayed(lazy, meta=parts[0].iloc[:0], verify_meta=False)


def frame_in(frame, borders):
    return frame_of([frame.iloc[start:end] for start, end in pairwise(borders)])


def before_steps(monkeypatch, action):
    """Calls `action(pool)` before every step of the fits that follow."""
    exchange = ActorPool.exchange

    def watched(pool, *step):
        action(pool)
        return exchange(pool, *step)

    monkeypatch.setattr(ActorPool, "exchange", watched)


def at_trips(monkeypatch, trips, action, stage="round_trips"):
    """Acts once before each of these steps, counted among the rounds' or the setup's."""
    due = set(trips)

    def act(pool):
        if (trip := getattr(pool.stats, stage)) in due:
            due.remove(trip)
            action(pool)

    before_steps(monkeypatch, act)
    return due


def close_workers(client, number):
    for worker in list(client.cluster.workers.values())[:number]:
        client.sync(worker.close)


def leftovers(dask_worker):
    """The tasks of a worker, and rows anywhere in its process if that is its own."""
    objects = gc.get_objects() if dask_worker.nanny else ()
    shards = sum(type(it) in (BlockData, ShardActor, _engine.Shard) for it in objects)
    return len(dask_worker.state.tasks) + len(dask_worker.state.actors) + shards


def assert_nothing_stays(client):
    deadline = time.monotonic() + 30
    while any((left := client.run(leftovers)).values()):
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
    assert client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)) == []
