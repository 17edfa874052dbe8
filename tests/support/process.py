"""`vigil serve` as a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from tests.support.server import Org
from tests.support.waiting import eventually


def serve_env(settings):
    given = {
        "VIGIL_DATA_DIR": str(settings.data_dir),
        "VIGIL_DATABASE_URL": settings.database_url,
        "VIGIL_MASTER_KEY": settings.master_key,
        "VIGIL_ADMIN_KEY": settings.admin_key,
        "VIGIL_PORT": "0",
    }
    return os.environ | {name: value for name, value in given.items() if value}


@contextmanager
def served(settings, log, *flags, env=None, dev=True, open_files=None):
    """Yields the process and its first org. All that it prints goes to the file `log`."""
    with log.open("w") as output:
        command = [sys.executable, "-m", "vigil", "serve", *["--dev"] * dev, *flags]
        if open_files:
            command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
        env = serve_env(settings) | (env or {})
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)

    def announced():
        assert process.poll() is None, log.read_text()
        return re.search(r"serving on (http://[\d.:]+)", log.read_text())

    try:
        yield process, Org(eventually(announced)[1], settings.admin_key)
    finally:
        process.kill()
        process.wait()
