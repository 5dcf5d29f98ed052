"""Each finding fires when it should and not otherwise, and its advice can be followed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1, make_hastie_10_2, make_moons
from sklearn.metrics import log_loss, mean_squared_error, precision_recall_curve
from sklearn.tree import DecisionTreeClassifier

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import no_warnings


def separable(rows=2000, flipped=0.0, seed=0, shape="plane"):
    """Two classes with a gap between them, and which rows have had their label flipped."""
    rng = np.random.default_rng(seed)
    wrong = rng.permutation(rows) < flipped * rows
    if shape == "moons":
        X, y = make_moons(rows, noise=0.08, random_state=seed)
        return X, y ^ wrong, wrong
    X = rng.normal(size=(rows, 5))
    side = X[:, 0] + X[:, 1] > 0
    X[side, :2] += 0.5
    return X, side ^ wrong, wrong


def rare(rows=20_000, seed=0):
    """About 1 row in 100 is positive, and the best ROC AUC is about 0.87."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, rng.random(rows) < 1 / (1 + np.exp(6 - 1.7 * X[:, 1]))


def finding_of(kind, model, X, y, **options):
    (finding,) = (found for found in model.diagnose(X, y, **options) if found.kind == kind)
    return finding


def kinds(model, X, y, **options):
    return {finding.kind for finding in model.diagnose(X, y, **options)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["plane", "moons"])
@pytest.mark.parametrize("rounds", [50, 200])
def test_flipped_labels_are_the_heaviest_rows_and_a_finding_says_so(rounds, shape, seed):
    X, y, wrong = separable(flipped=0.05, seed=seed, shape=shape)
    model = AdaBoostClassifier(n_estimators=rounds).fit(X, y)
    heaviest = np.argsort(-model.boosted_weights(X, y))[:100]
    assert wrong[heaviest].mean() >= 0.8
    diagnosis = model.diagnose(X, y)
    (finding,) = (finding for finding in diagnosis if finding.kind == "heavy_rows")
    assert "wrong labels" in finding.message
    assert wrong[diagnosis.suspects].mean() >= 0.8


@pytest.mark.parametrize("rounds", [10, 50, 400])
@pytest.mark.parametrize("shape", ["plane", "moons"])
def test_heavy_rows_is_silent_on_clean_labels(shape, rounds):
    X, y, _ = separable(shape=shape)
    assert "heavy_rows" not in kinds(AdaBoostClassifier(n_estimators=rounds).fit(X, y), X, y)


@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
@pytest.mark.filterwarnings("ignore:The fit ended worse")
def test_heavy_rows_finds_a_regressors_outliers(algorithm):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    model = AdaBoostRegressor(algorithm=algorithm, learning_rate=0.1)
    assert "heavy_rows" not in kinds(model.fit(X, y), X, y)
    y[::50] += 200
    assert "heavy_rows" in kinds(model.fit(X, y), X, y)
    assert set(model.diagnose(X, y).suspects[:20]) <= set(range(0, 2000, 50))


def test_validation_turned():
    X, y, _ = separable(3000, flipped=0.2)
    rows, held_out = (X[:500], y[:500]), (X[500:], y[500:])
    overfit = AdaBoostClassifier(
        n_estimators=200, max_depth=3, algorithm="logit", calibration="none"
    )
    diagnosis = overfit.fit(*rows).diagnose(*rows, eval_set=held_out)
    (finding,) = (finding for finding in diagnosis if finding.kind == "validation_turned")
    assert f"round {diagnosis.history['held_out_loss'].argmin() + 1}," in finding.message
    assert "validation_turned" not in kinds(overfit, *rows)
    assert "validation_turned" in kinds(overfit.set_params(early_stopping=True).fit(*rows), *rows)

    X, y = make_hastie_10_2(3000, random_state=0)
    model = AdaBoostClassifier().fit(X[:2000], y[:2000])
    assert "validation_turned" not in kinds(model, X[2000:], y[2000:])


def test_near_chance_and_no_better_than_guessing():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert "near_chance" in kinds(AdaBoostClassifier().fit(X, y), X, y)
    for kind in (AdaBoostClassifier, AdaBoostRegressor):
        unrelated = kind().fit(X[:4000], y[:-4001:-1])
        assert "no_better_than_guessing" in kinds(unrelated, X[4000:], y[:2000])
    assert not {"near_chance", "no_better_than_guessing"} & kinds(
        AdaBoostClassifier(max_depth=3).fit(X[:4000], y[:4000]), X[4000:], y[4000:]
    )


def test_training_loss_rose():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(500, 1))
    model = AdaBoostRegressor(n_estimators=200, loss="exponential", learning_rate=0.1)
    skewed = 3 * X[:, 0] + rng.lognormal(size=500)
    assert "training_loss_rose" in kinds(model.fit(X, skewed), X, skewed)
    assert "training_loss_rose" not in kinds(model.fit(X, X[:, 0]), X, X[:, 0])


