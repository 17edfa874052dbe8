"""Databases and roles as an operator may have set them up."""

import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.process import serve_env

pytestmark = pytest.mark.postgres_only

LATIN1 = "ENCODING 'LATIN1' TEMPLATE template0"


def refusal_to_start(settings, url):
    env = serve_env(replace(settings, database_url=url))
    command = [sys.executable, "-m", "vigil", "serve"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=20)
    assert ended.returncode and "Traceback" not in ended.stderr, ended.stderr
    return ended.stderr


@pytest.fixture
def database(settings):
    return settings.database_url.rpartition("/")[2]


@pytest.fixture
def role_url(settings, postgres, database):
    """With a role that may only log in, and is named like the database."""
    postgres.execute(f"CREATE ROLE {database} LOGIN")
    postgres.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC", database)
    return settings.database_url.replace("vigil@", f"{database}@")


def test_a_role_without_create_is_told_the_grant(
    settings, postgres, database, role_url, start_vigil
):
    grant = f"GRANT CREATE ON SCHEMA public TO {database}"
    assert grant in refusal_to_start(settings, role_url)

    postgres.execute(grant, database)
    assert start_vigil(database_url=role_url).publish()


def test_a_role_that_may_not_use_the_tables_is_told_so(vigil, settings, role_url):
    assert "permission denied for table vigil_meta" in refusal_to_start(settings, role_url)


def test_a_missing_schema_is_named(settings):
    url = f"{settings.database_url}?options=-csearch_path%3Dgate"
    assert "no schema in the search_path (gate) exists" in refusal_to_start(settings, url)


def test_a_new_database_must_be_utf8(settings, postgres):
    assert "encoding is LATIN1" in refusal_to_start(settings, postgres.new_database(LATIN1))


def test_a_latin1_database_in_use_opens_and_names_what_it_cannot_store(postgres, start_vigil):
    url = postgres.new_database(LATIN1)
    dump = gzip.decompress((Path(__file__).parents[1] / "formats/1/postgres.gz").read_bytes())
    subprocess.run(
        [postgres.binaries / "psql", "-qv", "ON_ERROR_STOP=1", url], input=dump, check=True
    )
    vigil = start_vigil(database_url=url, allowed_networks=())
    platform = vigil.agent("*")

    assert platform.post("/actions", {"agent_id": "café", "tool": "pay", "args": {"to": "東京"}})
    refused = platform.request("POST", "/actions", {"agent_id": "東京", "tool": "pay", "args": {}})
    assert refused.status == 422 and "LATIN1" in refused.message


def test_a_service_that_withholds_the_timeline_is_served(postgres, database, role_url, start_vigil):
    postgres.execute(f"GRANT CREATE ON SCHEMA public TO {database}", database)
    postgres.execute("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC", database)

    assert start_vigil(database_url=role_url).publish()
