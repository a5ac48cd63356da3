"""The operator's process. kopf owns it: signals, login, startup, cleanup and the liveness probe."""

import asyncio
import gc
import logging
import sys
from typing import Any

import kopf
import uvloop
from pythonjsonlogger.json import JsonFormatter
from yarl import URL

from backstay.kube.apiserver import credentials, kopf_watch
from backstay.kube.apiserver.http import Server, reach
from backstay.kube.process import served_namespaces, serving, settings
from backstay.kube.process.replica import Deposed, Replica
from backstay.kube.process.settings import Environment

log = logging.getLogger(__name__)


async def operate(env: Environment, server: Server, stop: asyncio.Event | None = None) -> None:
    """Until SIGTERM, or `stop` is set. Raises Deposed, or whatever stopped the replica or kopf."""
    registry, stop = kopf.OperatorRegistry(), stop or asyncio.Event()
    replica = Replica(env, server, registry)
    running: asyncio.Task[None] | None = None

    @kopf.on.startup(registry=registry)
    async def start(settings: kopf.OperatorSettings, **_: Any) -> None:
        nonlocal running
        kopf_watch.configure(settings)
        await replica.wait_for_crds()
        running = asyncio.create_task(replica.run())
        running.add_done_callback(lambda _: stop.set())

    @kopf.on.probe(registry=registry)
    async def watches(**_: Any) -> str:
        if faults := replica.faults():
            raise kopf.PermanentError("; ".join(faults))
        return "ok"

    @kopf.on.cleanup(registry=registry)
    async def hand_over(**_: Any) -> None:
        if running:
            running.cancel()
            await asyncio.wait([running])

    await kopf.operator(
        registry=registry,
        standalone=True,  # kopf's peering is no leader election: see `election`.
        clusterwide=not env.namespaces,
        namespaces=env.namespaces,
        liveness_endpoint=str(
            URL.build(scheme="http", host=env.pod_ip, port=serving.LIVENESS_PORT) / "healthz"
        ),
        stop_flag=stop,
    )
    if running and not running.cancelled():
        running.result()


def _log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    renamed = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        JsonFormatter(["levelname", "name", "message"], rename_fields=renamed, timestamp="time")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Libraries stay at WARNING: below that, kopf logs every event, with bodies.
    logging.getLogger("backstay").setLevel(level)


async def _run(env: Environment) -> None:
    async with reach(credentials.load) as server:
        served = await served_namespaces.find(server, env.namespaces)
        stop = asyncio.Event()
        changed = asyncio.create_task(served_namespaces.until_changed(server, env.namespaces, served))
        changed.add_done_callback(lambda _: stop.set())
        await operate(env.model_copy(update={"namespaces": served}), server, stop)


def main() -> None:
    env = settings.load()
    _log_as_json(env.log_level)
    gc.freeze()  # Spares every later collection a walk through the imported modules.
    # A step makes thousands of objects and hardly any cycles, so frequent collections would find nothing.
    gc.set_threshold(10_000)
    try:
        uvloop.run(_run(env))
    except Deposed:
        log.error("exiting: the Lease was not renewed in time, so another replica may be leading")
        sys.exit(1)
    except Exception:
        log.exception("exiting after an error")
        sys.exit(1)
    log.info("stopped")
