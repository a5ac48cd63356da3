"""The files and folders that a task reads and writes, and where one that it reads comes from."""

import re
from itertools import combinations
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from backstay.api import limits
from backstay.api.base import Model, ObjectName
from backstay.api.stored import bucket_keys

_NAME = r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}"
_FROM_STEP = re.compile(rf"({_NAME})/({_NAME})(?:/([0-9]{{1,8}}))?(?::(.*))?", re.DOTALL)
_REVISION = re.compile(r"\w[-\w./+@#=,]{0,254}")
_LONGEST = 4096
_PUBLISHED_PATH = 512
_STORE_SCHEMES = ("store", "s3", "gs", "az")
_FORMS = "write STEP/NAME, STEP/NAME/INDEX, STEP/NAME:PATH, store://PATH or an https URL"

NO_STORE = "artifacts need an object store, and this installation has none: set the chart's objectStore.url"

ArtifactName = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.]*$")]

_Address = Annotated[str, Field(max_length=_LONGEST)]


class FromStep(NamedTuple):
    step: str
    """A step's name; or, for a Job that stands alone, that of a Job in its `deps`."""
    name: str
    item: int | None
    """The index of one item of a fan-out."""
    part: str | None = None
    """The path of one file or folder inside the artifact."""


class FromUrl(NamedTuple):
    url: str
    in_store: bool


def source_of(text: object) -> FromStep | FromUrl:
    """Read a value of `get`. Raises ValueError."""
    if not isinstance(text, str):
        raise ValueError(f"it must be text: {_FORMS}")
    if match := _FROM_STEP.fullmatch(text):
        return FromStep(match[1], match[2], None if match[3] is None else int(match[3]), _part(match[4]))
    if text.partition("://")[0] in _STORE_SCHEMES:
        return FromUrl(text, in_store=True)
    if text.startswith("https://"):
        return FromUrl(_check_https(text), in_store=False)
    raise ValueError(f"{text.partition('?')[0]!r:.80} is not a source: {_FORMS}")


def _check_https(text: str) -> str:
    url = urlsplit(text)
    if not url.hostname or "@" in url.netloc or url.port == 0 or re.search(r"[^!-~]", text):
        raise ValueError("an https URL needs a host, no user name, and %XX for spaces and accents")
    return text


def check_repo(text: object) -> str:
    if not (isinstance(text, str) and text.startswith("https://") and len(text) <= _LONGEST):
        raise ValueError("repo must be an https URL: write one such as https://example.com/shop.git")
    return _check_https(text)


def check_revision(text: object) -> str:
    """One name, and so never an option, a refspec or a pattern."""
    if not (isinstance(text, str) and _REVISION.fullmatch(text)) or ".." in text:
        raise ValueError(f"{text!r:.80} is not a revision: name a branch, a tag, a ref or a commit, as text")
    return text


def published_path(url: object) -> str:
    """Read a value of `publish`, as a path in the namespace's folder. Raises ValueError."""
    if not (isinstance(url, str) and url.startswith("store://shared/")):
        raise ValueError(f"{url!r:.80} is outside what a task may write: use store://shared/PATH")
    # A final slash is refused, or an empty value in `go/${args.branch}` would take the name of the folder.
    path = url.removeprefix("store://")
    if not bucket_keys.is_key(path) or not _fits(path):
        rule = f"up to {_PUBLISHED_PATH} bytes, and 200 in a part, with no empty part, '.' or '..'"
        raise ValueError(f"{url!r:.80} is not a path in the store: use {rule}")
    if f"{bucket_keys.PACKED}/" in f"{path}/":
        raise ValueError(f"{bucket_keys.PACKED} is added to the name of a folder: leave it out")
    return path


def _fits(path: str) -> bool:
    return len(path.encode()) <= _PUBLISHED_PATH and all(
        len(each.encode()) <= 200 for each in path.split("/")
    )


def _part(text: str | None) -> str | None:
    if text is None:
        return None
    if not _stays_inside(text):
        raise ValueError(f"{text!r:.80} is not a path inside an artifact: write one such as docs/index.html")
    return "/".join(PurePosixPath(text).parts) or None


def _stays_inside(path: str) -> bool:
    """An empty part is refused, since an expression that came out empty would otherwise name a parent."""
    return {"", ".."}.isdisjoint(path.removesuffix("/").split("/"))


def _check_workspace_path(text: str) -> None:
    if is_computed(text):
        raise ValueError("the path cannot hold an expression: write the path itself")
    if not (_stays_inside(text) and text.isprintable() and _fits(text)):
        cure = "write a relative one such as dist/site, with no '..', or '.' for all of it"
        raise ValueError(f"{text!r:.80} is not a path inside the workspace: {cure}")


