"""`vigil admin` as a process of its own."""

import base64
import json
import subprocess
import sys

from tests.support.process import serve_env

NEW_KEY = base64.b64encode(b"the next master key, for a test.").decode()


def admin(vigil, *words, succeeds=True, **env):
    command = [sys.executable, "-m", "vigil", "admin", *map(str, words)]
    env = serve_env(vigil.settings) | env
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds and "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip() if succeeds else done.stderr


def newest_entry(vigil):
    return json.loads(vigil.get("/ledger?limit=1")["items"][0]["entry"])
