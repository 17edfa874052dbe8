"""VIGIL as an operator runs it: `vigil serve` processes, behind nginx with TLS, and a provider."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import trustme

from tests.support.node import node_with
from tests.support.process import served
from tests.support.waiting import eventually

HERE = Path(__file__).parent
CLIENT_SECRET = "a-secret-used-only-in-tests"
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    log_format nodes '$upstream_addr $status $uri';
    access_log access.log nodes;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    upstream vigil { %(nodes)s }
    server {
        listen 127.0.0.1:%(port)s ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        client_max_body_size 2m;
        location / {
            proxy_pass http://vigil;
            proxy_set_header Host $http_host;
            proxy_read_timeout 90s;
        }
    }
}
"""


class Deployment(ExitStack):
    """On PostgreSQL, two nodes take turns behind nginx. On SQLite, there is one and no proxy."""

    def __init__(self, settings, folder):
        super().__init__()
        self._settings, self._folder = settings, folder
        self._accounts = {}
        self._port = self.enter_context(_reserved_port())
        self.url = f"http{'s' if settings.database_url else ''}://127.0.0.1:{self._port}"

    def start(self):
        folder, ca = self._folder, trustme.CA()
        ca.cert_pem.write_to_path(folder / "ca.pem")
        certificate = ca.issue_cert("localhost", "127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "secret").write_text(f"{CLIENT_SECRET}\n")
        env = {
            "VIGIL_PUBLIC_URL": self.url,
            "VIGIL_OIDC_ISSUER": self._start_provider(),
            "VIGIL_OIDC_CLIENT_ID": "vigil",
            "VIGIL_OIDC_CLIENT_SECRET": f"file:{folder / 'secret'}",
            "VIGIL_OIDC_CA": str(folder / "ca.pem"),
            "VIGIL_OIDC_CHECK_EVERY": "1s",
        }
        self.nodes = [
            self.enter_context(
                served(self._settings, folder / f"{number}.log", "--port", str(port), env=env)
            )[1]
            for number, port in enumerate([0, 0] if self._settings.database_url else [self._port])
        ]
        self.admin = self.nodes[0]
        if len(self.nodes) > 1:
            self._start_nginx()

    def set_account(self, subject, groups):
        """With None for `groups`, the provider forgets the account."""
        self._accounts[subject] = groups
        draft = self._folder / "accounts.draft"
        draft.write_text(json.dumps(self._accounts))
        draft.replace(self._folder / "accounts.json")

    def nodes_that_served(self, path):
        lines = (self._folder / "access.log").read_text().splitlines()
        return {line.split()[0] for line in lines if line.endswith(path)}

    def _start_provider(self):
        node, callback = node_with(HERE / "node_modules"), f"{self.url}/console/sso/callback"
        arguments = ["server.pem", "accounts.json", callback, CLIENT_SECRET]
        log = self._run("provider", node, HERE / "provider.js", *arguments)
        return eventually(lambda: re.search(r"serving (\S+)\n", log()))[1]

    def _start_nginx(self):
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        nodes = " ".join(f"server {node.url.removeprefix('http://')};" for node in self.nodes)
        (self._folder / "nginx.conf").write_text(NGINX % {"nodes": nodes, "port": self._port})
        arguments = ["-p", self._folder, "-c", "nginx.conf", "-e", "stderr"]
        log = self._run("nginx", nginx or pytest.skip("nginx is not installed"), *arguments)
        eventually(lambda: log() is not None and (self._folder / "nginx.pid").exists())

    def _run(self, name, *command):
        """Returns a function that reads the program's output, and fails if it has ended."""
        path = self._folder / f"{name}.log"
        with path.open("w") as output:
            process = subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)

        def log():
            assert process.poll() is None, path.read_text()
            return path.read_text()

        return log


@contextmanager
def _reserved_port():
    """While it is bound but not listening, only a program that names the port can have it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