def is_computed(text: str) -> bool:
    return "${" in text


class Git(Model):
    """One revision of a git repository."""

    repo: str = Field(max_length=_LONGEST)
    """Its https URL, or `${...}`."""
    revision: str | None = Field(None, max_length=_LONGEST)
    """A branch, a tag, a ref or a commit. It may hold `${...}`. By default, the repository's main branch."""
    depth: int | None = Field(None, ge=0, le=1_000_000)
    """How many commits of history to fetch. Default 1; 0 is all of it, with every tag."""
    secret: ObjectName | None = None
    """A Secret with `username` and `password`, or with `ca.crt` for a private authority, or with all."""

    @field_validator("repo", "revision")
    @classmethod
    def _literal(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is None or is_computed(text):
            return text
        return check_repo(text) if info.field_name == "repo" else check_revision(text)

    @model_validator(mode="after")
    def _known_host(self) -> Self:
        if self.secret and is_computed(self.repo):
            raise ValueError("an expression in repo would choose who gets the secret: write the URL itself")
        return self


class Artifacts(Model):
    """Files and folders at $BACKSTAY_ARTIFACTS/NAME, which pass through the object store."""

    put: list[ArtifactName] | None = Field(None, max_length=limits.ARTIFACTS)
    """What the program writes. Each is stored before the task is Completed."""
    get: dict[str, _Address] | None = Field(None, max_length=limits.ARTIFACTS)
    """What it reads, by name: `STEP/NAME`, `caller/NAME`, `store://PATH` or an https URL, or `${...}`."""
    optional: list[ArtifactName] | None = Field(None, max_length=limits.ARTIFACTS)
    """Those of `get` whose source may have nothing, and those of `put` that need not be written."""
    always: list[ArtifactName] | None = Field(None, max_length=limits.ARTIFACTS)
    """Those of `put` that are stored even if the program fails, such as a test report."""
    text: dict[str, Annotated[str, Field(max_length=limits.ARTIFACT_TEXT)]] | None = Field(
        None, max_length=limits.ARTIFACTS
    )
    """Files that it reads, by name, with their contents. They are never evaluated."""
    git: dict[str, Git] | None = Field(None, max_length=limits.ARTIFACTS)
    """Repositories that it reads, by name. Each is checked out as a folder."""
    keep: list[ArtifactName] | None = Field(None, max_length=limits.ARTIFACTS)
    """Those of `put` that stay in the store when the run is deleted."""
    publish: dict[str, _Address] | None = Field(None, max_length=limits.ARTIFACTS)
    """Names of your own, which outlast the run, for those of `put`: `store://shared/PATH`, or `${...}`."""
    workspace: dict[str, _Address] | None = Field(None, max_length=limits.ARTIFACTS)
    """Those of `put` that are read from the run's workspace, each with its path there, or `.` for all."""

    @property
    def read(self) -> list[str]:
        """The names of what is in the folder when the program starts."""
        return [*(self.get or ()), *(self.text or ()), *(self.git or ())]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.put or ())) < len(self.put or ()):
            raise ValueError("put has a name twice: keep one")
        for field in ("keep", "publish", "always", "workspace"):
            if unknown := set(getattr(self, field) or ()) - set(self.put or ()):
                raise ValueError(f"{field} names {min(unknown)!r}, which is not in put: add it there")
        if len(set((self.publish or {}).values())) < len(self.publish or ()):
            raise ValueError("publish has a path twice: give each artifact its own")
        if unknown := set(self.optional or ()) - {*(self.get or ()), *(self.put or ())}:
            raise ValueError(f"optional names {min(unknown)!r}, which is not in get or put: add it there")
        if both := set(self.optional or ()) & set(self.always or ()):
            # A failed attempt's artifact would otherwise pass for that of a later one that wrote none.
            raise ValueError(f"optional and always both name {min(both)!r}: keep one")
        for one, other in combinations(("get", "text", "git"), 2):
            if both := set(getattr(self, one) or ()) & set(getattr(self, other) or ()):
                raise ValueError(f"{one} and {other} both name {min(both)!r}: rename one")
        for name in self.read:
            if not re.fullmatch(_NAME, name):
                raise ValueError(f"{name!r:.80} is not a name: use up to 63 letters, digits, '-', '_', '.'")
        checks = {"get": source_of, "publish": published_path, "workspace": _check_workspace_path}
        for field, check in checks.items():
            for name, text in (getattr(self, field) or {}).items():
                try:
                    if field == "workspace" or not is_computed(text):
                        check(text)
                except ValueError as error:
                    raise ValueError(f"{field}.{name}: {error}") from None
        return self
