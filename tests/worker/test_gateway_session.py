"""The protocol's promises, TLS, and the helpers that move files."""

import base64
import os
import socket
import ssl
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from backstay_worker import codec, wire
from backstay_worker.runner import connection
from backstay_worker.runner.connection import BadSettings, Gateway
from backstay_worker.runner.gateway_session import SHARED_BYTES, GatewaySession
from tests.worker.fake_gateway import FakeGateway, assignment
from tests.worker.runners import eventually


def test_a_stop_for_an_unknown_attempt_is_answered(gateway, runner):
    gateway.stop({"id": "unknown"})
    assert gateway.result({"id": "unknown"}) == {"id": "unknown", "outcome": "stopped", "started": False}


def test_an_attempt_never_runs_twice(gateway, runner, tmp_path):
    made = gateway.start(assignment("echo"))
    gateway.result(made)
    gateway.start(made)
    gateway.run("nothing")
    assert (tmp_path / "calls").read_text().split() == [made["input"]["name"]]


@pytest.mark.parametrize("status", [400, 429, 503])
def test_a_result_is_kept_until_acknowledged_and_delays_no_other(gateway, launch, status):
    launch("run", "sample_app", "--slots", 1)
    slow = assignment("nothing")
    gateway.refuse = lambda path, body: status if body.get("id") == slow["id"] else None
    gateway.start(slow)
    gateway.until(lambda: gateway.refused)
    other = gateway.start(assignment("nothing"))
    assert gateway.result(other)["outcome"] == "complete"
    gateway.until(lambda: slow["id"] in gateway.polls[-1]["stopping"])
    gateway.refuse = lambda path, body: None
    assert gateway.result(slow)["outcome"] == "complete"


@pytest.fixture
def deliver_together(gateway, tmp_path):
    """Gives a session a result for each id at one moment, and returns the session."""
    (token := tmp_path / "token").write_text(gateway.token)
    address = Gateway({wire.GATEWAY_ENV: gateway.url, wire.TOKEN_FILE_ENV: str(token)})
    session = GatewaySession(address, start=lambda _: None, stop=lambda _: None, changed=lambda: None)

    def deliver_together(outputs):
        with session._lock:
            session._obey({"start": [{"id": id_} for id_ in outputs], "stop": []})
            for id_, output in outputs.items():
                session.deliver(id_, codec.encode({"id": id_, "output": output}).encode())
        return session

    yield deliver_together
    for each in address._idle:
        each._http.close()


@pytest.mark.parametrize("takes_lists", [True, False], ids=["this gateway", "that of 0.1.0"])
def test_small_results_that_come_together_share_a_request(gateway, deliver_together, takes_lists):
    gateway.takes_lists, outputs = takes_lists, {"a": "1", "large": "2" * SHARED_BYTES, "b": "3"}
    session = deliver_together(outputs)
    eventually(lambda: session.idle)
    assert gateway.lists == [["a", "b"]]
    assert {id_: result["output"] for id_, result in gateway.results.items()} == outputs


def test_a_refused_result_is_parted_from_those_that_shared_its_request(gateway, deliver_together):
    gateway.refuse = lambda path, body: 400 if body["id"] == "bad" else None
    session = deliver_together({"bad": "1", "good": "2"})
    eventually(lambda: [*session._held] == ["bad"])
    gateway.refuse = lambda path, body: None
    eventually(lambda: session.idle)
    assert gateway.results.keys() == {"bad", "good"}


def test_a_conflict_is_an_acknowledgement(gateway, launch):
    gateway.refuse = lambda path, body: 409 if path == wire.RESULT_PATH else None
    gateway.start(assignment("nothing"))
    assert launch("run", "sample_app", "--once").wait() == 0
    assert len(gateway.refused) == 1


def test_the_token_rotates(gateway, runner, tmp_path):
    gateway.run("nothing")
    gateway.token = "second"
    made = gateway.start(assignment("nothing"))
    gateway.until(lambda: gateway.refused)
    (tmp_path / "token").write_text("second")
    assert gateway.result(made)["outcome"] == "complete"


def test_plain_http_is_only_for_loopback():
    with pytest.raises(BadSettings, match="must be an https URL"):
        Gateway({wire.GATEWAY_ENV: "http://gateway.invalid", wire.TOKEN_FILE_ENV: "token"})


