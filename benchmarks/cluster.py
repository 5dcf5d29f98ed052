"""Fits stumpwise.dask beside xgboost.dask and lightgbm.dask, on one local cluster.

The table is persisted on the workers before any clock starts. Memory is known on Linux only.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import stumpwise
import stumpwise.dask
from benchmarks import workloads
from benchmarks.measure import memory, restart_peak_memory

PEERS = ("xgboost", "lightgbm", "one-machine")
ARRAYS = ("X", "y", "X_test", "y_test")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=400_000)
    add("--columns", type=int, default=28)
    add("--partitions", type=int, default=8)
    add("--workers", type=int, default=2)
    add("--threads", type=int, default=1, help="on each worker (default: 1)")
    add("--depth", nargs="+", type=int, default=[1, 3])
    add("--algorithm", default="SAMME", help="ours (default: SAMME)")
    add("--rounds", type=int, default=200)
    add("--peers", nargs="*", choices=PEERS, default=PEERS)
    add("--cache", type=Path, help="a folder in which to keep the generated table")
    return parser.parse_args()


def generate(folder: Path, rows: int, columns: int) -> None:
    workload = workloads.synthetic(rows, columns, 2, "plain", seed=0)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ARRAYS:
        np.save(folder / f"{name}.npy", getattr(workload, name))


def read_rows(path: Path, start: int, end: int) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[start:end])


def persisted(client: Client, folder: Path, partitions: int) -> list[da.Array]:
    """X and y, with each worker holding an equal share."""
    workers, arrays = sorted(client.nthreads()), []
    for path in (folder / "X.npy", folder / "y.npy"):
        whole, chunks = np.load(path, mmap_mode="r"), []
        borders = np.linspace(0, len(whole), partitions + 1).astype(int).tolist()
        for at, (start, end) in enumerate(pairwise(borders)):
            rows = client.submit(read_rows, path, start, end, workers=[workers[at % len(workers)]])
            wait(rows)
            chunks.append(da.from_delayed(rows, (end - start, *whole.shape[1:]), whole.dtype))
        arrays.append(da.concatenate(chunks).persist())
    wait(arrays)
    return arrays


def estimator_of(name: str, depth: int, rounds: int, threads: int, algorithm: str = "SAMME") -> Any:
    usual: dict[str, Any] = {"n_estimators": rounds, "max_depth": depth}
    if name == "xgboost":
        from xgboost.dask import DaskXGBClassifier

        return DaskXGBClassifier(**usual, n_jobs=threads)
    if name == "lightgbm":
        from lightgbm.dask import DaskLGBMClassifier

        return DaskLGBMClassifier(**usual, num_leaves=2**depth, verbose=-1)
    if name == "one-machine":
        return stumpwise.AdaBoostClassifier(**usual, algorithm=algorithm, n_jobs=threads)
    return stumpwise.dask.AdaBoostClassifier(**usual, algorithm=algorithm)


def compare(client: Client, folder: Path, arguments: argparse.Namespace) -> None:
    X_test, y_test = np.load(folder / "X_test.npy"), np.load(folder / "y_test.npy")
    tiny = [
        da.from_array(it, (len(it) // 2, *it.shape[1:])) for it in (X_test[:1000], y_test[:1000])
    ]
    estimator_of("stumpwise", 1, 2, arguments.threads).fit(*tiny)
    X, y = persisted(client, folder, arguments.partitions)
    bytes_per_worker = (X.nbytes + y.nbytes) / arguments.workers
    print(f"{X.shape[0]:,} x {X.shape[1]}, {bytes_per_worker / 1e6:.0f} MB on each worker\n")
    print("| Depth | Library | Seconds | Ratio | Accuracy | Notes |\n|---|---|---|---|---|---|")
    # Ours go first, so that memory which the others leave behind is not counted as ours.
    memory_before = restart_peak_memory(), client.run(restart_peak_memory)
    ours: dict[int, float] = {}
    for name, depth in product(("stumpwise", *arguments.peers), arguments.depth):
        threads, data = arguments.threads, (X, y)
        if name == "one-machine":
            threads *= arguments.workers
            data = np.load(folder / "X.npy"), np.load(folder / "y.npy")
        elif name != "stumpwise":
            estimator_of(name, 1, 2, threads).fit(*tiny)
        model = estimator_of(name, depth, arguments.rounds, threads, arguments.algorithm)
        start = time.perf_counter()
        model.fit(*data)
        seconds = time.perf_counter() - start
        notes = (
            _notes(client, model, memory_before, bytes_per_worker) if name == "stumpwise" else ""
        )
        predicted = model.predict(X_test if name == "one-machine" else da.from_array(X_test))
        accuracy, ratio = (
            np.mean(np.asarray(predicted) == y_test),
            seconds / ours.setdefault(depth, seconds),
        )
        print(
            f"| {depth} | {name} | {seconds:.2f} | {ratio:.2f}x | {accuracy:.4f} | {notes} |",
            flush=True,
        )


def _notes(
    client: Client, model: Any, memory_before: tuple[Any, dict[str, Any]], bytes_per_worker: float
) -> str:
    stats, rounds = model.cluster_stats_, model.n_estimators_
    notes = (
        f"a round: {stats.round_trips / rounds:.1f} trips, "
        f"{stats.round_bytes / rounds / 1e3:.0f} kB; "
        f"setup: {stats.setup_trips} trips, {stats.setup_bytes / 1e6:.1f} MB"
    )
    if memory_before[0] is None:
        return notes
    peaks = client.run(memory, "VmHWM")
    worker = max(peaks[address] - before for address, before in memory_before[1].items())
    return (
        f"{notes}; peak: driver +{(memory('VmHWM') - memory_before[0]) / 1e6:.0f} MB, "
        f"worker +{worker / 1e6:.0f} MB = {worker / bytes_per_worker:.2f} times its data"
    )


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.cache or temporary, f"{arguments.rows}x{arguments.columns}")
        if not (folder / f"{ARRAYS[-1]}.npy").exists():
            # In a process of its own, so that the driver never holds the table.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(generate, folder, arguments.rows, arguments.columns).result()
        cluster = LocalCluster(
            n_workers=arguments.workers,
            threads_per_worker=arguments.threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        with cluster, Client(cluster) as client:
            compare(client, folder, arguments)


if __name__ == "__main__":
    main()
