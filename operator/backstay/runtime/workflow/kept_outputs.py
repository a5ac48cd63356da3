"""Writes the small outputs of a run's journalled steps to one ConfigMap, for people who use kubectl."""

import logging

from backstay.api import kinds, names
from backstay.api.stored import values
from backstay.ports import AlreadyExists, Refused
from backstay.runtime.workflow.live_run import LiveRun

_log = logging.getLogger(__name__)


async def write_outputs(live: LiveRun) -> None:
    """A key for each step. Backstay reads the ledger and not this, so a refusal holds up no run."""
    meta, store = live.head.metadata, live.context.store
    stored = {name: record.result and record.result.output for name, record in live.run.ledger.steps.items()}
    data = {
        name: values.unpack(text) if text and not values.is_reference(text) else None
        for name, text in stored.items()
    }
    present = {name: text for name, text in data.items() if text}
    if not (present or live.run.ledger.round):
        return
    name = names.derive(f"{meta.name[:42]}-outputs", meta.uid, "outputs")
    metadata = {
        "name": name,
        "namespace": meta.namespace,
        "labels": {**live.labels, names.RUN: meta.uid, names.MANAGED_BY: names.MANAGER},
        "ownerReferences": [live.steps.anchor.dump()],
    }
    body = {"apiVersion": "v1", "kind": kinds.CONFIG_MAP.name, "metadata": metadata, "data": present}
    try:
        try:
            await store.create(body)
        except AlreadyExists:
            await store.patch(kinds.CONFIG_MAP, meta.namespace, name, {"data": data})
    except Refused as error:
        _log.warning("cannot write the ConfigMap %s/%s: %s", meta.namespace, name, error)
