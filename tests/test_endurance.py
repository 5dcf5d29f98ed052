"""A long-lived process neither grows nor drifts."""

import gc
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from scipy.sparse import csr_array

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, into_classes, mixed_frame, numbers_data

FITS, THREADS = 1_000, 4
# Allocators keep some freed pages. 3 kB a fit is a quarter of the smallest model here.
MOST_BYTES = 3_000 * FITS
MOST_PYTHON_BLOCKS = FITS // 2


def jobs():
    frame, score = mixed_frame(1_000)
    X, y = classes_data(1_000)
    shared = {"n_estimators": 10, "max_depth": 3}
    return [
        (AdaBoostClassifier, shared, X, y),
        (AdaBoostClassifier, shared | {"algorithm": "SAMME.R"}, csr_array(X * (X > 0)), y),
        (AdaBoostClassifier, shared | {"algorithm": "real"}, frame, into_classes(score, 3)),
        (AdaBoostClassifier, shared | {"algorithm": "gentle", "subsample": 0.5}, X, y),
        (AdaBoostClassifier, shared | {"algorithm": "logit", "early_stopping": True}, X, y),
        (AdaBoostRegressor, shared, *numbers_data(1_000)),
        (AdaBoostRegressor, shared | {"algorithm": "gradient"}, frame, score),
    ]


def outcome(kind, params, X, y):
    # A copy, so that a reference which is never given up costs memory.
    X = X.copy()
    model = kind(**params).fit(X, y.copy())
    predictions = getattr(model, "predict_proba", model.predict)(X)
    return pickle.dumps(model), predictions.tobytes()


def held():
    gc.collect()
    return psutil.Process().memory_info().rss, sys.getallocatedblocks()


def endure():
    cases = jobs()
    expected = [outcome(*case) for case in cases]

    def differing_in_share(thread):
        turns = (turn % len(cases) for turn in range(thread, FITS, THREADS))
        return sum(outcome(*cases[turn]) != expected[turn] for turn in turns)

    with ThreadPoolExecutor(THREADS) as pool:
        # The first thousand bring each thread's heap to its working size.
        differing = sum(pool.map(differing_in_share, range(THREADS)))
        before = held()
        differing += sum(pool.map(differing_in_share, range(THREADS)))
        after = held()
    return {"differing": differing, "bytes": after[0] - before[0], "blocks": after[1] - before[1]}


@pytest.mark.skipif(sys.platform != "linux", reason="the allowance suits Linux's allocator")
def test_a_thousand_fits_in_four_threads_agree_and_leave_no_memory_behind():
    # In this process, what other tests have freed would hide a leak.
    found = json.loads(subprocess.check_output([sys.executable, __file__]))
    assert found["differing"] == 0
    assert found["bytes"] < MOST_BYTES and found["blocks"] < MOST_PYTHON_BLOCKS


if __name__ == "__main__":
    print(json.dumps(endure()))
