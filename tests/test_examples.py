import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

#: What each example sets out to show, in terms of its own variables.
CLAIMS = {
    "step_by_step": lambda ran: ran["model"].score(ran["X"], ran["y"]) == 1,
    "wrong_labels": lambda ran: ran["flipped"][ran["suspects"]].sum() >= 36,
    "lending": lambda ran: (
        ran["card_auc"] > ran["model_auc"] - 0.02 > 0.7 and ran["cost"] < ran["cost_of_likeliest"]
    ),
    "rounds_and_rate": lambda ran: ran["errors"].argmin() > 100,
    "beside_other_ensembles": lambda ran: ran["clean"] < ran["wrong"],
    "haar_features": lambda ran: ran["model"].score(ran["X_test"], ran["y_test"]) >= 0.9,
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example_shows_what_it_claims(path, tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    assert CLAIMS[path.stem](runpy.run_path(str(path)))
    plt.close("all")
