"""Each export, run by its own program, predicts as the model does."""

import re
import sqlite3
from functools import cache

import duckdb
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from export_cases import (
    CLASSIFIERS,
    LABELS,
    REGRESSORS,
    TOWNS,
    assert_agrees,
    awkward_table,
    fitted,
    hard_rows,
    thresholds_of,
)
from runtimes import compile_c, for_lightgbm, load_header
from sklearn.naive_bayes import GaussianNB

from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
    GradientBoostingClassifier,
    _engine,
    load,
)
from support import classes_data, into_classes

DATABASES = ["duckdb", "sqlite", "postgresql"]
DEEP = {"n_estimators": 1, "max_depth": 12}


@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (2, 3), (4, 1), (4, 4)])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_agrees(runtime, name, classes, depth):
    model = fitted(name, classes, depth)
    assert_agrees(runtime, model, hard_rows(model, awkward_table()[0]))


@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_agrees(runtime, name, depth):
    model = fitted(name, 0, depth)
    rows = hard_rows(model, awkward_table()[0])
    if (name, runtime.name) == ("R2", "lightgbm"):
        with pytest.raises(ValueError, match="LightGBM: R2 takes a weighted median"):
            runtime(model, rows)
    else:
        assert_agrees(runtime, model, rows)


@cache
def average_of_a_search(classes):
    frame, score = awkward_table()
    search = (AdaBoostClassifierCV if classes else AdaBoostRegressorCV)(cv=2)
    y = into_classes(score, classes or 2)
    return search.fit(frame, y).best_estimator_


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_average_of_a_search_agrees(runtime, classes):
    model = average_of_a_search(classes)
    assert model.stop_reason_ == "averaged"
    assert_agrees(runtime, model, awkward_table()[0])


def test_the_exponential_loss_of_gbm_agrees(runtime):
    frame, score = awkward_table()
    model = GradientBoostingClassifier(loss="exponential", n_estimators=9).fit(frame, score > 7)
    assert_agrees(runtime, model, frame[:100])


@pytest.mark.parametrize(("classes", "absent"), [(2, None), (2, 0), (4, None), (4, 1)])
def test_the_class_of_least_expected_cost_is_predicted(runtime, classes, absent):
    frame, score = awkward_table()
    y = into_classes(score, classes)
    costs = np.random.default_rng(0).uniform(1, 9, (classes, classes)) * (1 - np.eye(classes))
    # This would make a class that has no weight the cheapest of all.
    costs -= 20 * (np.arange(classes) == absent)
    model = AdaBoostClassifier(algorithm="real", n_estimators=12, cost_matrix=costs)
    model.fit(frame, y, y != absent)
    if runtime.name == "lightgbm":
        with pytest.warns(UserWarning, match="cannot hold cost_matrix"):
            _, probabilities = runtime(model, frame)
        np.testing.assert_allclose(probabilities, model.predict_proba(frame), atol=1e-12)
    else:
        assert_agrees(runtime, model, frame)
    is_likeliest = model.predict(frame) == model.predict_proba(frame).argmax(axis=1)
    assert absent not in model.predict(frame) and is_likeliest.all() == (absent == 0)


def test_the_cases_split_on_every_feature():
    assert fitted("gentle", 2, 1).feature_counts_.all()
    assert fitted("SAMME", 4, 4).feature_counts_.all()


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("scores", [(0, 1, 0), (0, 1, 1), (0, 0, 1), (0, 1, 2), (2, 0, 1)])
def test_a_boolean_and_its_gaps_may_fall_any_way(runtime, scores, depth):
    frame = pd.DataFrame({"flag": pd.array([False, True, None] * 5, "boolean"), "x": 0.0})
    model = AdaBoostRegressor(algorithm="gradient", n_estimators=3, max_depth=depth)
    assert_agrees(runtime, model.fit(frame, scores * 5), frame)


