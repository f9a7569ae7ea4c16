import pytest
from clusters import local_client


@pytest.fixture(scope="module")
def cluster():
    with local_client(3) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(3, timeout=60)
    return cluster
