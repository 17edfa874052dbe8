import pytest

from tests.server.sso.mock_provider import MockProvider
from tests.server.sso.signing_in import SingleSignOn
from vigil.times import Clock


@pytest.fixture
def provider():
    with MockProvider(Clock()) as mock:
        yield mock


@pytest.fixture
def sso(start_vigil, provider):
    return SingleSignOn(start_vigil, provider)


@pytest.fixture
def vigil(sso):
    return sso.vigil
