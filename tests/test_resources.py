"""Too little memory is a MemoryError, huge pages stay on, and Ctrl-C is heard inside a round."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stumpwise import AdaBoostClassifier, AdaBoostClassifierCV

#: Each call needs over two gigabytes, in a process that may take one more than it has.
TOO_LARGE = """
import resource
import numpy as np, psutil
from stumpwise import AdaBoostClassifier, AdaBoostRegressor

def classifier(**params):
    return AdaBoostClassifier(**{"n_estimators": 1, "n_jobs": 1, "calibration": "none", **params})

X, y = np.random.default_rng(0).normal(size=(500_000, 2)), np.arange(500_000) % 1000
model = classifier().fit(X[:2000], y[:2000])
median = AdaBoostRegressor(n_estimators=1200, learning_rate=4e-3, n_jobs=1).fit(X[:200], X[:200, 0])
wide = np.broadcast_to(np.float32(0), (4_000_000, 100))
calls = {
    "gradients": lambda: classifier(algorithm="logit").fit(X, y),
    "one-vs-rest weights": lambda: classifier(algorithm="gentle").fit(X, y),
    "validation rows": lambda: classifier(early_stopping=True, validation_fraction=0.9).fit(X, y),
    "bins": lambda: classifier().fit(wide, np.arange(len(wide)) % 2),
    "predict_proba": lambda: model.predict_proba(X),
    "decision_function": lambda: model.decision_function(X),
    "staged_predict": lambda: next(model.staged_predict(X)),
    "staged medians": lambda: list(map(len, median.staged_predict(X))),
    "shap_values": lambda: model.shap_values(X),
    "diagnose": lambda: model.diagnose(X, y),
}
limit = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for name, call in calls.items():
    try:
        call()
    except MemoryError as error:
        assert "there is not enough memory for the" in str(error), (name, error)
    else:
        raise AssertionError(name)
assert model.predict(X[:10]).shape == (10,)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_too_little_memory_is_a_memory_error():
    done = subprocess.run([sys.executable, "-c", TOO_LARGE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


#: A process inherits the setting, so it is cleared before the import.
HUGE_PAGES = """
import ctypes
prctl, SET_THP_DISABLE, GET_THP_DISABLE = ctypes.CDLL(None).prctl, 41, 42
zeros = [ctypes.c_ulong(0)] * 4
assert prctl(SET_THP_DISABLE, *zeros) == 0
import stumpwise
stumpwise.AdaBoostClassifier().fit([[0], [1]], [0, 1])
assert prctl(GET_THP_DISABLE, *zeros) == 0, "huge pages were turned off"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the setting")
def test_the_process_keeps_its_huge_pages():
    done = subprocess.run([sys.executable, "-c", HUGE_PAGES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


#: Runs the command in a process that may take 300 MB more than it has.
CAPPED_COMMAND = """
import resource, runpy
import psutil, stumpwise
limit = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
runpy.run_module("stumpwise", run_name="__main__")
"""


def capped_command(*words):
    command = [sys.executable, "-c", CAPPED_COMMAND, *words, "--n-jobs", "1"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_command_predicts_in_little_memory_and_refuses_to_evaluate_by_name(tmp_path):
    table = pd.DataFrame({"a": np.arange(50_000) % 7, "y": np.arange(50_000) % 500})
    model, path = tmp_path / "model.bin", tmp_path / "table.csv"
    AdaBoostClassifier(n_estimators=1).fit(table[["a"]][:20_000], table.y[:20_000]).save(model)
    # The scores alone fit. The second table has a class that the model lacks.
    for labels in (table.y, table.y + 1):
        table.assign(y=labels).to_csv(path, index=False)
        done = capped_command("evaluate", model, path)
        assert done.returncode == 1 and "not enough memory for the" in done.stderr, done.stderr
    assert len(capped_command("predict", model, path).stdout.splitlines()) == 1 + len(table)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_command_refuses_a_table_that_is_larger_than_memory(tmp_path):
    table = pd.DataFrame(np.zeros((2, 40)), columns=[f"x{at}" for at in range(40)]).assign(y=[0, 1])
    AdaBoostClassifier().fit(table.assign(x0=table.y).drop(columns="y"), table.y).save(
        model := tmp_path / "model.bin"
    )
    column = pa.array(np.zeros(1_200_000))
    pq.write_table(pa.table(dict.fromkeys(table, column)), path := tmp_path / "table.parquet")
    done = capped_command("evaluate", model, path)
    assert done.returncode == 1 and "not enough memory for the" in done.stderr, done.stderr


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("is_search", [False, True])
def test_ctrl_c_is_heard_inside_the_first_round(sigint_raises, n_jobs, is_search):
    X, y = np.random.default_rng(0).normal(size=(12_000, 50)), np.arange(12_000) % 300
    params = {"algorithm": "logit", "max_depth": 1000, "n_estimators": 1}
    model = AdaBoostClassifier(n_jobs=n_jobs, **params)
    if is_search:
        model = AdaBoostClassifierCV({name: [params[name]] for name in params}, n_jobs=n_jobs)
    sent = []

    def interrupt():
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    threading.Timer(0.3, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    # The round takes far longer. This is processor time, which a busy machine does not stretch.
    assert time.process_time() - sent[0] < n_jobs
