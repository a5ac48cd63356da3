"""Chooses a context from the kubeconfig files by kubectl's rules, where the `kubernetes` client's differ."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.config import ConfigException, kube_config

from backstay.api.base import Object

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_AUTHORITY = {"certificate-authority", "certificate-authority-data"}
_CERTIFICATE = {"client-certificate", "client-certificate-data"}


@dataclass(frozen=True, slots=True)
class Context:
    """The entries of one context, with absolute paths and no empty fields."""

    cluster: Object
    user: Object
    namespace: str | None
    save: Callable[[], None]
    """Writes a token that an auth provider has refreshed back to its file."""

    @property
    def login(self) -> Object:
        """The user's credentials. kubectl sends none over plain HTTP."""
        return self.user if self.cluster["server"].startswith("https://") else {}

    def loader(self, user: Object) -> kube_config.KubeConfigLoader:
        config = {
            "clusters": [{"name": "chosen", "cluster": self.cluster}],
            "users": [{"name": "chosen", "user": user}],
            "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        }
        return kube_config.KubeConfigLoader(config, "chosen", config_persister=self.save)


class _Files(kube_config.KubeConfigMerger):
    """The client's own reading refuses UTF-16, as PowerShell writes it, and JSON with tabs."""

    def load_config(self, path: str) -> None:
        self.config_files[path] = _read(Path(path))


def _read(file: Path) -> Object:
    with suppress(ValueError):
        return dict(json.loads(file.read_bytes()))
    # From a stream, an error names the file and does not quote the line, which may hold a token.
    with file.open("rb") as stream:
        config = yaml.safe_load(stream) or {}
    if not isinstance(config, dict):
        raise ConfigException(f"{file} is not a kubeconfig")
    return config


def not_empty(files: list[Path]) -> list[Path]:
    return [file for file in files if _read(file)]


def choose(found: list[Path], name: str | None) -> Context | None:
    """The named context, or else the current one, if any file has one. Raises ConfigException."""
    merger = _Files(os.pathsep.join(map(str, found)))  # type: ignore[no-untyped-call]
    # The first file that sets it wins. The client takes the last, which may be another cluster.
    current = (config.get("current-context") for config in merger.config_files.values())
    if not (name := name or next(filter(None, current), None)):
        return None
    if (context := _entry(merger, "context", name)) is None:
        raise ConfigException(f"there is no context {name!r}: see `kubectl config get-contexts`")
    cluster = _entry(merger, "cluster", context.get("cluster")) or {}
    user = _entry(merger, "user", context.get("user")) or {}
    if "server" not in cluster:
        raise ConfigException(f"the context {name!r} names no cluster that has a server")
    insecure, trusted = "insecure-skip-tls-verify" in cluster, cluster.keys() & _AUTHORITY
    if insecure and trusted:
        raise ConfigException(f"the cluster of {name!r} has a CA and insecure-skip-tls-verify: remove one")
    if "://" not in cluster["server"]:
        scheme = "https" if insecure or trusted or user.keys() & _CERTIFICATE else "http"
        cluster["server"] = f"{scheme}://{cluster['server']}"
    if "tokenFile" in user and Path(user["tokenFile"]).exists():
        user.pop("token", None)
    if user.keys() & {*_CERTIFICATE, "username", "token", "tokenFile"}:
        user.pop("exec", None)
    return Context(cluster, user, context.get("namespace"), merger.save_changes)


def _entry(merger: _Files, kind: str, name: str | None) -> Object | None:
    """A copy of a context, cluster or user. Its paths are relative to the file that defines it."""
    for path, config in merger.config_files.items():
        for named in config.get(f"{kind}s") or ():
            if named.get("name") == name:
                return _resolved(named.get(kind) or {}, Path(path).absolute().parent)
    return None


def _resolved(fields: Object, folder: Path) -> Object:
    entry = {key: value for key, value in fields.items() if value}
    entry |= {key: str(folder / entry[key]) for key in _FILE_FIELDS if key in entry}
    if os.sep in (command := entry.get("exec", {}).get("command", "")):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
