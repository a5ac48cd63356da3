"""Serves one repository over https. As a program, it takes its certificate and key from $TLS_PEM.

/public.git is open, /private.git needs the password, /busy.git answers 503, /moved.git redirects to the
private one at the server's `moved_to`, and /note is a plain file.
"""

import base64
import os
import ssl
import subprocess
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8443
USERNAME, PASSWORD = "builder", "a $ecret; 'token'"
_AUTHORIZATION = f"Basic {base64.b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"


def make_repository(folder):
    """Three commits, whose VERSION is 1, 2 and 3: the tag v1, and the branches main and next."""
    script = """
    git init -q -b main . && git config user.name test && git config user.email test@example.com
    printf '#!/bin/sh\\necho built\\n' > build && chmod +x build
    commit() { echo $1 > VERSION && git add . && git commit -qm $1 && git rev-parse HEAD; }
    commit 1 && git tag -am v1 v1 && commit 2 && git switch -qc next && commit 3 && git switch -q main
    """
    env = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=env, text=True).split()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, rest = self.path[1:].partition("/")
        self.server.authorizations.add(given := self.headers["Authorization"])
        if name == "note":
            self._answer(200, b"noted")
        elif name == "moved.git":
            self._answer(302, Location=f"{self.server.moved_to}/private.git/{rest}")
        elif name == "private.git" and given != _AUTHORIZATION:
            said = base64.b64decode((given or "").removeprefix("Basic "))
            self._answer(401, said, **{"WWW-Authenticate": "Basic", "Content-Type": "text/plain"})
        elif name in ("public.git", "private.git"):
            self._git(*rest.partition("?")[::2])
        else:
            self._answer(503 if name == "busy.git" else 404)

    do_POST = do_GET

    def _git(self, path, query):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "PATH_TRANSLATED": str(Path(self.server.folder, ".git", path)),
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        head, _, body = subprocess.check_output(["git", "http-backend"], input=body, env=env).partition(
            b"\r\n\r\n"
        )
        self._answer(200, body, **dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def _answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def make_server(address, pem, folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = ThreadingHTTPServer(address, Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.folder, server.commits, server.authorizations = folder, make_repository(folder), set()
    return server


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile(buffering=0) as pem:
        pem.write(os.environ["TLS_PEM"].encode())
        make_server(("", PORT), pem.name, tempfile.mkdtemp()).serve_forever()
