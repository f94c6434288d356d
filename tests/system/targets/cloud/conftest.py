import pytest

from tests.support import clouds


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with clouds.gcs_emulator(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with clouds.azurite(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture(params=["gcs", "azurite"])
def store(request):
    """A new bucket or container."""
    new = clouds.GcsBucket if request.param == "gcs" else clouds.AzureContainer
    return new(request.getfixturevalue(request.param))