def test_dummies_and_many_categories(runtime):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": rng.integers(0, 70, 1400)}).map("c{}".format)
    y = frame["code"].map(dict(zip(frame["code"], rng.integers(0, 3, 1400), strict=True)))
    for table in (frame, pd.get_dummies(frame)):
        assert_agrees(
            runtime, AdaBoostClassifier(n_estimators=5, max_depth=3).fit(table, y), table[:200]
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("x", "y", "weights"),
    [
        ([0, 0, 0, 0], [0, 1, 1, 2], None),
        ([0, 0, 0, 0], [0, 0, 1, 1], None),
        ([0, 1, 2, 3], [5, 5, 5, 5], None),
        ([0, 1, 2, 3], [0, 0, 1, 1], [0, 0, 1, 1]),
        ([0, 1, 2, 3], [0, 0, 1, 1], [1, 1, 0, 0]),
        ([0, 1, 2, 3], [0, 1, 2, 2], [0, 1, 1, 1]),
        ([0, 1, 2, 3], [False, False, True, True], None),
        ([0, 1, 2, 3], [-1.0, -1.0, 3.0, 3.0], None),
    ],
)
def test_lone_leaves_ties_absent_classes_and_types_of_label(runtime, x, y, weights):
    frame = pd.DataFrame({"x": np.array(x, float)})
    assert_agrees(runtime, AdaBoostClassifier().fit(frame, y, weights), frame)


def test_a_probability_may_underflow(runtime):
    frame = pd.DataFrame({"x": np.arange(9.0)})
    model = AdaBoostClassifier(algorithm="SAMME.R", learning_rate=1.9, calibration="none")
    assert model.fit(frame, np.arange(9) // 3).predict_proba(frame).min() < 1e-300
    assert_agrees(runtime, model, frame)
    if runtime.name != "lightgbm":
        model.set_params(cost_matrix=1e-30 * (1 - np.eye(3))).fit(frame, np.arange(9) // 3)
        assert_agrees(runtime, model, frame)


def test_remembered_markers_are_missing_values(runtime, tmp_path):
    days = pd.to_datetime(["1900-01-01", "2020-01-01", "2021-01-01", "2022-01-01"])
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.choice([-99.9, 1, 2, 3], 80), "day": rng.choice(days, 80)})
    y = frame["x"].isin([-99.9, 3]) + 2 * frame["day"].isin(days[[0, 3]])
    frame.assign(y=y).to_csv(table := tmp_path / "table.csv", index=False)
    flags = ["--target=y", "--missing=-99.9", "--missing=1900-01-01", "--max-depth=2"]
    saved = tmp_path / "model.json"
    assert _engine.run_command(["stumpwise", "train", str(table), "-o", str(saved), *flags]) == 0
    assert load(saved).score(frame, y) == 1
    if runtime.name == "lightgbm":
        with pytest.raises(ValueError, match=r"takes -\d.* for a missing value"):
            runtime(load(saved), frame)
    else:
        assert_agrees(runtime, load(saved), frame)
    if runtime.name in ("duckdb", "postgresql"):
        assert_agrees(runtime, load(saved), frame.astype({"x": np.float32}))


def test_trees_may_be_very_deep(runtime):
    """One tree is a chain of 299 splits, and the other is full to a depth of 12."""
    chain = pd.DataFrame({"x": np.arange(300.0)})
    model = AdaBoostClassifier(n_estimators=1, max_depth=1000).fit(chain, np.arange(300) % 2)
    assert model[0].get_depth() > 200
    assert_agrees(runtime, model, chain)
    full = pd.DataFrame({"x": np.arange(4096.0)})
    model = AdaBoostRegressor(algorithm="gradient", **DEEP)
    assert model.fit(full, full["x"])[0].get_n_leaves() == 4096
    assert_agrees(runtime, model, full[::7])
    if runtime.name != "lightgbm":
        assert_agrees(runtime, AdaBoostRegressor(**DEEP).fit(full, full["x"]), full[::7])


@pytest.mark.parametrize("runtime", DATABASES, indirect=True)
def test_500_trees_of_depth_6_run_in_a_database(runtime):
    X, y = classes_data(1000, flip=0.2)
    frame = pd.DataFrame(X).add_prefix("x")
    model = AdaBoostClassifier(n_estimators=500, max_depth=6).fit(frame, y)
    assert len(model) == 500
    assert_agrees(runtime, model, hard_rows(model, frame, 50))


