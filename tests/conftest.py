import os
from dataclasses import replace

import pytest
from hypothesis import settings as hypothesis_settings

from tests.support.outside import ABSENT
from tests.support.postgres import PostgresServer, find_binaries
from tests.support.receiver import Receiver
from tests.support.server import ADMIN_KEY, MASTER_KEY, Vigil
from vigil.server.settings import Settings
from vigil.webhooks.addresses import LOOPBACK

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_configure(config):
    # A developer's own server must stay out of reach.
    for name in [name for name in os.environ if name.startswith("VIGIL_")]:
        del os.environ[name]
    config.addinivalue_line("markers", "one_engine: storage plays no part, so SQLite is enough")
    config.addinivalue_line("markers", "postgres_only: needs what only PostgreSQL offers")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        left_out = {"sqlite": marked("postgres_only"), "postgres": marked("one_engine")}
        metafunc.parametrize("engine", [name for name, marker in left_out.items() if not marker])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    """In CI every tool is installed, so a skip would hide a test unless its data is absent."""
    if report.skipped and os.environ.get("CI") and ABSENT not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"this may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg", reason="the `postgres` extra is not installed")
    if find_binaries() is None:
        pytest.skip("PostgreSQL's server binaries are not installed")
    with PostgresServer("fsync=off") as server:
        yield server


@pytest.fixture
def settings(engine, request, tmp_path):
    """An empty database on each engine in turn."""
    base = Settings(
        tmp_path / "data", port=0, org="acme", allowed_networks=LOOPBACK, admin_key=ADMIN_KEY
    )
    if engine == "sqlite":
        yield base
        return
    postgres = request.getfixturevalue("postgres")
    url = postgres.new_database()
    yield replace(base, database_url=url, master_key=MASTER_KEY)
    postgres.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def start_vigil(settings):
    """Starts a server with changed settings. On PostgreSQL, each call adds a node."""
    started = []

    def start(*, clock=None, resolver=None, **changes):
        started.append(Vigil(replace(settings, **changes), clock, resolver))
        return started[-1]

    yield start
    for server in started:
        server.stop()
    for background in (server.server.background for server in started):
        if not background.cancelled():
            background.result()  # a fault in the dispatcher or a job fails the test


@pytest.fixture
def vigil(start_vigil):
    return start_vigil()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
