import os
import signal

import pytest

# MLflow would report its use over the network.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture
def sigint_raises():
    """Makes SIGINT raise KeyboardInterrupt. A background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
