"""Transfers over real HTTP, against a server on loopback that misbehaves."""

import hashlib
import ipaddress
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from backstay_worker.artifacts import transfer, urls
from backstay_worker.artifacts.selection import Made

DATA = b"0123456789"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status = self.server.script.pop(0)
        if isinstance(status, threading.Event):
            status = 200 if status.wait(20) else 500
        self.send_response(200 if status == "cut" else status)
        self.send_header("Content-Length", str(len(DATA)))
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/plain")
        self.end_headers()
        self.wfile.write(DATA[:3] if status == "cut" else DATA)

    def do_PUT(self):
        self.server.received = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def log_message(self, *_):
        pass


def self_signed(path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(
        certificate.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    return path


@pytest.fixture
def server(tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem := self_signed(tmp_path / "server.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(transfer, "FIRST_PAUSE", 0.001)
    urls._opener.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.socket = tls.wrap_socket(served.socket, server_side=True)
        served.url = f"https://127.0.0.1:{served.server_port}/x?signature=private"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()
    urls._opener.cache_clear()


def get(server, folder, *, in_store, **more):
    calls = []

    def ask(call):
        calls.append(call)
        download = {"path": "x", "urls": [server.url], "kind": "file", "sha256": None, "in_store": in_store}
        return {"downloads": [download | more]}

    return transfer.attempt(lambda: transfer.Transfer(ask).get(folder), started=False), calls


def test_a_download_from_the_store_outlasts_refusals_and_a_cut_connection(server, tmp_path):
    server.script = [503, 403, "cut", 200]
    ending, calls = get(server, tmp_path, in_store=True)
    assert (ending, (tmp_path / "x").read_bytes()) == (None, DATA)
    assert [bool(call.get("message")) for call in calls if call["do"] == "wait"] == [True, True, True, False]
    assert "private" not in str(calls)


@pytest.mark.parametrize(
    ("status", "outcome"), [(200, None), (404, "discard"), (302, "discard"), (503, "retry"), ("cut", "retry")]
)
def test_an_https_source_that_fails_ends_the_attempt(server, tmp_path, status, outcome):
    server.script = [status]
    ending, _ = get(server, tmp_path, in_store=False)
    assert (ending and ending["outcome"]) == outcome
    assert "private" not in str(ending)


@pytest.mark.parametrize(("status", "outcome"), [(404, None), (403, "discard")])
def test_an_optional_https_source_may_only_be_missing(server, tmp_path, status, outcome):
    server.script = [status]
    ending, _ = get(server, tmp_path, in_store=False, optional=True)
    assert (ending and ending["outcome"]) == outcome
    assert ending or not (tmp_path / "x").exists()


def test_an_upload_is_committed_only_once_the_store_has_taken_it(server, tmp_path):
    server.script, calls = [500, 200], []
    (tmp_path / "x").write_bytes(DATA)
    transfer.Transfer(lambda call: calls.append(call) or {"parts": [(server.url, len(DATA))]}).put(
        [Made("x", tmp_path)]
    )
    assert [call["do"] for call in calls] == ["upload", "wait", "upload", "wait", "commit"]
    assert (server.received, calls[-1]["sha256"]) == (DATA, hashlib.sha256(DATA).hexdigest())


@pytest.mark.parametrize("move", ["get", "put"])
def test_a_silent_store_is_reported_while_the_transfer_goes_on_waiting(server, tmp_path, monkeypatch, move):
    monkeypatch.setattr(transfer, "QUIET_SECONDS", 0.05)
    server.script, waits = [reported := threading.Event()], []
    (tmp_path / "x").write_bytes(DATA)
    download = {"path": "x", "urls": [server.url], "kind": "file", "sha256": None, "in_store": True}

    def ask(call):
        if call["do"] == "wait":
            waits.append(call.get("message"))
            reported.set()
        return {"downloads": [download], "parts": [(server.url, len(DATA))]}

    moving = transfer.Transfer(ask)
    moving.get(tmp_path) if move == "get" else moving.put([Made("x", tmp_path)])
    assert ("no progress" in waits[0], waits[-1]) == (True, None)
