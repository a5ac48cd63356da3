"""Checks out one revision of a repository, with the `git` on the PATH."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from backstay_worker import wire
from backstay_worker.artifacts.packing import Unusable
from backstay_worker.artifacts.urls import Unreachable

_DONE = b"checked out\n"
# It prints its success, since a runner reaps every child and so may take the exit code first.
# A server cannot be asked for an abbreviated commit, which is looked for in the whole history.
_SCRIPT = """
git init --quiet --template= . && git remote add -- origin "$REPO" || exit
printf %s "$AUTHORITY" > .git/authority
fetch() { git fetch --quiet ${DEPTH:+"--depth=$DEPTH"} ${TAGS:+--tags} -- origin "$REVISION"; }
commit=FETCH_HEAD
if [ -z "$MAY_BE_ABBREVIATED" ]; then
  fetch || exit
elif ! fetch 2> /dev/null; then
  git fetch --quiet --tags origin && commit=$(git rev-parse --verify "$REVISION^{commit}") || exit
fi
git checkout --quiet --detach "$commit" -- && rm .git/authority && echo checked out
"""
_CREDENTIAL_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$USERNAME" "$PASSWORD"; }; f"""
_SETTINGS = {
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
    "maintenance.auto": "false",
    # A helper container has little memory.
    "pack.threads": "1",
    "core.deltaBaseCacheLimit": "16m",
    "core.bigFileThreshold": "8m",
    "core.packedGitLimit": "32m",
    "core.packedGitWindowSize": "8m",
}
_INHERITED = ("path", "https_proxy", "all_proxy", "no_proxy")
_LASTING = re.compile(
    r"couldn't find remote ref|not our ref|Needed a single revision|repository '.*' not found"
    r"|Authentication failed|could not read Username|returned error: 40[134]|not supported"
)
_POLL_SECONDS = 0.2


def check_out(source: wire.Git, path: Path, on_progress: Callable[[], None], *, for_any_user: bool) -> None:
    """Into an empty folder. Raises Unusable, Unreachable, or whatever `on_progress` raises to stop it."""
    if not shutil.which("git"):
        raise Unusable("git is not installed: add it to the image, or with no cluster to this machine")
    with subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT],
        cwd=path,
        env=_environment(source),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        umask=0 if for_any_user else 0o022,
    ) as process:
        try:
            printed, errors = _wait(process, on_progress)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if printed.endswith(_DONE):
        return
    said = errors.decode(errors="replace")
    if password := source.get("password"):  # A server's words are in it.
        said = said.replace(password, "[redacted]")
    said = " ".join(said.split())[-500:]
    if _LASTING.search(said):
        raise Unusable(f"check its repo, revision and secret: {said}")
    raise Unreachable(said or "git ended without a reason")


def _wait(process: subprocess.Popen[bytes], on_progress: Callable[[], None]) -> tuple[bytes, bytes]:
    while True:
        on_progress()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)


def _environment(source: wire.Git) -> dict[str, str]:
    """Git reads none of the machine's settings or credentials, and writes none of these to disk."""
    settings = dict(_SETTINGS)
    if source.get("password"):
        # For this host alone, so that a redirect to another is not given the password.
        settings[f"credential.https://{urlsplit(source['repo']).netloc}.helper"] = _CREDENTIAL_HELPER
    if authority := (".git/authority" if source.get("authority") else os.environ.get("SSL_CERT_FILE")):
        settings["http.sslCAInfo"] = authority
    return {
        **{name: value for name, value in os.environ.items() if name.lower() in _INHERITED},
        "HOME": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ALLOW_PROTOCOL": "https",
        "GIT_TERMINAL_PROMPT": "0",
        **as_variables([*settings.items()]),
        "REPO": source["repo"],
        "REVISION": source["revision"],
        "MAY_BE_ABBREVIATED": "yes" if re.fullmatch(r"[0-9a-f]{4,39}", source["revision"]) else "",
        "DEPTH": str(source["depth"] or ""),
        "TAGS": "" if source["depth"] else "yes",
        "USERNAME": source.get("username") or "git",
        "PASSWORD": source.get("password", ""),
        "AUTHORITY": source.get("authority", ""),
    }


def as_variables(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Git's settings, as it reads them from the environment."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
