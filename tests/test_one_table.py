"""What a cell or a label means does not depend on its spelling, or on the way that it comes in."""

import io
import json
import pickle
import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import stumpwise
from stumpwise import AdaBoostClassifier, _engine
from support import no_warnings, saved_bytes

LEVEL = np.arange(240) % 6
ODD = LEVEL % 2
WORDS = np.array(["año", "bébé", "çà", "dû", "être", "où"])[LEVEL]
DAYS = pd.Series(pd.Timestamp("2023-12-30") + pd.to_timedelta(LEVEL, "D"))
IDS = 2**62 + LEVEL


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def column(cells):
    return pd.DataFrame({"x": cells})


def command(capfd, *words):
    """Standard output and standard error."""
    capfd.readouterr()
    status = _engine.run_command(["stumpwise", *map(str, words)])
    printed = capfd.readouterr()
    assert status == 0, printed.err
    return printed


def trained(capfd, path, *flags):
    command(capfd, "train", path, "-o", path.with_suffix(".json"), *flags)
    return stumpwise.load(path.with_suffix(".json"))


def predicted(capfd, model, path):
    model.save(saved := path.with_suffix(".saved"))
    return pd.read_csv(io.StringIO(command(capfd, "predict", saved, path).out))["prediction"]


def with_schema(model, tmp_path, **entries):
    """The model with other entries in its schema, such as an earlier release stored."""
    file = json.loads(saved_bytes(model))
    file["schema"] |= entries
    (tmp_path / "edited.json").write_text(json.dumps(file))
    return stumpwise.load(tmp_path / "edited.json")


