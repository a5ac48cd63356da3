"""The programs that need no code: an HTTP request, and a Kubernetes object."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from backstay.api import limits, selector
from backstay.api.base import Model, Object
from backstay.api.problems import Invalid, parse

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_Text = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION)]
FORM = "application/x-www-form-urlencoded"


def media_type(headers: Mapping[str, Any]) -> str:
    """The Content-Type among the headers, without its parameters."""
    value = next((value for name, value in headers.items() if name.lower() == "content-type"), "")
    return str(value).partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


class SecretKey(Model):
    name: str = Field(min_length=1, max_length=253)
    key: str = Field(min_length=1, max_length=253)


class SecretHeader(Model):
    secret_key_ref: SecretKey
    prefix: str = ""


def _check_headers(headers: Object) -> Object:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r:.80} is not a header's name: use letters, digits and '-'")
        if isinstance(value, dict):
            try:
                parse(SecretHeader, value, (name,))
            except Invalid as error:
                cure = "write {secretKeyRef: {name: SECRET, key: KEY}}"
                raise ValueError(f"{error.problems[0]}: {cure}") from None
        elif not isinstance(value, str):
            raise ValueError(f"{name} must be a string: put it in quotes")
    return headers


def _check_url(url: str) -> str:
    if not url.lstrip().lower().startswith(("http://", "https://", "${")):
        raise ValueError(f"{url!r:.80} is not a URL: start it with https:// or http://")
    return url.strip()


class Http(Model):
    """One HTTP request. Its output is `{status, headers, body}`."""

    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] | None = None
    """Default POST with a body, and otherwise GET."""
    url: Annotated[str, Field(max_length=8 * limits.KIB), AfterValidator(_check_url)]
    """In a step it may hold `${...}`. A value is percent-encoded unless it begins the URL."""
    headers: Annotated[Object, AfterValidator(_check_headers)] | None = None
    """Each value is text, or `{secretKeyRef: {name, key}, prefix}` to read it from a Secret."""
    body: Any = None
    """Text is sent as it is, and any other value as JSON or a form. In a step it may hold `${...}`."""
    ok: list[Annotated[int, Field(ge=100, le=599)]] | None = Field(None, max_length=100)
    """Statuses that count as success, besides 2xx."""
    ok_when: _Text | None = None
    """A CEL condition on `response`, such as `response.body.ok`. A success that fails it is discarded."""

    def secret_headers(self) -> dict[str, SecretHeader]:
        given = (self.headers or {}).items()
        return {name: SecretHeader.model_validate(value) for name, value in given if isinstance(value, dict)}


class Target(Model):
    """An object that exists, or all that have some labels. In a step its values may hold `${...}`."""

    api_version: _Text
    """Such as `v1` or `apps/v1`."""
    kind: _Text
    """Such as `Deployment`."""
    namespace: _Text | None = None
    """By default the run's."""
    name: _Text | None = None
    """The object's name."""
    labels: dict[str, Annotated[str, Field(max_length=limits.EXPRESSION)]] | None = Field(None, max_length=64)
    """In place of `name`: every object that has all of these labels."""

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if (self.name is None) == (self.labels is None) or self.labels == {}:
            raise ValueError("set either name, or at least one of labels")
        for key in self.labels or ():
            if not selector.is_key(key):
                raise ValueError(f"labels: {key!r:.80} is not a label key")
        return self


class KubernetesObject(Model):
    """Applies, reads, patches or deletes an object under the task's service account."""

    manifest: Object | None = None
    """The object to apply. In a step it may hold `${...}`. Its namespace is by default the run's."""
    delete_with_run: bool | None = None
    """If this creates the object, delete it when the run, or a Job that stands alone, is deleted."""
    target: Target | None = None
    """In place of `manifest`: what to read, patch or delete."""
    patch: Any = None
    """For `target`: a mapping is a merge patch, and a list a JSON patch. In a step it may hold `${...}`."""
    ignore_unknown_fields: bool | None = None
    """Have the API server drop the fields that it does not know, and not refuse them."""
    wait_for: _Text | None = None
    """A CEL condition on `object` to wait for, such as `object.status.succeeded > 0`."""
    fail_when: _Text | None = None
    """A CEL condition on `object` that ends the wait, and fails the task for good."""
    delete: bool | None = None
    """Delete `target`. Alone in `compensate`: delete the step's object, if the step created it."""

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if (self.manifest is None) != bool(self.target or self.delete):
            raise ValueError("set either manifest, or target; or in compensate only delete: true")
        for field in ("apiVersion", "kind", "metadata"):
            if self.manifest is not None and not self.manifest.get(field):
                raise ValueError(f"manifest.{field} is required")
        if self.delete_with_run and self.manifest is None:
            raise ValueError("deleteWithRun is for an object that manifest creates: remove it")
        if self.ignore_unknown_fields and self.manifest is None and self.patch is None:
            raise ValueError("ignoreUnknownFields is for a manifest or a patch: remove it")
        if self.patch is not None:
            if self.delete or not (self.target and self.target.name):
                raise ValueError("patch changes one object: set target.name, and neither manifest nor delete")
            if not (isinstance(self.patch, dict | list) or str(self.patch).startswith("${")):
                raise ValueError("patch must be a mapping, or a list of JSON patch operations")
        if self.delete and (self.wait_for or self.fail_when):
            raise ValueError("delete waits until the object is gone: remove waitFor and failWhen")
        if self.fail_when and not self.wait_for:
            raise ValueError("failWhen ends a wait: set waitFor too")
        return self
