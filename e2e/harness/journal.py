"""The Jobs and Workflows that are kept in a namespace's journal, which no listing of their kind shows."""

import json
from contextlib import suppress

from backstay.api.stored import journal
from backstay.outputs.journal_reader import read_head
from e2e.harness.api import path

PART = "backstay.dev/journal"


def members(api, namespace):
    """Those in the live log and in the records, as of one moment."""
    parts = {each["metadata"]["name"]: each for each in api.list(path("journals", namespace))}
    families = {}
    for name, part in parts.items():
        if part["metadata"]["labels"][PART] == "record":
            with suppress(KeyError):  # The garbage collector has taken one of its segments.
                families |= _read(name, parts)
    if journal.HEAD in parts:
        families |= _read(journal.HEAD, parts)
    return [body for family in families.values() for body in family.values()]


def _read(name, parts):
    head, contents = read_head(parts[name]), journal.Contents()
    for chunk in [*(parts[segment]["data"] for segment in head.segment_names()), *head.tail]:
        for line in journal.lines_of(chunk):
            contents.apply(json.loads(line))
    return contents.families


def wait_until_empty(api, namespace):
    """Wait until no segment, record or finalizer is left. The head may stay, with nothing in it."""

    def is_bare(part):
        meta = part["metadata"]
        if meta["name"] != journal.HEAD or meta.get("finalizers"):
            return False
        return not read_head(part).segments and not _read(journal.HEAD, {journal.HEAD: part})

    api.wait_for_list(path("journals", namespace), lambda parts: all(map(is_bare, parts)))


def destroy(api, namespace):
    """Delete every Journal, and take off the finalizer that keeps the head."""
    api.request("DELETE", path("journals", namespace))
    api.patch(path("journals", namespace, journal.HEAD), {"metadata": {"finalizers": None}})