def test_still_improving():
    X, y = make_hastie_10_2(3000, random_state=0)
    assert "still_improving" in kinds(
        AdaBoostClassifier().fit(X[:2000], y[:2000]), X[2000:], y[2000:]
    )
    assert "still_improving" in kinds(AdaBoostClassifier().fit(X, y), X, y)
    assert "still_improving" not in kinds(AdaBoostClassifier(max_depth=3).fit(X, y), X, y)
    X, y, _ = separable(3000, flipped=0.1)
    model = AdaBoostClassifier(n_estimators=400).fit(X[:2000], y[:2000])
    assert "still_improving" not in kinds(model, X[2000:], y[2000:])


def test_never_predicted():
    X, y = np.arange(90.0)[:, None], np.repeat(["a", "b", "c"], [40, 40, 10])
    findings = AdaBoostClassifier(n_estimators=1).fit(X, y).diagnose(X, y)
    (finding,) = (finding for finding in findings if finding.kind == "never_predicted")
    assert finding.message.endswith(': "c".')
    assert "never_predicted" not in kinds(AdaBoostClassifier().fit(X, y), X, y)


@pytest.mark.parametrize(
    "params", [{}, {"class_weight": "balanced"}, {"algorithm": "logit"}], ids=str
)
@pytest.mark.parametrize("rare_label", [0, 1])
def test_a_sound_model_of_a_rare_class_is_not_called_noise(rare_label, params):
    X, y = rare()
    y = np.where(y, rare_label, 1 - rare_label)
    model = AdaBoostClassifier(**params).fit(X[:12_000], y[:12_000])
    diagnosis = model.diagnose(X[:12_000], y[:12_000], eval_set=(X[12_000:], y[12_000:]))
    assert diagnosis.metrics["roc_auc"] > 0.8
    assert {finding.kind for finding in diagnosis} <= {"never_predicted", "validation_turned"}
    assert rare_label not in y[diagnosis.suspects]


def test_a_rare_class_that_is_never_predicted_gets_the_threshold_of_the_best_f1():
    X, y = rare(6000)
    model = AdaBoostClassifier(algorithm="logit", learning_rate=0.05, min_samples_leaf=500).fit(
        X, y
    )
    finding = finding_of("never_predicted", model, X, y)
    precision, recall, thresholds = precision_recall_curve(y, model.predict_proba(X)[:, 1])
    best = np.argmax(precision * recall / np.maximum(precision + recall, 1e-300))
    assert f"about {thresholds[best]:.3g} finds {recall[best]:.1%}" in finding.advice
    assert finding.settings == {}


@pytest.mark.parametrize("is_right", [False, True])
def test_one_stray_prediction_does_not_hide_a_class_that_is_never_found(is_right):
    X, y = np.zeros((400, 1)), np.arange(400) % 10 == 0
    X[0] = 1
    model = AdaBoostClassifier(n_estimators=1).fit(X, y)
    assert model.predict(X).sum() == 1
    y[0] = is_right
    assert "at most 5.0% of the rows" in finding_of("never_predicted", model, X, y).message


def test_a_curve_that_rests_on_a_few_mistakes_is_no_finding():
    X, y, _ = separable(1300)
    y[300:304] ^= True
    model = AdaBoostClassifier(algorithm="logit", calibration="none").fit(X[:300], y[:300])
    diagnosis = model.diagnose(X[:300], y[:300], eval_set=(X[300:], y[300:]))
    losses = diagnosis.history["held_out_loss"]
    assert losses[-1] > 1.2 * losses.min()
    assert list(diagnosis) == []


def test_a_sound_run_of_stumps_is_not_called_near_chance():
    X, y = make_classification(3000, 8, flip_y=0.1, random_state=0)
    model = AdaBoostClassifier(n_estimators=300).fit(X, y)
    assert np.mean(model.estimator_errors_ > 0.475) > 0.5
    assert "near_chance" not in kinds(model, X, y)


def test_a_fit_that_runs_out_of_rounds_is_told_to_go_on():
    X, y = make_hastie_10_2(3000, random_state=0)
    went_back = 0
    for rounds in range(40, 60):
        model = AdaBoostClassifier(n_estimators=rounds, early_stopping=True).fit(X, y)
        went_back += len(model) < rounds
        assert kinds(model, X, y) == {"still_improving"}
        assert finding_of("still_improving", model, X, y).settings == {"n_estimators": 4 * rounds}
    assert went_back


def test_a_model_that_is_worse_than_a_constant_on_its_own_rows_is_named():
    X, y, _ = separable(1000, flipped=0.2)
    model = AdaBoostClassifier(algorithm="logit", learning_rate=0.1).fit(X, y)
    assert "worse_than_guessing" not in kinds(model, X, y)
    # The leaves recognise the rows by their features alone.
    finding = finding_of("worse_than_guessing", model, X, ~y)
    assert f"right on {model.score(X, ~y):.1%} of its own training rows" in finding.message


