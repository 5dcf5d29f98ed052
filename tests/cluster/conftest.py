import pytest
from clusters import local_client


@pytest.fixture(scope="module")
def client():
    with local_client(workers=2) as client:
        yield client
