"""Fitting among threads, signals and other processes."""

import linecache
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

import stumpwise
from stumpwise import AdaBoostClassifier
from support import classes_data, saved_bytes

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import os, signal, sys, threading
import numpy as np
from stumpwise import AdaBoostClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(100_000, 10))
y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
model = AdaBoostClassifier(n_estimators=5, max_depth=3, n_jobs=2).fit(X, y)
before = model.predict_proba(X)
"""


def run_python(*arguments):
    # The limit only turns a hang into a failure.
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_instruction_set_gives_the_same_models_and_predictions(monkeypatch):
    script = """
import hashlib, pickle
import numpy as np
from stumpwise import AdaBoostClassifier, AdaBoostRegressor, _engine

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 9))
target = X[:, :4].sum(axis=1) + rng.normal(size=len(X))
X[:, 1], X[::7, 2] = X[:, 1].round(), np.nan
size = {"n_estimators": 4, "max_depth": 7}
results = []
for algorithm in ("SAMME", "gentle", "logit"):
    for y in (target > 0, np.digitize(target, [-2, -1, 0, 1])):
        model = AdaBoostClassifier(algorithm=algorithm, **size).fit(X, y)
        results += [model, model.predict_proba(X)]
model = AdaBoostRegressor(random_state=0, **size).fit(X, target)
results += [model, model.predict(X)]
print(_engine.instruction_set(), hashlib.sha256(pickle.dumps(results)).hexdigest())
"""
    digests = {}
    for name in ("baseline", "avx2", "avx512"):
        monkeypatch.setenv("STUMPWISE_INSTRUCTION_SET", name)
        used, digest = run_python("-c", script).split()
        digests[used] = digest
        if used != name:
            break
    assert "baseline" in digests
    assert len(set(digests.values())) == 1, digests


@posix_only
def test_a_forked_child_can_fit_and_predict():
    script = """
if os.fork() == 0:
    signal.alarm(120)
    os._exit(0 if np.array_equal(model.fit(X, y).predict_proba(X), before) else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python("-c", PRELUDE + script) == "0\n"


@posix_only
def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_model():
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
try:
    model.set_params(n_estimators=1_000_000, max_depth=8).fit(X, y)
except KeyboardInterrupt:
    print(len(model), np.array_equal(model.predict_proba(X), before))
"""
    assert run_python("-c", PRELUDE + script) == "5 True\n"


@posix_only
def test_ctrl_c_stops_every_long_call_on_a_model():
    # A handler that runs only once a call has ended never meets the same instruction twice.
    script = """
places = []
def on_alarm(_, frame):
    places.append((frame.f_code, frame.f_lasti))
    if places[-3:] == [places[-1]] * 3:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.001)
signal.signal(signal.SIGALRM, on_alarm)

model.set_params(n_estimators=3_000, max_depth=4, calibration="none").fit(X[:500], y[:500])
many = np.broadcast_to(X[0], (20_000_000, 10))
calls = [
    lambda: model.predict(many),
    lambda: model.shap_values(X),
    lambda: model.diagnose(X, y),
    lambda: model.report(X, y, os.devnull),
]
for call in calls:
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    try:
        call()
    except KeyboardInterrupt:
        print("stopped")
signal.signal(signal.SIGALRM, signal.SIG_IGN)
"""
    assert run_python("-c", PRELUDE + script) == "stopped\n" * 4


def test_other_threads_run_during_a_fit():
    X, y = classes_data(20_000)
    model = AdaBoostClassifier(n_estimators=1_000, max_depth=3, n_jobs=1, calibration="none")
    fitting, sightings = threading.Thread(target=model.fit, args=(X, y)), 0
    fitting.start()
    while fitting.is_alive():
        # A thread that held the GIL could be seen only on its way into the engine and out.
        frame = sys._current_frames().get(fitting.ident)
        sightings += frame is not None and "_engine.fit(" in line_of(frame)
        fitting.join(0.001)
    assert sightings > 10


def line_of(frame):
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def test_fits_in_several_threads_give_one_model():
    X, y = classes_data(20_000)
    with ThreadPoolExecutor(4) as pool:
        models = pool.map(lambda _: AdaBoostClassifier(max_depth=2).fit(X, y), range(8))
    assert len(set(map(saved_bytes, models))) == 1


@pytest.mark.parametrize("depth", [1, 3])
def test_one_thread_and_two_save_the_same_bytes(depth):
    X, y = classes_data(100_000, columns=12)
    models = (AdaBoostClassifier(max_depth=depth, n_jobs=threads).fit(X, y) for threads in (1, 2))
    assert len(set(map(saved_bytes, models))) == 1


def test_a_parallel_grid_search_equals_a_serial_one():
    X, y = classes_data(2_000)
    grid = {"max_depth": [1, 2], "learning_rate": [0.5, 1.0]}
    searches = (GridSearchCV(AdaBoostClassifier(), grid, cv=2, n_jobs=jobs) for jobs in (1, -1))
    assert_array_equal(*(search.fit(X, y).cv_results_["mean_test_score"] for search in searches))


def test_the_command_imports_neither_numpy_nor_scikit_learn():
    script = """
import sys
from stumpwise.__main__ import main
sys.argv[1:] = ["--version"]
main()
print({"numpy", "sklearn"} & set(sys.modules))
"""
    assert run_python("-c", script) == f"stumpwise {stumpwise.__version__}\nset()\n"