SPELLINGS = {
    "text": [
        WORDS,
        [f" {word}\t" for word in WORDS],
        list(map(decomposed, WORDS)),
        [word.encode() for word in WORDS],
        pd.Categorical([word.encode() for word in WORDS]),
    ],
    "whole numbers": [LEVEL, LEVEL * 1.0, LEVEL.astype(str), (LEVEL * 1.0).astype(str)],
    "fractions": [
        LEVEL / 10,
        (LEVEL / 10).astype("f4"),
        pd.Categorical((LEVEL / 10).astype("f4")),
        [f"{level / 10:.3f}" for level in LEVEL],
    ],
    "booleans": [ODD == 1, (ODD == 1).astype(str), np.where(ODD, "TRUE", "FALSE"), ODD, ODD * 1.0],
    "dates": [DAYS, pd.Categorical(DAYS), DAYS.dt.date, DAYS.astype(str), DAYS.dt.to_period("D")],
    "durations": [DAYS - DAYS[0], pd.Categorical(DAYS - DAYS[0]), (DAYS - DAYS[0]).astype(str)],
    "long ids": [
        IDS,
        IDS.astype("u8"),
        IDS.astype(object),
        IDS.astype(str),
        pd.array(IDS, "Int64"),
        pd.Categorical(IDS),
    ],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_category_is_one_in_all_its_spellings(kind, tmp_path, capfd):
    frames = list(map(column, SPELLINGS[kind]))
    for frame in frames:
        model = AdaBoostClassifier(categorical_features=["x"]).fit(frame, ODD)
        assert len(model) == 1
        for other in frames:
            other.to_parquet(tmp_path / "t.parquet"), other.to_csv(tmp_path / "t.csv")
            with no_warnings():
                assert_array_equal(model.predict(other), ODD)
                assert_array_equal(model.predict(pa.table(other)), ODD)
            assert_array_equal(predicted(capfd, model, tmp_path / "t.parquet"), ODD)
            assert_array_equal(predicted(capfd, model, tmp_path / "t.csv"), ODD)


def test_spellings_within_one_column_are_one_category_and_blank_text_is_missing():
    clean = np.where(LEVEL == 0, None, WORDS)
    messy = [
        (" ", word + " ", decomposed(word))[min(level, 1 + row % 5 % 2)]
        for row, (level, word) in enumerate(zip(LEVEL, WORDS, strict=True))
    ]
    models = [AdaBoostClassifier().fit(column(cells), ODD) for cells in (clean, messy)]
    assert saved_bytes(models[0]) == saved_bytes(models[1])


@pytest.mark.parametrize("names", [["1.1", "1.10"], ["007", "7"], ["Up", "up"], [b"\xfe", b"\xff"]])
def test_names_that_only_look_alike_stay_apart(names):
    X = column([names[odd] for odd in ODD])
    assert AdaBoostClassifier().fit(X, ODD).score(X, ODD) == 1


def test_an_unseen_neighbour_of_a_long_id_is_missing():
    model = AdaBoostClassifier(categorical_features=[0]).fit(IDS[:, None], LEVEL == 5)
    assert model.predict([[2**62 + 5], [2**62 + 6], [None]]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("stored", "cells"),
    [
        ([" a", "a"], [" a", "a"]),
        (["1", "1.0"], ["1", "1.0"]),
        (["", "a"], ["", "a"]),
        ([decomposed("é"), "é"], [decomposed("é"), "é"]),
        (["2024-01-01", "2024-01-02"], ["2024-01-01", "2024-01-02"]),
        (["1704067200", "1704153600"], pd.to_datetime(["2024-01-01", "2024-01-02"])),
        (["1152921504606847000", "2305843009213694000"], [2**60, 2**61]),
        (["0.10000000149011612", "0.5"], pd.Categorical(np.array([0.1, 0.5], "f4"))),
        (["a", "b'a'"], ["a", b"a"]),
        (["b'a'", "b'b'"], pd.Categorical([b"a", b"b"])),
    ],
    ids=str,
)
def test_names_as_format_1_stored_them_find_their_rows(stored, cells, tmp_path):
    for y in ([0, 1, 0], [1, 0, 0]):
        model = AdaBoostClassifier().fit(column(["a", "b", None] * 20), y * 20)
        old = with_schema(model, tmp_path, kinds=[{"categories": stored}])
        assert old.predict(column(cells)).tolist() == y[:2]


def test_a_file_with_spaces_and_question_marks_means_the_same_to_pandas(tmp_path, capfd):
    rng = np.random.default_rng(0)
    job, hours = rng.choice(["Sales", "Farming", "Tech", "?"], 300), rng.integers(10, 60, 300)
    label = np.where((job == "Tech") ^ (hours > 40), ">50K", "<=50K")
    hours = np.where(rng.random(300) < 0.1, "?", hours.astype(str))
    lines = [", ".join(row) for row in zip(job, hours, label, strict=True)]
    for header, names in [(None, []), (0, ["job, hours, pay"])]:
        (path := tmp_path / "census.data").write_text("\n".join([*names, *lines, ""]))
        model = trained(capfd, path, "--target=-1", "--max-depth=2")
        frame = pd.read_csv(path, header=header)
        with no_warnings():
            assert_array_equal(model.predict(frame), predicted(capfd, model, path))
            assert model.score(frame, frame.iloc[:, -1]) == np.mean(model.predict(frame) == label)
        assert model.score(frame, label) > 0.9


def test_iso_text_is_dates_unless_it_is_declared_categorical():
    days = pd.Series(pd.date_range("2020-01-01", periods=300)).mask(np.arange(300) % 50 == 0)
    y, text = days > "2020-06-01", days.dt.strftime("%Y-%m-%d")
    expected = saved_bytes(AdaBoostClassifier().fit(column(days), y))
    for cells in (
        text,
        text.astype(object),
        text.astype("category"),
        text.fillna("NA"),
        text.str.encode("ascii"),
    ):
        assert saved_bytes(AdaBoostClassifier().fit(column(cells), y)) == expected
    model = AdaBoostClassifier(categorical_features=["x"]).fit(column(DAYS.astype(str)), ODD)
    assert "categories" in json.loads(saved_bytes(model))["schema"]["kinds"][0]
    with pytest.raises(ValueError, match=r'column "x" .* dates, and "1/2/2020" is not one'):
        AdaBoostClassifier().fit(column(days), y).predict(column(["1/2/2020"]))
    with pytest.warns(UserWarning, match='"x" holds dates, but also text such as "never"'):
        AdaBoostClassifier().fit(column(text.fillna("never")).assign(other=y), y)


@pytest.mark.parametrize("marker", [-999, 0, -9.9])
def test_a_remembered_marker_is_missing_in_every_form(marker, tmp_path, capfd):
    x = np.where(LEVEL == 0, marker, LEVEL)
    y = np.where(np.isin(LEVEL, [0, 5]), "yes", "no")
    column(x).assign(y=y).to_csv(path := tmp_path / "t.csv", index=False)
    model = trained(capfd, path, "--target=y", "--max-depth=1", f"--missing={marker}")
    X, gaps = x[:, None], np.where(LEVEL == 0, np.nan, LEVEL)[:, None]
    sparse = scipy.sparse.csr_array(X)
    for form in (
        X,
        X.astype("f4"),
        X.astype(str),
        column(x),
        pa.table({"x": x}),
        sparse,
        sparse.tocsc(),
    ):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(form), y)
    assert_array_equal(list(model.staged_predict(X))[-1], y)
    assert_array_equal(model.shap_values(X)[0], model.shap_values(gaps)[0])
    assert_array_equal(model.margins(X, y), model.margins(gaps, y))


