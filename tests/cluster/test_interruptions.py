"""A cluster that scales itself leaves a fit alone, and a fit that is cut off says by what."""

import time

import dask.array as da
import pytest
from clusters import array_in, assert_nothing_stays, at_trips, close_workers, local_client, pair
from distributed import Client

from stumpwise.dask import AdaBoostClassifier, ClusterError, _cluster
from support import classes_data, saved_bytes

X, Y = classes_data(600)
BORDERS = [0, 100, 350, 350, 600]
#: An idle worker is closed within 0.1 s. Without a memory limit, none that has data would be.
IMPATIENT = {"interval": "20ms", "wait_count": 5}
MEMORY = "1TB"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def workers_of(client):
    return set(client.cluster.scheduler.workers)


def slowly(block):
    time.sleep(0.1)
    return block


@pytest.mark.parametrize("ending", [None, ClusterError, KeyboardInterrupt])
@pytest.mark.parametrize("minimum", [0, 1])
def test_an_adaptive_cluster_keeps_the_workers_until_the_fit_ends(monkeypatch, minimum, ending):
    with local_client(2, memory_limit=MEMORY) as client:
        before = workers_of(client)

        def adapt(_):
            client.cluster.adapt(minimum=minimum, maximum=2, **IMPATIENT)
            time.sleep(0.4)
            assert workers_of(client) == before
            if ending:
                raise ending

        missed = at_trips(monkeypatch, [9], adapt)
        model = AdaBoostClassifier(n_estimators=5, client=client)
        if ending:
            with pytest.raises(ending) as held:
                model.fit(array_in(X, BORDERS), Y)
            assert held.traceback
        else:
            assert model.fit(array_in(X, BORDERS), Y).cluster_stats_.recoveries == 0
        assert not missed
        wait_until(lambda: len(workers_of(client)) == minimum)


def test_an_adaptive_cluster_scales_up_from_no_workers(monkeypatch):
    lazy = da.from_array(X, (50, -1)).map_blocks(slowly, meta=X[:0])
    with local_client(0, memory_limit=MEMORY) as client:
        client.cluster.adapt(minimum=0, maximum=2, target_duration="50ms", **IMPATIENT)
        at_trips(monkeypatch, [9], lambda _: time.sleep(0.4))
        ours, local = pair(client, n_estimators=5)
        assert saved_bytes(ours.fit(lazy, Y)) == saved_bytes(local.fit(X, Y))
        assert (ours.cluster_stats_.workers, ours.cluster_stats_.recoveries) == (2, 0)
        wait_until(lambda: not workers_of(client))


def test_a_worker_without_rows_is_let_go_during_the_fit(monkeypatch):
    with local_client(2, memory_limit=MEMORY) as client:

        def adapt(pool):
            client.cluster.adapt(minimum=0, maximum=2, **IMPATIENT)
            wait_until(lambda: workers_of(client) == {pool._actors[0].address.worker})

        missed = at_trips(monkeypatch, [9], adapt)
        model = AdaBoostClassifier(n_estimators=5, client=client).fit(array_in(X, [0, 600]), Y)
    assert not missed and model.cluster_stats_.recoveries == 0


def test_the_scheduler_does_not_take_a_fit_for_idleness(client, monkeypatch):
    def idle_since():
        # The first look after any change of a task's state only notes that change.
        return [client.sync(client.scheduler.check_idle) for _ in range(2)][-1]

    seen = []
    at_trips(monkeypatch, [9], lambda _: seen.append(idle_since()))
    AdaBoostClassifier(n_estimators=5, client=client).fit(array_in(X, BORDERS), Y)
    assert seen == [None]
    assert_nothing_stays(client)
    assert idle_since() is not None


def test_the_length_of_a_fit_is_not_taken_for_work_to_scale_up_for(client, monkeypatch):
    def reported_as_running(_):
        for worker in client.cluster.workers.values():
            wait_until(lambda worker=worker: worker.state.long_running)
            client.sync(worker.heartbeat)
        return [task for it in client.cluster.scheduler.workers.values() for task in it.executing]

    seen = []
    at_trips(monkeypatch, [9], lambda pool: seen.append(reported_as_running(pool)))
    AdaBoostClassifier(n_estimators=5, client=client).fit(array_in(X, BORDERS), Y)
    assert seen == [[]]


def restart(client, _):
    client.restart(wait_for_workers=False)


def cancel(client, data):
    client.cancel(data)
    wait_until(lambda: not any(it.actors for it in client.cluster.scheduler.workers.values()))


def reconnect(client, _):
    connection = client.scheduler_comm
    client.sync(connection.comm.close)
    wait_until(lambda: client.scheduler_comm not in (None, connection))
    wait_until(lambda: client.status == "running")


@pytest.mark.parametrize(
    ("interrupt", "during", "afterwards"),
    [
        (restart, "cluster was restarted", "cluster was restarted"),
        (cancel, "were cancelled$", "futures that the cluster does not have"),
        (reconnect, "lost its connection", "lost its connection"),
        (lambda client, _: client.close(), "client is closed", "client is closed"),
    ],
    ids=["restart", "cancel", "reconnect", "close"],
)
def test_the_error_names_what_cut_the_fit_off(monkeypatch, interrupt, during, afterwards):
    with local_client(2) as client:
        persisted = client.persist(array_in(X, BORDERS))
        at_trips(monkeypatch, [12], lambda _: interrupt(client, persisted))
        ours, local = pair(client, n_estimators=8, subsample=0.8, random_state=1)
        with pytest.raises(ClusterError, match=during) as error:
            ours.fit(persisted, Y)
        unfinished = error.value.unfinished
        assert 0 < len(unfinished) < 8
        # The persisted data has gone too, and an attempt on it costs no round.
        with pytest.raises(ClusterError, match=afterwards) as error:
            unfinished.fit(persisted, Y)
        assert saved_bytes(error.value.unfinished) == saved_bytes(unfinished)
    resumed = error.value.unfinished.to_local().fit(X, Y)
    assert saved_bytes(resumed) == saved_bytes(local.fit(X, Y))


@pytest.mark.parametrize("part", ["X", "eval_set"])
def test_a_restart_while_the_data_is_read(part):
    with local_client(1) as client:
        address = client.scheduler.address

        def restart_from_a_task(block):
            with Client(address, set_as_default=False) as other:
                restart(other, None)
            return block

        fatal = da.from_array(X).map_blocks(restart_from_a_task, meta=X[:0])
        data = {"X": da.from_array(X), "y": Y} | {part: fatal if part == "X" else (fatal, Y)}
        with pytest.raises(ClusterError, match="cluster was restarted") as error:
            AdaBoostClassifier(client=client).fit(**data)
    assert error.value.unfinished is None


@pytest.mark.parametrize("has_started", [False, True])
def test_a_worker_is_lost_while_the_actors_start(monkeypatch, has_started):
    monkeypatch.setattr(_cluster, "_RESTART_SECONDS", 0)
    wait, lost = _cluster.Cluster.wait, []
    with local_client(2) as client:

        def lose_a_worker(cluster, futures, pinned=None):
            if pinned and not lost:
                if has_started:
                    wait(cluster, futures)
                lost.append(close_workers(client, 1))
                if has_started:
                    wait_until(lambda: any(future.status == "error" for future in futures))
            wait(cluster, futures, pinned)

        monkeypatch.setattr(_cluster.Cluster, "wait", lose_a_worker)
        ours, local = pair(client, n_estimators=3)
        assert saved_bytes(ours.fit(array_in(X, BORDERS), Y)) == saved_bytes(local.fit(X, Y))
    assert ours.cluster_stats_.recoveries == 1