@pytest.mark.parametrize("runtime", DATABASES, indirect=True)
def test_more_trees_and_classes_than_one_sum_or_function_may_have(runtime):
    frame = pd.DataFrame({"x": np.arange(390.0), "z": np.arange(390.0) % 7})
    model = AdaBoostClassifier(n_estimators=5, max_depth=3).fit(
        frame, (frame["x"] // 3).map("c{}".format)
    )
    assert_agrees(runtime, model, frame[:60])
    model = AdaBoostRegressor(algorithm="gradient", n_estimators=1100, max_leaf_nodes=3)
    assert len(model.set_params(learning_rate=0.01).fit(frame, np.sin(frame["x"]))) == 1100
    assert_agrees(runtime, model, frame[:60])


@pytest.mark.parametrize("runtime", DATABASES, indirect=True)
def test_a_database_reads_thresholds_of_every_size_exactly(runtime):
    rng = np.random.default_rng(0)
    sizes = np.sort(rng.uniform(-1, 1, 600) * 10.0 ** rng.integers(-310, 308, 600))
    frame = pd.DataFrame({"x": sizes})
    model = AdaBoostRegressor(algorithm="gradient", n_estimators=1, max_depth=10)
    (thresholds,) = thresholds_of(model.fit(frame, np.arange(600.0)))
    assert len(thresholds) == 599
    rows = pd.DataFrame({"x": np.append(thresholds, np.nextafter(thresholds, np.inf))})
    assert_agrees(runtime, model, rows)


def test_postgresql_does_not_count_the_trees_as_work_to_compile(postgresql):
    """It compiles a query whose cost passes a limit, which for many trees takes minutes."""
    frame = pd.DataFrame({"x": np.arange(2000.0)})
    source = "WITH t AS (SELECT generate_series(1, 1000) AS x)"

    def cost(depth):
        model = AdaBoostRegressor(algorithm="gradient", n_estimators=5, max_depth=depth)
        query = model.fit(frame, np.sin(frame["x"] / 99)).to_sql("t", "postgresql")
        ((plan,),) = postgresql.execute(f"EXPLAIN (FORMAT JSON) {source} {query}").fetchone()
        return plan["Plan"]["Total Cost"]

    assert cost(8) == cost(4)


def test_nan_and_imported_gaps_are_missing_in_sql(postgresql):
    model = AdaBoostClassifier().fit(pd.DataFrame({"x": [np.nan, -5, 0, 5]}), list("aabb"))
    for dialect, database, gap in [
        ("duckdb", duckdb.connect(), "'NaN'::float8"),
        ("postgresql", postgresql, "'NaN'::float8"),
        ("sqlite", sqlite3.connect(":memory:"), "''"),
    ]:
        query = f"WITH t AS (SELECT {gap} AS x) {model.to_sql('t', dialect)}"
        assert database.execute(query).fetchone()[0] == "a"
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(query.replace(" AS x)", " AS other)"))


def test_a_query_has_the_columns_that_the_command_writes(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "id": list("abcd")})
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    for labels in (LABELS, [0.0, 0.0, 2.0, 2.0], [True, True, False, False]):
        model = AdaBoostClassifier().fit(frame[["x"]], labels)
        model.save(saved := tmp_path / "model.json")
        arguments = [saved, table, "--proba", "--id=id", "-o", out := tmp_path / "out.csv"]
        assert _engine.run_command(["stumpwise", "predict", *map(str, arguments)]) == 0
        found = duckdb.connect().execute(model.to_sql("frame", ids=["id"])).df()
        pd.testing.assert_frame_equal(found, pd.read_csv(out), check_dtype=False)


def test_stumps_become_one_step_function_for_each_feature(tmp_path):
    model = fitted("gentle", 2, 1)
    model.to_c(tmp_path / "model.h")
    model.to_lightgbm(tmp_path / "model.txt")
    assert len(model) == 40 and model.n_features_in_ == 8
    assert "#define STUMPWISE_TREES 8\n" in (tmp_path / "model.h").read_text()
    assert lightgbm.Booster(model_file=tmp_path / "model.txt").num_trees() == 8
    assert len(re.findall(r"CASE WHEN", model.to_sql("table"))) == 8


def test_onnx_has_an_input_for_each_feature(tmp_path):
    fitted("SAMME", 2, 3).to_onnx(tmp_path / "model.onnx", dtype="float32")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    types = ["float", "float", "string", "string", "float", "double", "double", "double"]
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        (name, f"tensor({kind})", ["rows", 1])
        for name, kind in zip(awkward_table()[0], types, strict=True)
    ]
    assert [each.name for each in session.get_outputs()] == ["label_", "probabilities"]


