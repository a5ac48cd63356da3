"""Kubeconfigs are read as kubectl reads them."""

import asyncio
import base64
import json
import math
import os
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from backstay.kube.apiserver import credentials
from backstay.kube.connect import NoCluster, connect
from backstay.kube.process import certificates
from tests.kube.scripted import listening

SERVER = "https://127.0.0.1:1"


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    file = tmp_path / "kubeconfig"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(file))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def write(server, plugin=None, user=(), **cluster):
        version = "client.authentication.k8s.io/v1"
        exec_ = {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", plugin]}}
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": exec_ if plugin else {"token": "t", **dict(user)}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
            "current-context": "x",
        }
        file.write_text(json.dumps(config))

    return write


def issue(subject, issuer, issuer_key, extension):
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(days=1)
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in (issuer, subject))
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return certificate.public_bytes(Encoding.PEM), key


@asynccontextmanager
async def listening_with_tls(handler, folder):
    """Yields the fields of a kubeconfig's cluster. Its CA is an intermediate, whose root is not given."""
    root = ec.generate_private_key(ec.SECP256R1())
    authority, signer = issue("intermediate", "root", root, x509.BasicConstraints(True, 0))
    leaf, key = issue("api", "intermediate", signer, x509.SubjectAlternativeName([x509.DNSName("api")]))
    (folder / "tls.pem").write_bytes(
        leaf + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.pem")
    server = RawTestServer(handler, host="127.0.0.1")
    await server.start_server(ssl=context)
    try:
        yield {
            "server": str(server.make_url("")),
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "tls-server-name": "api",
        }
    finally:
        await server.close()


def test_the_ca_may_be_an_intermediate(kubeconfig, tmp_path):
    async def handler(request):
        return web.json_response({})

    async def scenario():
        async with listening_with_tls(handler, tmp_path) as cluster:
            kubeconfig(**cluster)
            async with connect() as connection:
                return connection.namespace

    assert asyncio.run(scenario()) == "shop"


COUNTING_PLUGIN = """
import json, pathlib
runs = pathlib.Path("runs")
runs.write_text(runs.read_text() + "x" if runs.exists() else "x")
status = {"token": runs.read_text(), "expirationTimestamp": "%s-01-01T00:00:00Z"}
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


@pytest.mark.parametrize(("expiry", "sent"), [(2999, ["x", "xx"]), (2000, ["xx"])])
def test_an_exec_plugin_runs_again_when_its_token_is_refused_or_expired(kubeconfig, tmp_path, expiry, sent):
    tokens = []

    async def handler(request):
        tokens.append(request.headers["Authorization"].removeprefix("Bearer "))
        return web.json_response({}, status=401 if tokens[-1] == "x" else 200)

    async def scenario():
        async with listening_with_tls(handler, tmp_path) as cluster:
            kubeconfig(plugin=COUNTING_PLUGIN % expiry, **cluster)
            async with connect() as connection:
                return connection.namespace

    assert (asyncio.run(scenario()), tokens) == ("shop", sent)


def test_the_kubeconfigs_impersonation_is_sent(kubeconfig):
    sent = []

    async def handler(request):
        sent.extend(each for each in request.headers.items() if each[0].startswith("Impersonate"))
        return web.json_response({})

    async def scenario():
        async with listening(handler) as url:
            kubeconfig(url, user={"as": "ann", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["1"]}})
            async with connect():
                pass

    asyncio.run(scenario())
    assert sent == [
        ("Impersonate-User", "ann"),
        ("Impersonate-Group", "a"),
        ("Impersonate-Group", "b"),
        ("Impersonate-Extra-x.io%2Fy", "1"),
    ]


def test_the_kubeconfigs_proxy_is_used(kubeconfig):
    hosts = []

    async def proxy(request):
        hosts.append(request.headers["Host"])
        return web.json_response({})

    async def scenario():
        async with listening(proxy) as url:
            kubeconfig("http://127.0.0.1:1", **{"proxy-url": url})
            async with connect():
                pass

    asyncio.run(scenario())
    assert hosts == ["127.0.0.1:1"]


@pytest.mark.parametrize(
    ("written", "context", "words"),
    [
        (None, None, "no cluster is configured"),
        ({}, None, "cannot reach the cluster at https://127.0.0.1:"),
        ({}, "other", "there is no context 'other'"),
        ({"proxy-url": "socks5://127.0.0.1:1"}, None, "a socks5:// proxy is not supported: .*kubectl proxy"),
        ({"insecure-skip-tls-verify": True, "certificate-authority": "ca"}, None, "remove one"),
        ({"plugin": "raise SystemExit(3)"}, None, "failed with exit code 3"),
        ({"plugin": "print('hello')"}, None, "did not print an ExecCredential"),
        ({"plugin": "print({})"}, None, "gave no token and no certificate"),
    ],
)
def test_no_cluster_is_one_line(kubeconfig, written, context, words):
    async def scenario():
        async with connect(context):
            pass

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        if written is not None:
            kubeconfig(f"https://127.0.0.1:{refusing.getsockname()[1]}", **written)
        with pytest.raises(NoCluster, match=words) as error:
            asyncio.run(scenario())
    assert "\n" not in str(error.value)


def write_config(file, name, user=None, **fields):
    config = {
        "clusters": [{"name": name, "cluster": {"server": f"{SERVER}/{name}"}}],
        "users": [{"name": name, "user": user or {"token": name}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(config | fields))


@pytest.mark.parametrize(
    ("paths", "chosen"),
    [
        (["staging", "prod"], "staging"),
        (["prod", "staging"], "prod"),
        (["absent", "empty", "", "unset", "staging", "prod", "staging"], "staging"),
        (["staging", "unset"], "staging"),
    ],
)
def test_the_first_file_with_a_current_context_chooses(kubeconfig, tmp_path, monkeypatch, paths, chosen):
    for name in ("staging", "prod"):
        write_config(tmp_path / name, name)
    write_config(tmp_path / "unset", "unset", **{"current-context": ""})
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(path and str(tmp_path / path) for path in paths))
    found = credentials.load()
    assert (found.server, found.authorization) == (f"{SERVER}/{chosen}", f"Bearer {chosen}")


def test_a_plugin_is_found_beside_the_file_that_names_it(kubeconfig, tmp_path, monkeypatch):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./log-in", "env": None}
    write_config(tmp_path / "a/config", "x", users=None)
    write_config(tmp_path / "b/config", "x", {"exec": plugin})
    (tmp_path / "b/log-in").write_text(f"#!{sys.executable}{COUNTING_PLUGIN % 2999}")
    (tmp_path / "b/log-in").chmod(0o700)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["a/config", "b/config"]))
    assert credentials.load().authorization == "Bearer x"
    assert (tmp_path / "runs").exists()


def test_a_token_file_wins_and_is_read_again(kubeconfig, tmp_path):
    (tmp_path / "token").write_text("fresh\n")
    kubeconfig(SERVER, user={"tokenFile": "token"})
    found = credentials.load()
    assert found.authorization == "Bearer fresh"
    assert found.expires < math.inf


def test_empty_fields_are_unset(kubeconfig):
    user = {"token": "", "auth-provider": None, "exec": None, "username": "a", "password": "b"}
    kubeconfig(SERVER, user=user, **{"proxy-url": "", "tls-server-name": ""})
    found = credentials.load()
    assert (found.authorization, found.proxy, found.server_name) == ("Basic YTpi", None, None)


@pytest.mark.parametrize(
    ("cluster", "server", "authorization"),
    [({}, "http://127.0.0.1:1", None), ({"insecure-skip-tls-verify": True}, SERVER, "Bearer t")],
)
def test_credentials_travel_only_over_tls(kubeconfig, cluster, server, authorization):
    kubeconfig("127.0.0.1:1", **cluster)
    found = credentials.load()
    assert (found.server, found.authorization) == (server, authorization)


def test_in_a_pod_the_default_namespace_is_the_pods(kubeconfig, tmp_path, monkeypatch):
    write_config(tmp_path / "kubeconfig", "x")
    assert credentials.load().namespace == "default"
    (tmp_path / "token").write_text("t")
    (tmp_path / "namespace").write_text("billing")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
    assert credentials.load().namespace == "billing"


@pytest.fixture
def service_account(kubeconfig, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("t\n")
    (tmp_path / "namespace").write_text("billing")
    (tmp_path / "ca.crt").write_bytes(certificates.generate().authority)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    for name in ("POD_NAMESPACE", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
    return tmp_path


@pytest.mark.parametrize(("host", "server"), [("127.0.0.1", SERVER), ("::1", "https://[::1]:1")])
@pytest.mark.parametrize("config", [None, "", "kind: Config"])
def test_a_pod_with_no_context_uses_its_service_account(service_account, monkeypatch, host, server, config):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    if config is not None:
        (service_account / "kubeconfig").write_text(config)
    found = credentials.load()
    assert (found.server, found.authorization, found.namespace) == (server, "Bearer t", "billing")
    assert found.tls.verify_mode == ssl.CERT_REQUIRED and found.tls.cert_store_stats()["x509"] == 1


def test_a_pod_without_a_token_is_told_so(service_account):
    (service_account / "token").unlink()
    with pytest.raises(NoCluster, match="the pod has no API token"):
        credentials.load()


def test_the_operator_does_not_load_the_kubernetes_package_in_a_pod(service_account):
    program = """
import contextlib, pathlib, sys
from backstay.cli.commands.operator import operator
with contextlib.suppress(SystemExit):  # It has imported everything when it finds that it has no settings.
    operator.callback()
from backstay.kube.process.main import credentials
credentials._SERVICE_ACCOUNT = pathlib.Path()
credentials.load()
print("kubernetes" in sys.modules)
import kubernetes  # A kubeconfig would need it.
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_a_plugins_prompt_is_shown_and_piped_input_is_not_its_to_read(kubeconfig):
    prompting = "import sys; print('enter the code', sys.stdin.read(), file=sys.stderr)"
    kubeconfig(SERVER, plugin=prompting + COUNTING_PLUGIN % 2999)
    program = f"from {credentials.__name__} import load; load(); print(input())"
    done = subprocess.run([sys.executable, "-c", program], input="items", capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr.strip()) == ("items", "enter the code")


def test_a_missing_plugin_gives_its_install_hint(kubeconfig, tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./gone", "installHint": "Get it."}
    write_config(tmp_path / "kubeconfig", "x", {"exec": plugin})
    with pytest.raises(NoCluster, match="gone was not found: Get it"):
        credentials.load()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda config: json.dumps(config, indent="\t")])
def test_a_kubeconfig_is_read_however_it_was_saved(kubeconfig, tmp_path, encoding, dump):
    write_config(file := tmp_path / "kubeconfig", "x")
    file.write_text(dump(json.loads(file.read_text())), encoding, newline="\r\n")
    assert credentials.load().authorization == "Bearer x"


def test_a_syntax_error_names_the_file_and_quotes_no_token(kubeconfig, tmp_path):
    (tmp_path / "kubeconfig").write_text("users:\n- user:\n    token: hunter2: x\n")
    with pytest.raises(NoCluster, match='kubeconfig", line 3') as error:
        credentials.load()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("exempt", "proxy"), [("*.corp.test", None), ("*.other.test", "http://127.0.0.1:1")])
def test_no_proxy_takes_wildcards(kubeconfig, monkeypatch, exempt, proxy):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", exempt)
    kubeconfig("https://api.corp.test")
    assert credentials.load().proxy == proxy