@pytest.mark.parametrize(
    "names", [[None], ["row"], ["__null_dask_index__"], ["row", None]], ids=str
)
def test_a_saved_index_is_left_out(names, tmp_path, capfd):
    index = pd.MultiIndex.from_arrays([np.arange(240) ** 2] * len(names), names=names)
    pd.DataFrame({"x": LEVEL, "y": ODD}, index).to_parquet(path := tmp_path / "t.parquet")
    X = pq.read_table(path).drop_columns("y")
    assert X.num_columns == 1 + len(names)
    models = [AdaBoostClassifier().fit(X, ODD), trained(capfd, path, "--target=y", "--max-depth=1")]
    models.append(AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, LEVEL > 1))
    assert [model.feature_names_in_.tolist() for model in models] == [["x"]] * 3
    if "row" not in names:
        for frame in (pl.from_arrow(X), pl.from_arrow(X).to_pandas().astype(float)):
            assert AdaBoostClassifier().fit(frame, ODD).n_features_in_ == 1


def test_an_index_that_pandas_read_back_from_csv_is_named():
    with pytest.warns(UserWarning, match="Unnamed: 0.* saved index"):
        AdaBoostClassifier().fit(pd.read_csv(io.StringIO(column(LEVEL).to_csv())), ODD)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_found_in_another_spelling_by_trees_and_custom_learners(form):
    picker = make_column_transformer(("passthrough", ["Año"]))
    learners = [None, GaussianNB()] + [make_pipeline(picker, GaussianNB())] * (form is not pa.table)
    for learner in learners:
        model = AdaBoostClassifier(learner, n_estimators=2)
        model.fit(form({"Año": LEVEL, "b": np.arange(240) % 7}), LEVEL > 2)
        later = form({"other": ODD, "b": np.arange(240) % 7, decomposed(" año"): LEVEL})
        assert model.score(later, LEVEL > 2) == 1


PERIODS = ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "B", "D", "h", "15min", "s", "ms"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("frequency", PERIODS)
def test_a_period_is_its_first_moment_in_frames_and_files(frequency, tmp_path, capfd):
    X = column(pd.period_range("1969-12-25", periods=12, freq=frequency).insert(0, pd.NaT))
    y = np.arange(13) // 2 % 2
    model = AdaBoostClassifier().fit(column(X["x"].dt.to_timestamp()), y)
    for form in (X, X.astype(object), pa.table(X)):
        assert saved_bytes(AdaBoostClassifier().fit(form, y)) == saved_bytes(model)
    X.to_parquet(tmp_path / "t.parquet")
    assert_array_equal(predicted(capfd, model, tmp_path / "t.parquet"), model.predict(X))


@pytest.mark.parametrize("declared", ["auto", ["x"]], ids=str)
def test_a_model_of_the_numbers_behind_periods_still_gets_them(declared, tmp_path, capfd):
    X = column(DAYS.dt.to_period("D"))
    model = AdaBoostClassifier(categorical_features=declared).fit(
        column(X["x"].array.asi8), LEVEL > 2
    )
    X.to_parquet(tmp_path / "t.parquet")
    assert_array_equal(model.predict(pa.table(X)), LEVEL > 2)
    assert_array_equal(predicted(capfd, model, tmp_path / "t.parquet"), LEVEL > 2)


@pytest.mark.parametrize(
    "cells",
    [
        pd.cut(LEVEL, [0, 1, 2, 3, 4, 5]),
        pd.IntervalIndex.from_arrays(LEVEL, LEVEL + 1),
        pd.Categorical(DAYS.dt.to_period("D").dt.asfreq("h")),
        pd.Categorical([uuid.UUID(int=level) for level in LEVEL.tolist()]),
    ],
    ids=["bins", "intervals", "periods", "objects"],
)
def test_a_row_that_was_taken_as_a_series_is_read_as_in_its_frame(cells):
    X = column(cells).assign(other="a")
    model = AdaBoostClassifier(categorical_features=["x"]).fit(X, ODD)
    assert [model.predict(X.iloc[row].to_frame().T)[0] for row in range(6)] == list(ODD[:6])
    assert_array_equal(model.predict(X.to_numpy()), ODD)


