import signal

import pytest


@pytest.fixture
def sigint_raises():
    """Makes SIGINT raise KeyboardInterrupt. A background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
