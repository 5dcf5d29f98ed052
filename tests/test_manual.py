"""The code in the README and the manual runs as written."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stumpwise

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|pycon|sh|console|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL_LIBRARIES = {"integrations.md": ["mlflow", "shap", "skl2onnx"]}
# scripts/test-packages does the installing, and the benchmarks take hours.
NOT_RUN = re.compile(
    r"^(python3 -m venv|\.venv/bin/pip|pip install|(source|\.) \.venv|scripts/test).*?(&& |$)"
    r"|^.*python -m benchmarks(.*\\\n)*.*",
    re.MULTILINE,
)


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def assert_session_matches(text, names):
    """Runs the lines after `>>>`, and compares what they print with the lines below them."""
    session = doctest.DocTestParser().get_doctest(text, names, "session", None, 0)
    outcome = doctest.DocTestRunner().run(session)
    assert outcome.attempted > 0 and outcome.failed == 0


def run_in_shell(script):
    while NOT_RUN.search(script):
        script = NOT_RUN.sub("", script)
    command = 'stumpwise() { "$PYTHON" -m stumpwise "$@"; }\n'
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command + script.replace(".venv/bin/", "")],
        env=os.environ | {"PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.skipif(os.name != "posix", reason="the commands are written for bash")
@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, request):
    for library in OPTIONAL_LIBRARIES.get(page.name, ()):
        pytest.importorskip(library, reason=f"scripts/test-integrations installs {library}")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, last_printed = {}, ""
    request.addfinalizer(lambda: "client" in names and names["client"].shutdown())
    for language, code in blocks_of(page):
        # tests/test_gpu.py has the tests that need a GPU.
        code = code.replace('device="cuda"', 'device="cpu"').replace("device cuda", "device cpu")
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            assert_session_matches(code, names)
        elif language == "sh":
            last_printed = run_in_shell(code)
        elif language == "text":
            assert page.name != "README.md" or last_printed.endswith(code)
        else:
            typed, _, printed = code.removeprefix("$ ").partition("\n")
            assert run_in_shell(typed) == printed


@pytest.mark.parametrize(
    "name",
    [
        family + kind
        for family in ("AdaBoost", "GradientBoosting")
        for kind in ("Classifier", "Regressor")
    ],
)
def test_the_example_in_a_docstring_runs(name):
    assert_session_matches(getattr(stumpwise, name).__doc__, {})
