"""Every release opens the models that earlier ones saved, and predicts as they did.

Run as a program, this saves the models that the current format lacks. It replaces nothing.
"""

import base64
import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from stumpwise._engine import parameter_schemas
from support import into_classes, mixed_frame, saved_bytes

FOLDER = Path(__file__).parent / "saved_models"
SUFFIXES = [".json", ".bin"]
TWO, THREE = ["no", "yes"], [10, 20, 30]

#: The labels, if any, and parameters that between them fill most of the format's fields.
MODELS = {
    "samme": (THREE, {"algorithm": "SAMME", "class_weight": {10: 2.0}}),
    "samme-binary": (TWO, {"algorithm": "SAMME", "calibration": "sklearn"}),
    "samme-r": (THREE, {"algorithm": "SAMME.R", "learning_rate": 0.5, "criterion": "entropy"}),
    "real": (THREE, {"algorithm": "real", "weight_bounds": (0, 3)}),
    "gentle": ([False, True], {"algorithm": "gentle", "early_stopping": True}),
    "gradient": (THREE, {"algorithm": "gradient", "subsample": 0.8, "max_features": 0.8}),
    "logit": (TWO, {"algorithm": "logit", "learning_rate_decay": 0.9}),
    # Enough rounds for some columns to be written with a dictionary.
    "samme-stumps": (TWO, {"algorithm": "SAMME", "n_estimators": 40, "max_depth": 1}),
    "costs": (THREE, {"algorithm": "real", "cost_matrix": [[0, 1, 2], [9, 0, 1], [9, 5, -1]]}),
    "r2": (None, {"algorithm": "R2", "loss": "square"}),
    "gradient-regression": (None, {"algorithm": "gradient", "loss": "huber", "random_state": 1}),
    "gbm": (THREE, {"algorithm": "gbm", "learning_rate": 0.3, "subsample": 0.8}),
    "gbm-poisson": (None, {"algorithm": "gbm", "loss": "poisson", "learning_rate": 0.3}),
}


def answers(model):
    rows = pd.read_csv(FOLDER / "rows.csv", parse_dates=["joined"])
    methods = ["predict", "predict_proba", "decision_function"]
    return {method: getattr(model, method)(rows) for method in methods if hasattr(model, method)}


def current_folder():
    model = AdaBoostClassifier().fit([[0], [1]], TWO)
    return FOLDER / f"format-{json.loads(saved_bytes(model))['format_version']}"


