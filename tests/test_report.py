import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, average_precision_score, r2_score

from browser import chromium
from stumpwise import AdaBoostClassifier, AdaBoostRegressor

MARKUP = [
    "<script>console.error('ran')</script>",
    '"><img src="probe.png" onerror="console.error(1)">',
    "</svg></title></style><b id='injected'>&amp;",
]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("Debian's chromium is not on PATH; .ci/run installs it")
    with chromium(program, tmp_path_factory.mktemp("profile")) as page:
        yield page


def marked_up(classes):
    X, y = make_classification(
        600, 3, n_informative=3, n_redundant=0, n_classes=classes, random_state=0
    )
    frame = pd.DataFrame(X, columns=MARKUP)
    frame[MARKUP[2]] = np.take(MARKUP, np.where(X[:, 2] > 0, y, 2))
    return frame, pd.Series(np.take(MARKUP, y), name=MARKUP[0])


def text_of(path):
    return " ".join(re.sub("<[^>]*>", " ", path.read_text(encoding="utf-8")).split())


@pytest.mark.parametrize(("classes", "width", "theme"), [(2, 1200, "light"), (3, 360, "dark")])
def test_a_browser_shows_charts_and_names_as_text_and_loads_nothing(
    page, tmp_path, classes, width, theme
):
    X, y = marked_up(classes)
    path = tmp_path / "report.html"
    AdaBoostClassifier().fit(X, y).report(X, y, path)
    page.open(path, width, theme)

    drawn = """[...document.querySelectorAll('svg.chart')].map(chart => Math.max(
        ...[...chart.querySelectorAll('polyline.line, polyline.dots')]
            .map(line => line.getBoundingClientRect().width)))"""
    assert len(page.evaluate(drawn)) >= 10
    assert min(page.evaluate(drawn)) > 100
    assert page.evaluate("document.querySelectorAll('script, img, #injected').length") == 0
    assert all(name in page.evaluate("document.body.textContent") for name in MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    red = int(
        re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]
    )
    assert (red < 128) == (theme == "dark")
    assert page.console() == []
    assert page.requests() == [path.as_uri()]


def test_the_browser_would_notice_markup_that_ran(page, tmp_path):
    path = tmp_path / "unescaped.html"
    path.write_text("".join(MARKUP))
    page.open(path)
    assert page.evaluate("document.querySelectorAll('script, img, #injected').length") == 3
    assert page.console()
    assert (tmp_path / "probe.png").as_uri() in page.requests()


def test_it_opens_with_the_figures_and_says_whose_they_are(tmp_path):
    X, y = make_classification(1500, 6, flip_y=0.1, random_state=0)
    model, path = AdaBoostClassifier().fit(X[:1000], y[:1000]), tmp_path / "report.html"
    training, held_out = (
        f"{accuracy_score(y[rows], model.predict(X[rows])):.1%}"
        for rows in (slice(1000), slice(1000, None))
    )

    model.report(X[:1000], y[:1000], path)
    assert "Measured on 1,000 training rows" in text_of(path)
    assert f"Accuracy {training}" in text_of(path)
    heaviest = model.boosted_weights(X[:1000], y[:1000]).argmax()
    assert f"Label Predicted {heaviest} " in text_of(path)

    model.report(X[:1000], y[:1000], path, eval_set=(X[1000:], y[1000:]))
    assert "Measured on 500 held-out rows" in text_of(path)
    assert f"Accuracy {held_out} {training} on training rows" in text_of(path)


