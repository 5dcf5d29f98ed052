"""The optional libraries. scripts/test-integrations installs them."""

import copy
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from export_cases import CLASSIFIERS, LABELS, REGRESSORS, awkward_table, fitted
from runtimes import as_numbers, for_lightgbm
from scipy.special import expit, softmax
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostClassifierCV, GradientBoostingClassifier
from support import classes_data, numbers_data


def library(name):
    return pytest.importorskip(name, reason=f"scripts/test-integrations installs {name}")


def test_the_state_is_plain_data_and_a_copy_shares_the_model():
    model, (frame, _) = fitted("SAMME", 2, 3), awkward_table()
    assert model.estimators_
    types = {type(value) for value in model.__getstate__().values()}
    assert types <= {type(None), bool, int, float, str, bytes, np.ndarray}
    assert (pickle.loads(pickle.dumps(model)).predict(frame) == model.predict(frame)).all()
    assert copy.copy(model)._model is model._model


def test_skops_needs_to_trust_only_our_classes():
    skops, (frame, score) = library("skops.io"), awkward_table()
    search = AdaBoostClassifierCV({"n_estimators": [5], "max_depth": [1, 2]}).fit(frame, score > 7)
    for model in (fitted("SAMME", 4, 4), fitted("R2", 0, 4), fitted("gbm", 4, 4), search):
        own = {type(model), type(getattr(model, "best_estimator_", model))}
        trusted = sorted(f"{each.__module__}.{each.__name__}" for each in own)
        data = skops.dumps(model)
        assert skops.get_untrusted_types(data=data) == trusted
        loaded = skops.loads(data, trusted=trusted)
        np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


def run_converted(model, X, **options):
    skl2onnx = library("skl2onnx")
    stumpwise.register_skl2onnx()
    graph = skl2onnx.to_onnx(model, X[:1], **options)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    inputs = {"X": X} if isinstance(X, np.ndarray) else {name: X[[name]].to_numpy() for name in X}
    signature = [(each.name, each.type, each.shape) for each in session.get_outputs()]
    return signature, session.run(None, inputs)


@pytest.mark.parametrize(
    "options", [{}, {"options": {"zipmap": False, "output_class_labels": True}, "target_opset": 11}]
)
@pytest.mark.parametrize("labels", [np.array([3, 5]), LABELS[:3]], ids=str)
def test_a_pipeline_converts_as_with_scikit_learns_classifier(labels, options):
    X, y = classes_data(classes=len(labels))
    X, y = X.astype(np.float32), labels[y]
    theirs = make_pipeline(StandardScaler(), ensemble.AdaBoostClassifier()).fit(X, y)
    ours = make_pipeline(StandardScaler(), AdaBoostClassifier(max_depth=2)).fit(X, y)
    signature, (found, probabilities, *_) = run_converted(ours, X, **options)
    assert signature == run_converted(theirs, X, **options)[0]
    if not options:
        probabilities = [[row[label] for label in ours.classes_.tolist()] for row in probabilities]
    np.testing.assert_array_equal(found, ours.predict(X))
    np.testing.assert_allclose(probabilities, ours.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REGRESSORS)
def test_a_pipeline_converts_as_with_scikit_learns_regressor(name, dtype):
    X, y = numbers_data()
    X = X.astype(dtype)
    theirs = make_pipeline(StandardScaler(), ensemble.AdaBoostRegressor()).fit(X, y)
    ours = make_pipeline(StandardScaler(), clone(REGRESSORS[name])).fit(X, abs(y))
    signature, (found,) = run_converted(ours, X)
    # skl2onnx's own graph for float64 is not valid.
    assert dtype is np.float64 or signature == run_converted(theirs, X)[0]
    np.testing.assert_allclose(found[:, 0], ours.predict(X), rtol=1e-6, atol=1e-5)


def test_frames_convert_with_an_encoder_or_without():
    frame, score = awkward_table()
    frame = frame.iloc[:, [0, 2]].set_axis(["size", "town"], axis=1).dropna()
    frame, y = frame.astype({"town": object}), score[frame.index] > 7
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["size"]))
    search = AdaBoostClassifierCV({"n_estimators": [9], "max_depth": [2]})
    for model in (
        make_pipeline(encoder, AdaBoostClassifier()),
        GradientBoostingClassifier(),
        search,
    ):
        _, (_, found) = run_converted(model.fit(frame, y), frame, options={"zipmap": False})
        np.testing.assert_allclose(found, model.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_explanation_adds_up_to_the_log_odds(name, classes):
    library("shap")
    model, frame = fitted(name, classes, 3), awkward_table()[0][:40]
    explanation = model.shap_explanation(frame)
    sums = explanation.values.sum(axis=1) + explanation.base_values
    found = expit(np.column_stack([-sums, sums])) if classes == 2 else softmax(sums, axis=1)
    np.testing.assert_allclose(found, model.predict_proba(frame), atol=1e-12)


def test_shap_draws_an_explanation_of_every_kind_of_column():
    shap, pyplot = library("shap"), library("matplotlib.pyplot")
    frame = awkward_table()[0].replace({"$@ %s": "unseen"})
    numbers = fitted("squares", 0, 4).shap_explanation(frame[frame.columns[::-1]])
    sums = numbers.values.sum(axis=1) + numbers.base_values
    np.testing.assert_allclose(sums, fitted("squares", 0, 4).predict(frame))
    np.testing.assert_allclose(numbers.data[:, 5].astype(float), as_numbers(frame["joined"]))
    for explanation in (numbers, fitted("gentle", 4, 4).shap_explanation(frame)[:, :, 1]):
        axes = shap.plots.beeswarm(explanation, show=False)
        assert {label.get_text() for label in axes.get_yticklabels()} == set(frame)
        pyplot.close("all")
        shap.plots.waterfall(explanation[0], show=False)
        for name in frame:
            shap.plots.scatter(explanation[:, name], show=False)
            pyplot.close("all")


@pytest.mark.parametrize(
    ("name", "classes"),
    [("SAMME", 2), ("gentle", 4), ("gbm", 4), *((name, 0) for name in REGRESSORS if name != "R2")],
)
@pytest.mark.parametrize("depth", [1, 4])
def test_other_tools_read_the_lightgbm_file(tmp_path, name, classes, depth):
    shap, treelite, lightgbm = library("shap"), library("treelite"), library("lightgbm")
    model, frame = fitted(name, classes, depth), awkward_table()[0][:100]
    model.to_lightgbm(path := tmp_path / "model.txt")
    rows = for_lightgbm(frame)
    found = shap.TreeExplainer(lightgbm.Booster(model_file=path)).shap_values(rows)
    np.testing.assert_allclose(found, model.shap_explanation(frame).values, atol=1e-6)
    for column in rows.select_dtypes("category"):
        names = sorted(map(str, rows[column].cat.categories))
        rows[column] = [
            names.index(str(cell)) if cell == cell else np.nan for cell in rows[column].array
        ]
    found = treelite.gtil.predict(treelite.frontend.load_lightgbm_model(path), rows.to_numpy())[
        :, 0
    ]
    expected = model.predict_proba(frame) if classes else model.predict(frame)[:, None]
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], atol=1e-9)