@pytest.mark.parametrize(
    "path",
    sorted(FOLDER.glob("*/*.model.*")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_saved_model_predicts_as_it_did(path):
    recorded = json.loads(path.with_name(path.name.split(".")[0] + ".answers.json").read_bytes())
    found = answers(stumpwise.load(path))
    for method, expected in recorded.items():
        expected = np.array(expected)
        assert found[method].dtype.kind in (expected.dtype.kind, "O")
        if expected.dtype.kind == "f":
            assert_allclose(found[method], expected, rtol=1e-12, atol=1e-14)
        else:
            assert_array_equal(found[method], expected)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_current_format_has_a_saved_model_of_every_algorithm(suffix):
    kept = {
        stumpwise.load(path)._model.algorithm for path in current_folder().glob(f"*.model{suffix}")
    }
    assert kept == {word["const"] for word in parameter_schemas()[0]["$defs"]["Algorithm"]["oneOf"]}


def numbers(column, estimates=None):
    """A column of floats, read as the manual describes it."""
    if isinstance(column, list):
        return [value if value is None else float(value) for value in column]
    if "base64" in column:
        return np.frombuffer(base64.b64decode(column["base64"]), "<f8").tolist()
    if "dictionary" in column:
        return np.take(numbers(column["dictionary"]), column["codes"]).tolist()
    steps = [code // 2 if code % 2 == 0 else -(code + 1) // 2 for code in column["ulps"]]
    return (np.array(estimates).view(np.int64) + steps).view(np.float64).tolist()


def leaves_of(content):
    """The leaves of a file of format 2, in the form that format 1 gave them."""
    columns, kinds = content["leaves"], iter(content["nodes"]["kind"])
    rows, classes = iter(columns["rows"]), iter(columns.get("class", []))
    values = iter(numbers(columns.get("values", [])))
    counts = iter(columns.get("class_weight_count", []))
    weights = numbers(columns.get("class_weights", []))
    pairs = iter(zip(columns.get("class_weight_classes", []), weights, strict=True))
    leaves, shares = [], []
    for node_count in content["trees"]["node_count"]:
        first = len(leaves)
        for kind in [next(kinds) for _ in range(node_count)]:
            if kind == 0:
                leaves.append(
                    {"output": {"values": [next(values) for _ in content["base_scores"]]}}
                )
            elif kind == 1:
                leaves.append({"output": {"class": next(classes)}})
        for leaf in leaves[first:]:
            leaf["rows"] = next(rows)
            if count := next(counts, 0):
                leaf["class_weights"] = [list(next(pairs)) for _ in range(count)]
        total = sum(leaf["rows"] for leaf in leaves[first:])
        shares += [leaf["rows"] / total for leaf in leaves[first:]]
    # Python's own sum() is compensated, and so may round otherwise.
    sums = [
        np.cumsum([weight for _, weight in leaf["class_weights"]])[-1]
        if "class_weights" in leaf
        else share
        for leaf, share in zip(leaves, shares, strict=True)
    ]
    for name, estimates in [("cover", shares), ("weight", sums), ("squared_error", None)]:
        for leaf, value in zip(leaves, numbers(columns.get(name, []), estimates), strict=False):
            leaf[name] = value
    return leaves


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("format-1/*.model.json")), ids=lambda path: path.name
)
def test_format_1_is_migrated_whole(path, tmp_path):
    old = json.loads(path.read_bytes())
    stumpwise.load(path).save(tmp_path / "model.bin")
    new = json.loads(saved_bytes(stumpwise.load(tmp_path / "model.bin")))

    for key in ["schema", "class_shares", "base_scores"]:
        assert new[key] == old[key]
    for key in ["params", "stop_reason", "validation_loss"]:
        assert new["metadata"].get(key, []) == old[key]
    for key in ["vote", "rate", "error", "log_normalizer"]:
        assert numbers(new["trees"][key]) == [tree[key] for tree in old["trees"]]
    nodes = [node for tree in old["trees"] for node in tree["nodes"]]
    assert leaves_of(new) == [node["leaf"] for node in nodes if "leaf" in node]
    splits = [node["split"] for node in nodes if "split" in node]
    assert numbers(new["splits"]["gain"]) == [split["gain"] for split in splits]
    needs_f64 = new["splits"].get("needs_f64", [0] * len(splits))
    assert needs_f64 == [split.get("needs_f64", False) for split in splits]
    rules = [split["test"]["left"] for split in splits]
    thresholds = [float(rule["at_most"]) for rule in rules if "at_most" in rule]
    assert numbers(new["splits"]["threshold"]) == thresholds


def unpacked(count, least, bits, bytes):
    """A packed column, read as the manual describes it."""
    number = int.from_bytes(bytes, "little")
    return [least + (number >> at * bits & 2**bits - 1) for at in range(count)]


def test_the_columns_of_many_classes_are_packed_exactly(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) % 10
    weights = np.random.default_rng(1).random(3000)
    model = AdaBoostClassifier(max_depth=5, n_estimators=60, min_samples_leaf=20)
    model.fit(X, y, weights).save(path := tmp_path / "model.bin")
    assert saved_bytes(stumpwise.load(path)) == saved_bytes(model)
    binary, text = msgpack.unpackb(path.read_bytes()), json.loads(saved_bytes(model))
    for name in ("class", "class_weight_count", "class_weight_classes"):
        assert unpacked(**binary["leaves"][name]["packed"]) == text["leaves"][name]
    patterns = np.array(unpacked(**binary["leaves"]["class_weights"]["packed"]), np.uint64)
    assert patterns.view(float).tolist() == numbers(text["leaves"]["class_weights"])


def test_the_path_chooses_the_encoding_and_pickle_is_binary(tmp_path):
    model = stumpwise.load(FOLDER / "format-1" / "logit.model.json")
    model.save(tmp_path / "model.bin")
    binary = (tmp_path / "model.bin").read_bytes()
    assert struct.pack("<d", model.estimator_errors_[0]) in binary
    assert binary in pickle.dumps(model)
    (tmp_path / "misnamed.json").write_bytes(binary)
    assert saved_bytes(stumpwise.load(tmp_path / "misnamed.json")) == saved_bytes(model)


@pytest.mark.parametrize("verb", [["train"], ["tune", "--grid", "n_estimators=3"]])
def test_the_command_writes_binary_and_reads_it_from_a_pipe(verb, tmp_path):
    command = [sys.executable, "-m", "stumpwise"]
    (table := tmp_path / "table.csv").write_text("x,y\n" + "1,no\n2,yes\n" * 20)
    path = tmp_path / "model.bin"
    subprocess.run([*command, *verb, table, "--target", "y", "-o", path], check=True)
    stumpwise.load(path).save(tmp_path / "again.bin")
    assert (tmp_path / "again.bin").read_bytes() == path.read_bytes()
    shown = subprocess.check_output([*command, "inspect", "-", "--json"], input=path.read_bytes())
    assert json.loads(shown)["classes"] == TWO


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"params": {"algorithm": "forest", "n_estimators": "auto", "leaf_shape": [1]}},
        {"params": {"n_estimators": 10**18}, "stop_reason": "out_of_time", "notes": {"a": None}},
    ],
)
def test_metadata_never_stops_a_model_from_predicting_and_is_kept(metadata, tmp_path):
    known = stumpwise.load(FOLDER / "format-1" / "logit.model.json")
    content = json.loads(saved_bytes(known)) | {"metadata": metadata}
    (tmp_path / "later.json").write_text(json.dumps(content))
    later = pickle.loads(pickle.dumps(stumpwise.load(tmp_path / "later.json")))
    assert_array_equal(answers(later)["predict_proba"], answers(known)["predict_proba"])
    assert json.loads(saved_bytes(later)) == content


def save_missing_models():
    frame, score = mixed_frame()
    # These call for thresholds that float32 cannot hold, and for infinite ones.
    frame["count"] += 10**9
    frame["size"] = frame["size"].clip(-1, 1)
    score = score + 4 * frame["size"].isna().to_numpy()
    (folder := current_folder()).mkdir(exist_ok=True)
    for name, (labels, params) in MODELS.items():
        if (path := folder / f"{name}.model.json").exists():
            continue
        kind = AdaBoostClassifier if labels else AdaBoostRegressor
        y = np.array(labels)[into_classes(score, len(labels))] if labels else score
        y = np.abs(y) if params.get("loss") == "poisson" else y
        model = kind(**({"n_estimators": 6, "max_depth": 2} | params)).fit(frame, y)
        for suffix in SUFFIXES:
            model.save(path.with_suffix(suffix))
        recorded = {method: values.tolist() for method, values in answers(model).items()}
        (folder / f"{name}.answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    save_missing_models()