def test_a_column_without_a_known_category_is_named_by_both_interfaces(tmp_path, capfd):
    model = AdaBoostClassifier().fit(column(WORDS), ODD)
    with pytest.warns(UserWarning, match="none of the model's categories") as caught:
        model.predict(column(LEVEL))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="eval_set: .* none of the model's categories"):
        model.fit(column(WORDS), ODD, eval_set=(column(LEVEL), ODD))
    model.save(tmp_path / "m.json"), column(LEVEL).to_csv(tmp_path / "t.csv")
    said = command(capfd, "predict", tmp_path / "m.json", tmp_path / "t.csv").err
    assert said.count(str(caught[0].message)) == 1
    with no_warnings():
        for cells in (["new"], ["new"] * 5, [None] * 50, ["new"] * 50 + ["où"]):
            model.predict(column(cells))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([f"remark {row}" for row in range(240)], ODD, '"x" looks like free text or ids'),
        (WORDS, ["Yes", *np.where(ODD, "yes", "no")[1:]], r'"Yes" \(1 row\) differs from "yes"'),
        (WORDS, ["no!", *np.where(ODD, "yes", "no")[1:]], r'"no!" \(1 row\) differs from "no"'),
    ],
    ids=["free text", "case", "punctuation"],
)
def test_both_interfaces_give_the_same_warning_on_training(x, y, message, tmp_path, capfd):
    X = column(x).assign(level=LEVEL)
    with pytest.warns(UserWarning, match=message) as caught:
        model = AdaBoostClassifier().fit(X, y)
    assert model.classes_.tolist() == sorted(set(y))
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    done = command(capfd, "train", tmp_path / "t.csv", "--target=y", "--json", "-o", tmp_path / "m")
    assert json.loads(done.out)["warnings"] == [str(warning.message) for warning in caught]


def test_classes_of_equal_size_that_differ_by_case_get_no_warning():
    with no_warnings():
        assert AdaBoostClassifier().fit(column(WORDS), np.where(ODD, "hid", "hId")).n_classes_ == 2