@pytest.mark.filterwarnings("ignore:The fit ended worse")
def test_a_few_points_below_a_very_common_class_is_worse_than_guessing():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    score = X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=5000)
    y = np.digitize(score, np.quantile(score, [0.92, 0.97, 0.99, 0.997]))
    model = AdaBoostClassifier(algorithm="SAMME.R", max_depth=3).fit(X, y)
    assert model.score(X, y) < 0.88
    settings = finding_of("worse_than_guessing", model, X, y).settings
    assert model.set_params(**settings).fit(X, y).score(X, y) > 0.92


def test_sample_weights_that_trade_accuracy_away_are_not_called_worse_than_guessing():
    X, y = rare(6000)
    model = AdaBoostClassifier().fit(X, y, np.where(y, 100, 1))
    assert model.score(X, y) < 0.95
    assert "worse_than_guessing" not in kinds(model, X, y)


def test_a_model_that_gets_most_of_its_own_rows_wrong_is_named():
    X, y = make_classification(
        1200, 8, n_informative=6, n_classes=10, n_clusters_per_class=1, random_state=0
    )
    model = AdaBoostClassifier().fit(X, y)
    finding = finding_of("underfitting", model, X, y)
    assert f"only {model.score(X, y):.1%}" in finding.message
    assert "underfitting" not in kinds(model.set_params(**finding.settings).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("kind", "classes"), [(AdaBoostClassifier, 2), (AdaBoostClassifier, 4), (AdaBoostRegressor, 4)]
)
def test_an_identifier_that_gives_the_target_away_is_named(kind, classes):
    X, y, wrong = separable(600, flipped=0.05)
    frame = pd.DataFrame(X).add_prefix("x").assign(ticket=1000 + 3 * np.arange(600))
    in_order = np.where(wrong, y, np.arange(600) * classes // 600)
    shuffled = np.random.default_rng(0).permutation(600)
    rows = frame.iloc[shuffled], in_order[shuffled]
    assert '"ticket"' in finding_of("target_leakage", kind().fit(*rows), *rows).message
    assert "target_leakage" not in kinds(kind(max_depth=4).fit(frame, y), frame, y)


def test_a_copy_of_the_target_is_named():
    X, y = make_classification(500, 5, flip_y=0.2, random_state=0)
    frame = pd.DataFrame(X).add_prefix("x").assign(refunded=np.where(y, "yes", "no"))
    model = AdaBoostClassifier().fit(frame, y)
    assert '"refunded"' in finding_of("target_leakage", model, frame, y).message


def test_outliers_alone_do_not_make_a_robust_model_look_like_guessing():
    X, y = make_friedman1(1500, 5, random_state=0)
    y[::100] += 500
    model = AdaBoostRegressor(algorithm="gradient", loss="huber", learning_rate=0.1)
    model.set_params(min_samples_leaf=30).fit(X, y)
    assert model.score(X, y) < 0.05
    assert "no_better_than_guessing" not in kinds(model, X, y)


def test_the_scores_of_a_custom_loss_are_not_compared_with_the_target():
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = np.random.default_rng(1).poisson(100 * np.exp(0.3 * X[:, 0]))
    model = AdaBoostRegressor(algorithm="gradient", learning_rate=0.1)
    model.set_params(loss=lambda y, scores: (np.exp(scores) - y, np.exp(scores)))
    model.fit(X[:600], y[:600])
    assert kinds(model, X[:600], y[:600], eval_set=(X[600:], y[600:])) == {"raw_scores"}


STARTS = [
    AdaBoostClassifier(n_estimators=200),
    AdaBoostClassifier(criterion="entropy", weight_bounds=(0, 50), calibration="sklearn"),
    AdaBoostClassifier(algorithm="real", weight_trimming=0.05, max_leaf_nodes=3),
    AdaBoostClassifier(algorithm="gradient", loss="exponential", learning_rate_decay=0.999),
    AdaBoostClassifier(early_stopping=True, tol=0.01, n_iter_no_change=3, validation_fraction=0.2),
    AdaBoostClassifier(early_stopping=True, scoring="accuracy", time_ordered=True),
    AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), warm_start=True),
    AdaBoostRegressor(loss="square"),
    AdaBoostRegressor(algorithm="gradient", loss="huber"),
]


@pytest.mark.parametrize("rows", [600, 2500])
@pytest.mark.parametrize("start", STARTS, ids=str)
def test_advice_is_valid_as_it_is_printed_and_lowers_the_loss(start, rows):
    if is_classifier(start):
        X, y, _ = separable(rows + 3000, flipped=0.05, shape="moons")
    else:
        X, y = make_friedman1(rows + 3000, 5, noise=1, random_state=0)
        y[:rows:50] += 40
    train, test = (X[:rows], y[:rows]), (X[rows:], y[rows:])

    def loss(model):
        if is_classifier(model):
            return log_loss(test[1], model.predict_proba(test[0]))
        return mean_squared_error(test[1], model.predict(test[0]))

    model = clone(start).fit(*train)
    finding = next(finding for finding in model.diagnose(*train) if finding.settings)
    printed = eval(f"dict({finding.advice.partition('Fit again with: ')[2]})")
    assert printed == finding.settings
    before = loss(model)
    with no_warnings():
        assert loss(model.set_params(**finding.settings).fit(*train)) < before
