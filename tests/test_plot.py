import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import make_friedman1, make_moons

from stumpwise import AdaBoostClassifier, AdaBoostRegressor, plot

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def every_figure_can_be_drawn():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def moons():
    X, y = make_moons(400, noise=0.3, random_state=0)
    # Between dollar signs, matplotlib would fail to read these as formulas.
    frame = pd.DataFrame(X, columns=["$^$", "b"]).assign(
        town=np.where(X.sum(axis=1) > 1, "$_$", "Ely")
    )
    labels = np.take(["$^^$", "_yes"], y)
    return AdaBoostClassifier().fit(frame[:300], labels[:300]), frame, labels


def lines(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_mark_the_best_round(moons):
    model, X, y = moons
    given = plt.subplots()[1]
    assert plot.curves(model, X[:300], y[:300], eval_set=(X[300:], y[300:]), ax=given) is given
    best = lines(given)["held-out"][1].argmin() + 1
    assert legend(given) == ["training", "held-out", f"best: round {best}"]
    errors = lines(plot.curves(model, X[300:], y[300:], metric="error"))["held-out"][1]
    np.testing.assert_allclose(1 - errors, list(model.staged_score(X[300:], y[300:])))


def test_rounds_shows_the_history(moons):
    ax, history = plot.rounds(moons[0]), moons[0].history_
    np.testing.assert_array_equal(lines(ax)["each tree"][1], history["error"])
    np.testing.assert_array_equal(lines(ax)["bound on training error"][1], history["error_bound"])
    np.testing.assert_array_equal(ax.figure.axes[1].lines[0].get_ydata(), history["vote"])


def test_margins_and_weights_show_their_distributions(moons):
    model, X, y = moons
    margins, shares = lines(plot.margins(model, X, y))["round 50"]
    expected = np.sort(model.margins(X, y))[np.maximum(np.rint(shares * 400).astype(int) - 1, 0)]
    assert np.mean(np.isclose(margins, expected)) > 0.9
    rows, held = lines(plot.weights(model, X, y))["after the last round"]
    running = np.cumsum([0, *np.sort(model.boosted_weights(X, y))[::-1]])
    np.testing.assert_allclose(held, running[np.rint(rows * 400).astype(int)])


def test_reliability_is_scikit_learns_calibration_curve(moons):
    from sklearn.calibration import calibration_curve

    model, X, y = moons
    observed, predicted = calibration_curve(y == "_yes", model.predict_proba(X)[:, 1], n_bins=10)
    np.testing.assert_allclose(
        lines(plot.reliability(model, X, y))["held-out rows"], [predicted, observed]
    )


def test_roc_and_precision_recall_are_scikit_learns_curves(moons):
    model, X, y = moons
    X, y = X[300:], y[300:]
    truth, scores = y == "_yes", model.predict_proba(X)[:, 1]
    curve = metrics.roc_curve(truth, scores, drop_intermediate=False)[:2]
    name = f"held-out (AUC {metrics.roc_auc_score(truth, scores):.3f})"
    np.testing.assert_allclose(lines(plot.roc(model, X, y))[name], curve)
    area = metrics.average_precision_score(truth, scores)
    recall, precision = lines(plot.precision_recall(model, X, y))[f"held-out (AP {area:.3f})"]
    assert np.diff(recall) @ precision[1:] == pytest.approx(area)
    with pytest.raises(ValueError, match="two classes or more"):
        plot.roc(model, X[truth], y[truth])


def test_of_many_classes_the_hardest_get_a_curve():
    X = np.random.default_rng(0).normal(size=(700, 2))
    y = np.digitize(X.sum(axis=1), np.linspace(-2, 2, 6))
    model = AdaBoostClassifier().fit(X, y)
    areas = metrics.average_precision_score(np.eye(7)[y], model.predict_proba(X), average=None)
    expected = [f"{label} (AP {areas[label]:.3f})" for label in np.argsort(areas)[:5]]
    assert legend(plot.precision_recall(model, X, y)) == expected


def test_importances_are_ranked_bars(moons):
    model = moons[0]
    for kind, values in [
        ("impurity", model.feature_importances_),
        ("count", model.feature_counts_),
    ]:
        ax, order = plot.importances(model, kind=kind, top=2), np.argsort(-values)[:2]
        assert [bar.get_width() for bar in ax.patches] == values[order].tolist()
        assert [name.get_text() for name in ax.get_yticklabels()] == model.feature_names_in_[
            order
        ].tolist()


def test_step_functions_get_a_panel_each(moons):
    model = moons[0]
    functions, _ = model.step_functions()
    assert len(plot.step_functions(model)) == len(functions) >= 2
    heights = plot.step_functions(model, "b").lines[-1].get_ydata()
    np.testing.assert_array_equal(heights[::2], functions[1]["steps"])
    with pytest.raises(ValueError, match="no feature 'c'"):
        plot.step_functions(model, "c")


def test_the_boundary_is_that_of_the_round_asked_for():
    X, y = make_moons(200, noise=0.3, random_state=0)
    ax = plot.decision_boundary(AdaBoostClassifier().fit(X, y), X, y, features=(1, 0), round=5)
    early = AdaBoostClassifier(n_estimators=5).fit(X, y)
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    across, up = np.meshgrid(np.linspace(left, right, 300), np.linspace(bottom, top, 300))
    is_orange = image[:, :, 0] > image[:, :, 2]
    np.testing.assert_array_equal(
        is_orange.ravel(), early.predict(np.c_[up.ravel(), across.ravel()])
    )
    ratios = ax.collections[0].get_sizes() / np.sort(early.boosted_weights(X, y))[::-1]
    np.testing.assert_allclose(ratios, ratios[0])


def test_the_boundary_takes_frames_and_names_what_it_cannot_draw(moons):
    model, X, y = moons
    assert legend(plot.decision_boundary(model, X, y)) == ["$^^$", "_yes"]
    with pytest.raises(ValueError, match="features that hold numbers"):
        plot.decision_boundary(model, X, y, features=("b", "town"))
    with pytest.raises(ValueError, match="round must be from 1 to the model's 50"):
        plot.decision_boundary(model, X, y, round=51)


@pytest.mark.parametrize(
    "name", ["curves", "margins", "weights", "reliability", "decision_boundary"]
)
def test_regressors_have_the_same_plots(name):
    X, y = make_friedman1(300, random_state=0)
    assert getattr(plot, name)(AdaBoostRegressor(n_estimators=9).fit(X, y), X, y).has_data()
