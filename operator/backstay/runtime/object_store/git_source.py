"""What a pod is told of a repository in `artifacts.git`."""

import base64

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.artifacts import Git, check_repo, check_revision
from backstay.ports import Store
from backstay_worker import wire


async def describe(store: Store, namespace: str, git: Git, computed: Object) -> wire.Git:
    """Raises ValueError. The Secret is read for each attempt, so a token that is rotated works in a pool."""
    revision = computed.get("revision", git.revision)
    source: wire.Git = {
        "repo": check_repo(computed.get("repo", git.repo)),
        "revision": "HEAD" if revision is None else check_revision(revision),
        "depth": 1 if git.depth is None else git.depth,
    }
    if git.secret is None:
        return source
    if (secret := await store.get(kinds.SECRET, namespace, git.secret)) is None:
        raise ValueError(f"there is no Secret {git.secret!r} in this namespace: create it")
    username, password, authority = (_text(secret, key) for key in ("username", "password", "ca.crt"))
    if not (password or authority):
        raise ValueError(f"the Secret {git.secret!r} has neither password nor ca.crt: add one")
    if not f"{username}{password}".isprintable() or "\0" in authority:
        raise ValueError(f"the Secret {git.secret!r} has a control character in a value: remove it")
    return {**source, "username": username, "password": password, "authority": authority}


def _text(secret: Object, key: str) -> str:
    """A Secret that was made from a file may have a byte order mark, and end in a newline."""
    return base64.b64decode((secret.get("data") or {}).get(key, "")).decode("utf-8-sig", "replace").strip()
