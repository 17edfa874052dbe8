import pytest
import trustme

from tests.webhooks.parts import Names


@pytest.fixture
def names():
    return Names()


@pytest.fixture
def start_vigil(start_vigil, names):
    """No test here asks the machine's DNS."""
    return lambda **changes: start_vigil(resolver=lambda: names, **changes)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()