@pytest.fixture
def serve_tls(tmp_path):
    servers = []

    def serve_tls(name):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (tmp_path / "tls.pem").write_bytes(pem + private)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "tls.pem")
        servers.append(FakeGateway(context))
        return servers[-1], {wire.GATEWAY_CA_ENV: pem.decode()}

    yield serve_tls
    for server in servers:
        server.close()


def test_tls(serve_tls, launch):
    gateway, env = serve_tls(wire.SERVER_NAME)
    runner = launch("run", "sample_app", gateway=gateway, **env)
    gateway.outputs["far"] = 5
    assert gateway.run("ask")["output"] == "[{},5,null,1]"
    runner.terminate()
    gateway.until(lambda: gateway.polls[-1]["draining"])
    assert runner.wait() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_a_recreated_service_is_found_by_its_name(serve_tls, launch):
    gateway, env = serve_tls(wire.SERVER_NAME)
    env |= {wire.GATEWAY_ENV: gateway.url.replace(".1:", ".2:"), wire.GATEWAY_SERVICE_ENV: "127.0.0.1"}
    with socket.socket() as old_address:
        old_address.bind(("127.0.0.2", gateway.server_port))  # It refuses connections.
        launch("run", "sample_app", gateway=gateway, **env)
        assert gateway.run("nothing")["outcome"] == "complete"


def test_a_replica_that_accepts_and_never_shakes_hands_is_soon_left(serve_tls, tmp_path, monkeypatch):
    server, env = serve_tls(wire.SERVER_NAME)
    (token := tmp_path / "token").write_text(server.token)
    monkeypatch.setattr(connection, "HANDSHAKE_SECONDS", 0.5)
    monkeypatch.setattr(wire, "GIVE_UP_SECONDS", 3600)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        url = f"https://127.0.0.1:{hung.getsockname()[1]}"
        gateway = Gateway(env | {wire.GATEWAY_ENV: url, wire.TOKEN_FILE_ENV: str(token)})
        gateway.look_up = lambda: setattr(gateway, "port", server.server_port)
        caller = connection.Connection(gateway)
        with closing(caller._http):
            assert caller.call(wire.RESULT_PATH, lambda: b'{"id": "a", "outcome": "complete"}').status == 200


def test_a_certificate_for_another_name_gets_no_token(serve_tls, launch):
    gateway, env = serve_tls("another-name")
    runner = launch("run", "sample_app", gateway=gateway, **env)
    eventually(lambda: "Hostname mismatch" in runner.log)
    assert not gateway.polls


def test_fetch(gateway, launch, tmp_path):
    gateway.input = '{"args":"é"}'.encode()
    assert launch("fetch", "input.json").wait() == 0
    assert (tmp_path / "input.json").read_bytes() == gateway.input
    assert (tmp_path / "input.json").stat().st_mode & 0o777 == 0o644


def test_fetch_fails_when_refused(gateway, launch):
    gateway.refuse = lambda path, body: 404
    runner = launch("fetch", "input.json")
    assert runner.wait() == 1
    assert "cannot fetch the input: refused" in runner.log


@pytest.mark.parametrize("size", [None, 0, wire.MAX_FILE, wire.MAX_FILE + 1])
def test_collect(gateway, launch, tmp_path, size):
    runner = launch("collect", "output")
    gateway.until(lambda: gateway.polls)
    expected = {"id": "a", "outcome": "file", "started": True, "size": size or 0}
    if size is not None:
        content = os.urandom(size)
        (tmp_path / "output").write_bytes(content)
        if size <= wire.MAX_FILE:
            expected["output"] = base64.b64encode(content).decode()
    assert gateway.result(gateway.start({"id": "a"})) == expected
    assert runner.wait() == 0


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("token")])
def test_collect_reads_only_a_regular_file(gateway, launch, tmp_path, make):
    make(tmp_path / "output")
    launch("collect", "output")
    result = gateway.result(gateway.start({"id": "a"}))
    assert (result["outcome"], result["reason"]) == ("discard", "BadOutput")
    assert "output" not in result


def test_collect_exits_on_sigterm(gateway, launch):
    runner = launch("collect", "output")
    gateway.until(lambda: gateway.polls)
    runner.terminate()
    assert runner.wait() == 0