@pytest.mark.parametrize("learner", [None, GaussianNB()], ids=["trees", "custom learner"])
def test_a_label_in_two_unicode_forms_is_one_class(learner):
    X, y = LEVEL[:, None], np.array(["thé", decomposed("thé"), "eau"])[LEVEL // 2]
    model = AdaBoostClassifier(learner, n_estimators=2).fit(X, y)
    assert (model.classes_.tolist(), model.score(X, y)) == (["eau", "thé"], 1)
    only_decomposed = list(map(decomposed, y))
    assert model.fit(X, only_decomposed).predict(X).tolist() == only_decomposed


def test_arrays_of_bytes_that_are_not_ascii():
    X, y = np.char.encode(WORDS)[:, None], np.char.encode(np.where(ODD, "sí", "no"))
    model = AdaBoostClassifier().fit(X, y)
    assert_array_equal(model.predict(WORDS[:, None]), y, strict=True)
    with pytest.raises(ValueError, match="not UTF-8"):
        model.fit(X, np.char.encode(np.where(ODD, "sí", "no"), "latin-1"))
    with pytest.raises(ValueError, match='column "x" holds bytes that are not UTF-8'):
        model.fit(pa.table({"x": [b"\xff", b"a"]}), [0, 1])


def test_masked_cells_are_missing_and_masked_weights_are_refused():
    text = "size,town\n" + "1,a\n,b\n3,\n4,b\n" * 10
    options = {"delimiter": ",", "names": True, "dtype": None, "encoding": "utf-8"}
    records, y = np.genfromtxt(io.StringIO(text), usemask=True, **options), [0, 1, 1, 0] * 10
    expected = AdaBoostClassifier().fit(pd.read_csv(io.StringIO(text)), y)
    assert saved_bytes(AdaBoostClassifier().fit(records, y)) == saved_bytes(expected)
    days = np.ma.masked_array(DAYS.to_numpy("M8[ns]"), LEVEL == 0)[:, None]
    model = AdaBoostClassifier().fit(days, LEVEL % 5 == 0)
    assert model.predict([[None], [DAYS[1]], [DAYS[5]]]).tolist() == [True, False, True]
    with pytest.raises(ValueError, match="row 1 has a sample_weight that is missing"):
        model.fit(LEVEL[:, None], ODD, np.ma.masked_array(np.ones(240), ODD))


@pytest.mark.parametrize(
    "unusable",
    [pl.Series([object()] * 240, dtype=pl.Object), pl.Series([[None]] * 240)],
    ids=["object", "list"],
)
def test_polars_columns_that_arrow_cannot_hold_are_unread_or_refused_by_name(unusable):
    X = pl.DataFrame({"notes": unusable, "x": LEVEL})
    assert AdaBoostClassifier().fit(X.select("x"), LEVEL > 2).score(X, LEVEL > 2) == 1
    with pytest.raises(ValueError, match='column "notes" has the type'):
        AdaBoostClassifier().fit(X, ODD)


def damaged(form, part, position, value):
    matrix = scipy.sparse.csr_array(np.eye(4)).asformat(form)
    setattr(matrix, part, getattr(matrix, part).astype(np.int64))
    getattr(matrix, part)[position] = value
    return matrix


@pytest.mark.parametrize(
    "damage",
    [
        *((form, "indices", 1, value) for form in ("csr", "csc") for value in (4, -1, 2**32 + 1)),
        *((form, "indptr", at, value) for form in ("csr", "csc") for at, value in [(1, 9), (4, 0)]),
        ("bsr", "indices", 1, 2**30),
        ("coo", "row", 1, 2**30),
    ],
    ids=str,
)
@pytest.mark.parametrize("learner", [None, GaussianNB()], ids=["trees", "custom learner"])
def test_a_damaged_sparse_matrix_is_refused(damage, learner):
    y = [0, 0, 1, 1]
    model = AdaBoostClassifier(learner, n_estimators=1).fit(np.arange(16).reshape(4, 4), y)
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="damaged"):
            call(damaged(*damage))


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_true_stored_twice_is_true(form):
    model = AdaBoostClassifier().fit([[1], [1], [2], [2]], [0, 0, 1, 1])
    assert model.predict(form(([True, True], [0, 0], [0, 2]), (1, 1))) == 0


def test_a_warm_start_reads_its_rows_as_the_model_does(tmp_path):
    X = pd.DataFrame({"word": WORDS, "day": DAYS.astype(str), "size": np.arange(240.0) % 7})
    y = np.where(ODD ^ (X["size"] > 4), "thé", "eau")
    first = AdaBoostClassifier(n_estimators=3, categorical_features=["day"]).fit(X, y)
    kinds = json.loads(saved_bytes(first))["schema"]["kinds"]
    kinds[0]["categories"] = [f" {name}" for name in kinds[0]["categories"]]
    messy = X.assign(word=list(map(decomposed, WORDS)), size=X["size"].replace(6, -1))
    grown = []
    for rows, labels in [(X.replace(6, np.nan), y), (messy, list(map(decomposed, y)))]:
        model = with_schema(first, tmp_path, kinds=kinds, reading={"missing": ["-1"]})
        model.set_params(warm_start=True, n_estimators=6, categorical_features="auto")
        grown.append(saved_bytes(model.fit(rows, labels)))
    assert grown[0] == grown[1]
    assert json.loads(grown[0])["schema"]["kinds"] == kinds


def test_empty_sparse_columns_change_no_tree():
    rng, width = np.random.default_rng(0), 70_000
    values = rng.integers(0, 3, (240, 4)) * rng.normal(size=(240, 4))
    rows, columns = values.nonzero()
    entries = (values[rows, columns], (rows, np.array([3, 40, 41, width - 2])[columns]))
    X, y = scipy.sparse.csr_array(entries, (240, width)), values.sum(axis=1) > 0
    model = AdaBoostClassifier(n_estimators=3, max_depth=2)
    without_them = saved_bytes(model.fit(X, y, eval_set=(X[:50], y[:50])))
    assert model.n_features_in_ == width and model.score(X, y) > 0.7
    # A monitor sees the model, so such a fit is given every column.
    model.fit(X, y, eval_set=(X[:50], y[:50]), monitor=lambda *_: False)
    assert saved_bytes(model) == without_them