def test_a_header_keeps_names_as_text(tmp_path):
    model = fitted("SAMME", 4, 4)
    library = load_header(model, tmp_path)
    library.stumpwise_label.restype = library.stumpwise_feature_name.restype
    for name_of, names in [
        (library.stumpwise_feature_name, model.feature_names_in_),
        (library.stumpwise_label, model.classes_),
    ]:
        found = [name_of(at) for at in range(-1, len(names) + 1)]
        assert found == [None, *(name.encode() for name in names), None]
    assert [library.stumpwise_category(2, town.encode()) for town in sorted(TOWNS)] == [*range(8)]
    assert [library.stumpwise_category(4, name) for name in (b"false", b"true")] == [0, 1]
    assert np.isnan([library.stumpwise_category(at, b"Oslo") for at in (-1, 0, 2, 8)]).all()


def test_two_headers_share_a_program(tmp_path):
    for prefix, value in (("low", 2), ("high", 40)):
        model = AdaBoostRegressor().fit([[0], [1]] * 5, [0, value] * 5)
        model.to_c(tmp_path / f"{prefix}.h", prefix=prefix)
    source = """
        #include "low.h"
        #include "high.h"
        int both(void) {
            double row[LOW_FEATURES] = {1}, low, high;
            low_predict(row, &low);
            high_predict(row, &high);
            return (int)(low + high);
        }
    """
    assert compile_c(source, tmp_path).both() == 42


@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (2, 3), (4, 1), (4, 4)])
def test_lightgbm_finds_our_shap_values(tmp_path, classes, depth):
    frame, score = awkward_table()
    model = AdaBoostClassifier(algorithm="gradient", n_estimators=20, max_depth=depth)
    model.fit(frame, into_classes(score, classes), np.arange(len(frame)) % 3 + 1)
    model.to_lightgbm(tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    found = booster.predict(for_lightgbm(frame[:50]), pred_contrib=True, num_threads=1)
    ours = _engine.explanation(model._model, model._table(frame[:50]), 1)
    by_score = found.reshape(50, -1, frame.shape[1] + 1).transpose(0, 2, 1)
    np.testing.assert_allclose(by_score[:, :-1], ours["values"], atol=1e-6)
    np.testing.assert_allclose(by_score[0, -1], ours["baseline"], atol=1e-6)
    assert booster.dump_model()["feature_names"][:3] == ["size__cm_", "label", "owner_s_town"]


def test_lightgbm_gets_distinct_plain_names(tmp_path):
    frame = pd.DataFrame(np.eye(4), columns=["a b", "a_b", "a=b", ""])
    AdaBoostClassifier().fit(frame, [0, 0, 1, 1]).to_lightgbm(tmp_path / "model.txt")
    names = lightgbm.Booster(model_file=tmp_path / "model.txt").feature_name()
    assert names == ["a_b_", "a_b", "a_b__", "_"]


def test_another_learner_is_refused(runtime):
    frame = pd.DataFrame({"x": [0.0, 1, 5, 6]})
    with pytest.raises(ValueError, match=r"cannot export to \w+: the model boosted an estimator"):
        runtime(AdaBoostClassifier(GaussianNB()).fit(frame, [0, 0, 1, 1]), frame)
    model = GradientBoostingClassifier(init=GaussianNB(), n_estimators=2).fit(frame, [0, 0, 1, 1])
    with pytest.raises(ValueError, match="its init estimator"):
        runtime(model, frame)


@pytest.mark.parametrize(
    ("columns", "export", "message"),
    [
        ({"x": [1e-40, 3e-40]}, lambda m, path: m.to_lightgbm(path), '"x" is split at 2e-40'),
        ({"x": ["a\0b", "c"]}, lambda m, path: m.to_c(path), "has a NUL"),
        ({"x": [0, 1]}, lambda m, path: m.to_c(path, prefix="a b"), "prefix must be"),
        ({"": ["a", "b"]}, lambda m, path: m.to_onnx(path), "an empty name"),
        ({"x": ["a\0b", "c"]}, lambda m, _: m.to_sql("t"), "has a NUL"),
        ({"x": [0, 1]}, lambda m, _: m.to_sql(""), "an empty name"),
        ({"x": [0, 1]}, lambda m, _: m.to_sql("t", "mysql"), "duckdb, sqlite or postgresql"),
        ({"x": [0, 0], "X": [0, 1]}, lambda m, _: m.to_sql("t"), '"X" differs .* by letter case'),
    ],
)
def test_what_a_format_cannot_hold_is_refused_by_name(tmp_path, columns, export, message):
    model = AdaBoostClassifier().fit(pd.DataFrame(columns), [0, 1])
    with pytest.raises(ValueError, match=message):
        export(model, tmp_path / "exported")
    assert not (tmp_path / "exported").exists()