@pytest.mark.parametrize("label", ["fraud", "theft"])
def test_with_a_rare_class_it_opens_with_the_ranking_of_that_class(tmp_path, label):
    X, is_rare = make_classification(2000, 6, weights=[0.97], class_sep=0.5, random_state=0)
    y = np.where(is_rare, label, "honest")
    model = AdaBoostClassifier().fit(X, y)
    model.report(X, y, tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    scores = model.predict_proba(X)[:, list(model.classes_).index(label)]
    precision = f"Average precision for {label} {average_precision_score(is_rare, scores):.3f}"
    order = [precision, "ROC AUC", "KS", "Accuracy", "Precision-recall curve", "Loss by round"]
    assert sorted(order, key=text.index) == order
    assert f"Probability of {label}" in text
    assert f"Log odds of {label}" in text


@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
def test_a_regressor_has_its_own_figures(tmp_path, algorithm):
    X, y = make_friedman1(400, random_state=0)
    model = AdaBoostRegressor(algorithm=algorithm).fit(X, y)
    model.report(X, y, tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    assert f"R² {r2_score(y, model.predict(X)):.3f}" in text
    assert "Residuals of the training rows" in text
    assert "Confusion" not in text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "X", "y"),
    [
        (AdaBoostClassifier, [[0], [1]], [0, 1]),
        (AdaBoostClassifier, [[0], [1]], [7, 7]),
        (AdaBoostClassifier, [[1]] * 4, [0, 1, 1, 2]),
        (AdaBoostClassifier, [[np.nan], [np.inf], [-np.inf], [1e300]], [0, 1, 0, 1]),
        (AdaBoostRegressor, [[0], [1], [2]], [5.0, 5.0, 5.0]),
        (AdaBoostRegressor, [[0], [1], [2], [3]], [1e150, -1e150, 0, 3e149]),
        (AdaBoostRegressor, [[0], [1], [2], [3]], [1e-150, -1e-150, 0, 3e-149]),
    ],
)
def test_degenerate_models_give_finite_pages(tmp_path, kind, X, y):
    kind().fit(X, y).report(X, y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    # The rules and the scorecard's bins quote thresholds, which may be infinite.
    figures = re.sub('<td class="name">.*?</td>', "", page.split('id="model"')[0])
    assert not re.search(r"\b(NaN|inf)\b", figures)


def test_the_page_stays_small_with_many_rounds_and_classes(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=1200), np.linspace(-2, 2, 49))
    AdaBoostClassifier(n_estimators=2500, calibration="none").fit(X, y).report(
        X, y, tmp_path / "report.html"
    )
    assert (tmp_path / "report.html").stat().st_size < 300_000
    assert "The commonest mistakes" in text_of(tmp_path / "report.html")


def test_a_notebook_shows_a_summary_with_names_as_text():
    X, y = marked_up(2)
    model = AdaBoostClassifier(n_estimators=7)
    assert "stumpwise-summary" not in model._repr_mimebundle_()["text/html"]
    for html in (model.fit(X, y)._repr_mimebundle_()["text/html"], model._repr_html_()):
        summary = html[html.index('<div class="stumpwise-summary"') :]
        assert "7 stumps" in summary
        assert "injected" in summary
        assert not any(name in html for name in MARKUP)


def test_rounds_rolled_back_continue_only_the_curve_of_the_rows_that_were_watched(tmp_path):
    X, y = make_classification(1_500, flip_y=0.2, random_state=0)
    model = AdaBoostClassifier(n_estimators=500, max_depth=3, early_stopping=True)
    model.fit(X[:1_000], y[:1_000])
    for eval_set, is_shown in [(None, True), ((X[1_000:], 1 - y[1_000:]), False)]:
        model.report(X[:1_000], y[:1_000], tmp_path / "page.html", eval_set=eval_set)
        assert ("rolled back" in (tmp_path / "page.html").read_text("utf-8")) == is_shown


@pytest.mark.parametrize(
    ("params", "name"),
    [({}, None), ({"loss": "huber"}, "Loss (huber)"), ({"scoring": "r2"}, "a perfect r2")],
)
def test_what_early_stopping_watched_is_only_drawn_as_rmse_if_it_is(tmp_path, params, name):
    X, y = make_friedman1(400, random_state=0)
    model = AdaBoostRegressor(algorithm="gradient", early_stopping=True, **params)
    model.fit(X[:300], y[:300], eval_set=(X[300:], y[300:]))
    model.report(X[:300], y[:300], tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    assert ("RMSE training validation" in text) == (name is None)
    assert name in text if name else "What the fit watched" not in text
