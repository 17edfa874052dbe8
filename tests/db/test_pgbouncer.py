import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.history import assert_work_goes_on, make_history
from tests.support.postgres import UNPRIVILEGED, free_port
from tests.support.waiting import eventually


@pytest.fixture
def pooled_url(postgres, settings):
    """Two server connections for all, so that consecutive transactions change connection."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    port, config = free_port(), postgres.folder / "pgbouncer.ini"
    config.write_text(f"""
[databases]
* = host=127.0.0.1 port={postgres.port} user=vigil
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
""")
    url = settings.database_url.replace(f":{postgres.port}/", f":{port}/")
    with subprocess.Popen([program, "-q", config], **UNPRIVILEGED) as pooler:
        try:
            ready = [postgres.binaries / "pg_isready", "-q", "-d", url]
            eventually(lambda: subprocess.run(ready).returncode == 0)
            yield url
        finally:
            pooler.terminate()


@pytest.mark.postgres_only
def test_nodes_work_behind_pgbouncer_in_transaction_mode(pooled_url, start_vigil, receiver):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: start_vigil(database_url=pooled_url), range(2))

    assert_work_goes_on(second, make_history(first, receiver), receiver)
