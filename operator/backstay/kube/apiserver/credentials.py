"""Where the API server is and how to prove who we are, as kubectl would find them.

The `kubernetes` package takes 9 MB, so it is imported only for a kubeconfig or a proxy.
"""

import math
import os
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit
from urllib.request import getproxies_environment

import yaml

from backstay.api.base import Object
from backstay.ports import StoreError

if TYPE_CHECKING:
    from backstay.kube.apiserver.kubeconfig import Context

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60
"""How long a token from a file is used. The kubelet replaces one minutes before it expires."""
_EXPIRY_MARGIN = 10


class NoCluster(StoreError):
    """No cluster is configured, or it cannot be reached. The message is one line."""


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    namespace: str = "default"
    authorization: str | None = None
    tls: ssl.SSLContext | bool = True
    server_name: str | None = None
    proxy: str | None = None
    expires: float = math.inf
    """When to load them again, by `time.time()`."""
    impersonation: tuple[tuple[str, str], ...] = ()

    def headers(self) -> list[tuple[str, str]]:
        return [*([("Authorization", self.authorization)] if self.authorization else ()), *self.impersonation]


def load(context: str | None = None) -> Credentials:
    """From the kubeconfig, or else from the pod's service account. May run an exec plugin, so it blocks."""
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        named = (Path(path).expanduser() for path in paths.split(os.pathsep) if path)
        files = [file for file in named if file.exists()]
        if files and (found := _from_files(files, context)):
            return found
        if context is None and _is_in_pod():
            return _from_service_account()
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise _unreadable(error) from error
    raise NoCluster(f"no cluster is configured: there is no kubeconfig at {paths}; set KUBECONFIG to one")


def _unreadable(error: Exception) -> NoCluster:
    return NoCluster(f"cannot load the cluster's credentials: {' '.join(str(error).split())}")


def _from_files(files: list[Path], name: str | None) -> Credentials | None:
    """None if they are empty, or leave the choice to the pod's service account."""
    from kubernetes.config import ConfigException

    from backstay.kube.apiserver import kubeconfig

    try:
        if not (files := kubeconfig.not_empty(files)):
            return None
        if chosen := kubeconfig.choose(files, name):
            return _from_kubeconfig(chosen, chosen.namespace or _default_namespace())
    except (ConfigException, yaml.YAMLError) as error:
        raise _unreadable(error) from error
    if not _is_in_pod():
        raise NoCluster("no cluster is chosen: name a context, or run `kubectl config use-context`")
    return None


def _from_kubeconfig(context: "Context", namespace: str) -> Credentials:
    from backstay.kube.apiserver import exec_plugin

    user = context.login
    expires = time.time() + _REREAD_SECONDS if "tokenFile" in user else math.inf
    if "exec" in user:
        user, expires = exec_plugin.log_in(user["exec"], context.cluster)
        expires -= _EXPIRY_MARGIN
    loader, found = context.loader(user), _blank()
    loader.load_and_set(found)
    if expiry := getattr(loader, "expiry", None):
        expires = expiry.timestamp() - _EXPIRY_MARGIN
    return replace(_credentials(found, namespace, expires), impersonation=tuple(_impersonation(context.user)))


def _impersonation(user: Object) -> Iterator[tuple[str, str]]:
    """The `kubernetes` client ignores impersonation, and would act with more rights than kubectl."""
    for key, header in (("as", "User"), ("as-uid", "Uid")):
        if user.get(key):
            yield f"Impersonate-{header}", user[key]
    yield from (("Impersonate-Group", group) for group in user.get("as-groups") or ())
    for key, given in (user.get("as-user-extra") or {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in given)


def _is_in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def _from_service_account() -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        raise ValueError("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is empty")
    file = _SERVICE_ACCOUNT / "token"
    if not (file.exists() and (token := file.read_text())):
        raise ValueError(f"the pod has no API token in {file}: give it a service account and mount its token")
    found = _blank()
    found.host = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    found.ssl_ca_cert, found.api_key["BearerToken"] = _SERVICE_ACCOUNT / "ca.crt", f"Bearer {token}"
    return _credentials(found, _default_namespace(), time.time() + _REREAD_SECONDS)


def _default_namespace() -> str:
    """Inside a pod, kubectl's default namespace is the pod's own, if the pod has an API token."""
    if not (_is_in_pod() and (_SERVICE_ACCOUNT / "token").exists()):
        return "default"
    return os.environ.get("POD_NAMESPACE") or (_SERVICE_ACCOUNT / "namespace").read_text().strip()


def _blank() -> SimpleNamespace:
    """An empty configuration for the `kubernetes` client's loaders to fill in."""
    unset = dict.fromkeys(("ssl_ca_cert", "cert_file", "key_file", "tls_server_name", "proxy"))
    return SimpleNamespace(api_key={}, verify_ssl=True, **unset)


def _credentials(found: SimpleNamespace, namespace: str, expires: float) -> Credentials:
    # The default context of Python 3.13 refuses the certificates of many clusters that kubectl accepts.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As for kubectl, the CA may be an intermediate.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif found.ssl_ca_cert:
        tls.load_verify_locations(found.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    return Credentials(
        server=found.host,
        namespace=namespace,
        authorization=found.api_key.get("BearerToken", "").strip() or None,
        tls=tls,
        server_name=found.tls_server_name,
        proxy=_usable_proxy(found.proxy or _proxy_from_environment(found.host)),
        expires=expires,
    )


def _usable_proxy(proxy: str | None) -> str | None:
    if not proxy:
        return None
    url = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(url).scheme) not in ("http", "https"):
        raise NoCluster(
            f"a {scheme}:// proxy is not supported: put an HTTP proxy in the kubeconfig's proxy-url or in "
            "HTTPS_PROXY, or point a context at `kubectl proxy`"
        )
    return url


def _proxy_from_environment(server: str) -> str | None:
    proxies = getproxies_environment()
    if not (proxy := proxies.get(urlsplit(server).scheme)):
        return None
    from kubernetes.client.rest import should_bypass_proxies

    # kubectl reads `*.example.com` as `.example.com`.
    exempt = proxies.get("no", "").replace("*.", ".")
    if should_bypass_proxies(server, f"localhost,127.0.0.0/8,::1/128,{exempt}"):
        return None
    return proxy
