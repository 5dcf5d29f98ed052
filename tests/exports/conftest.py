from functools import partial

import pytest
import runtimes


@pytest.fixture(scope="session")
def postgresql():
    with runtimes.postgresql_server() as database:
        yield database


@pytest.fixture(params=["onnx", "duckdb", "sqlite", "postgresql", "c", "lightgbm"])
def runtime(request, tmp_path):
    """A function of a model and a frame, which has the `name` of its program."""
    run = getattr(runtimes, f"run_{request.param}")
    if request.param == "postgresql":
        run = partial(run, request.getfixturevalue("postgresql"))

    def predict(model, frame):
        return run(model, frame, tmp_path)

    predict.name = request.param
    return predict
