import pytest

from tests.support.servers import service


@pytest.fixture(scope="package")
def client(store, tmp_path_factory):
    """A service with the default settings."""
    with service(store, tmp_path_factory.mktemp("service")) as running:
        yield running
