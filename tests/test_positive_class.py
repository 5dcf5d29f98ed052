"""Every place that gives an average precision gives that of the same class, and names it."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from stumpwise import AdaBoostClassifier, AdaBoostClassifierCV

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(3000, 2)), columns=["a", "b"])
RISK = X.a + RNG.normal(size=3000)
TRAIN, TEST = np.arange(2000), np.arange(2000, 3000)
#: The labels of each case, and its positive class.
CASES = {
    "rare and first": (np.where(RISK > 2.4, "fraud", "ok"), "fraud"),
    "rare and second": (np.where(RISK > 2.4, "stolen", "ok"), "stolen"),
    "neither rare": (np.where(RISK > 0.7, "fraud", "ok"), "ok"),
}
pytestmark = pytest.mark.parametrize(("y", "positive"), CASES.values(), ids=CASES)


def expected(model, y, positive):
    scores = model.predict_proba(X.iloc[TEST])[:, list(model.classes_).index(positive)]
    return average_precision_score(y[TEST] == positive, scores)


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "stumpwise", *words], encoding="utf-8")


def test_the_metrics_the_report_and_the_command(y, positive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = AdaBoostClassifier(n_estimators=10).fit(X.iloc[TRAIN], y[TRAIN])
    precision = expected(model, y, positive)
    model.save("model.json")
    X.assign(y=y).iloc[TEST].to_csv("test.csv", index=False)
    evaluate = ["evaluate", "model.json", "test.csv", "--target", "y"]
    diagnosis = model.diagnose(X.iloc[TEST], y[TEST])
    for metrics in (diagnosis.metrics, json.loads(command(*evaluate, "--json"))):
        assert metrics["positive_class"] == positive
        assert metrics["average_precision"] == pytest.approx(precision)
    assert f"average_precision for {positive} " in command(*evaluate)
    model.report(X.iloc[TEST], y[TEST], "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"Average precision for {positive}" in page and f">{precision:.3f}<" in page
    tune = ["tune", "test.csv", "--target", "y", "--grid", "n_estimators=2"]
    assert f"precision for {positive} " in command(*tune, "--scoring", "average_precision")


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_search(y, positive, class_weight):
    params = {"scoring": "average_precision", "class_weight": class_weight}
    search = AdaBoostClassifierCV({"n_estimators": [10]}, cv=[(TRAIN, TEST)], **params).fit(X, y)
    alone = AdaBoostClassifier(n_estimators=10, class_weight=class_weight)
    assert search.positive_class_ == positive
    precision = expected(alone.fit(X.iloc[TRAIN], y[TRAIN]), y, positive)
    assert search.best_score_ == pytest.approx(precision)


def test_early_stopping(y, positive):
    model = AdaBoostClassifier(n_estimators=10, early_stopping=True, scoring="average_precision")
    model.fit(X.iloc[TRAIN], y[TRAIN], X_val=X.iloc[TEST], y_val=y[TEST])
    best = 1 - min(model.history_["validation_loss"])
    assert best == pytest.approx(expected(model, y, positive))
