"""Plays the API server and the kubelet for pods. Pods outlive the operator, and take time to stop."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from backstay.api.resources.status import Reason
from backstay.engine.process import Process
from backstay.ports import Refused
from tests.simulation.faults import Feed
from tests.simulation.runners import Command, Runner

GRACE = 30


class Pod:
    def __init__(self, cluster, launch):
        self.launch, self.name = launch, launch.name
        self.process = Process(launch.namespace, launch.name, launch.tag, "Pending", cluster.rig.clock.now())
        self.program = None
        self.disturbed = False
        """It was stopped, evicted or lost after it had started, so that what it did cannot be known."""
        self._cluster, self._rig, self._random = cluster, cluster.rig, cluster.rig.random
        self._life = self._rig.spawn(self._live())

    def update(self, **changes):
        if not self.process.gone:
            self.process = replace(self.process, **changes)
            self._cluster.announce(self)

    def stop(self, reason=None):
        """As a deletion does: SIGTERM now, and SIGKILL when the grace period is over."""
        if self.process.deleted_by or self.process.gone:
            return
        deleted_by = self._rig.clock.now() + timedelta(seconds=GRACE)
        self.update(deleted_by=deleted_by, reason=reason if self.process.alive else self.process.reason)
        self.disturbed = self.program is not None
        if self.program and self.process.alive:
            self.program.terminate()
            self._rig.later(GRACE, self._kill)
        else:
            self._life.cancel()
            self._rig.later(self._random.random(), self._remove)

    def lose(self):
        """Its node is gone, and the pod with it."""
        self.disturbed = self.program is not None
        self._life.cancel()
        if self._random.random() < 0.5 and self.process.alive:
            self._rig.later(self._random.uniform(0, 5), lambda: self._ended(None, reason=Reason.POD_LOST))
        else:
            self._rig.later(self._random.uniform(0, 5), self._remove)

    def run_out_of_memory(self):
        """As on cgroup v2, the kernel kills every process of the container."""
        if self.program and self.process.alive:
            self.disturbed = True
            self._life.cancel()
            if self.launch.tag.slots == 1:
                self._rig.record.out_of_memory.add(self.name)
            self._rig.later(0.01, lambda: self._ended(137, reason=Reason.OOM_KILLED))

    async def _live(self):
        rig, faults, launch = self._rig, self._rig.faults, self.launch
        strikes = {
            "lost pod": self.lose,
            "evicted pod": lambda: self.stop(Reason.EVICTED),
            "out of memory": self.run_out_of_memory,
        }
        for fault, strike in strikes.items():
            if fault in faults.rates and self._random.random() < faults.rates[fault]:
                rig.later(self._random.uniform(0, 6), self._strike, fault, strike)
        await asyncio.sleep(self._random.random() * (15 if faults.strikes("slow pod", self.name) else 1))
        self.program = (Runner if launch.tag.pool or launch.task.handler else Command)(rig, self)
        self.update(state="Running", started_at=rig.clock.now())
        code, output = await self.program.run()
        if launch.daemon and code == 0 and not self.process.deleted_by:
            self.update(host="10.0.0.1", output=output)
        elif launch.large_output and not self.process.deleted_by:
            self._ended(code, collecting=True, lingering=True)
            await self.program.bring(output)
            self.update(collecting=False, lingering=False, output_lost=True)
        else:
            self._ended(code, output=b"" if launch.large_output else output)

    def _strike(self, fault, strike):
        if not self.process.gone and fault in self._rig.faults.rates:
            self._rig.faults.note(fault, self.name)
            strike()

    def _kill(self):
        self._life.cancel()
        self._rig.later(0.01, self._ended, 137)

    def _ended(self, code, **changes):
        if self.process.alive:
            self.update(state="Ended", exit_code=code, **changes)
            if self.process.deleted_by:
                self._rig.later(self._random.random(), self._remove)

    def _remove(self):
        self.update(gone=True)


class Cluster:
    def __init__(self, rig):
        self.rig = rig
        self.pods = {}
        self.history = {}
        """The last pod of each name, gone or not."""
        self.created = []
        self.denial = None
        """What an admission policy says to every new pod."""
        self.feeds = []
        rig.store.on_removal(self._owner_removed)

    def announce(self, pod):
        process = pod.process
        marks = "".join(f" {mark}" for mark in ("deleted_by", "gone") if getattr(process, mark))
        self.rig.trace("pod", f"{pod.name} {process.state}{marks} {process.reason or ''}")
        if process.gone:
            del self.pods[pod.name]
        for feed in self.feeds:
            if not self.rig.faults.pick(("dropped event",), f"watch Pod {process.state}"):
                feed.send([process], ordered=True)

    def relist(self):
        for feed in self.feeds:
            feed.send([pod.process for pod in self.pods.values()], ordered=True)

    async def start(self, launch):
        if self.denial:
            raise Refused("Forbidden", self.denial)
        if launch.name not in self.pods:
            if self.rig.faults.strikes("full quota", launch.name):
                raise Refused("Quota", "exceeded quota: pods")
            self.rig.referee.launched(launch)
            pod = self.pods[launch.name] = self.history[launch.name] = Pod(self, launch)
            self.created.append(launch.name)
            self.announce(pod)
            if launch.owner and not self.rig.store.has(launch.owner.uid):
                self.rig.later(0.05, pod.stop)
        return self.pods[launch.name].process

    async def stop(self, name):
        if name in self.pods:
            if not self.pods[name].disturbed:
                self.rig.record.stopped_pods.add(name)
            self.pods[name].stop()

    async def find(self, name):
        return self.pods[name].process if name in self.pods else None

    def _owner_removed(self, body):
        for pod in self.pods.values():
            if pod.launch.owner and pod.launch.owner.uid == body["metadata"]["uid"]:
                self.rig.later(0.05, pod.stop)


class FaultyLauncher:
    # Runners call the Dispatch as themselves, and no object store takes whole logs.
    identify = follow_log = None

    def __init__(self, cluster, wire):
        self._cluster, self._wire = cluster, wire

    async def watch(self):
        cluster, feed = self._cluster, Feed(self._wire.faults, "Pod")
        feed.send([pod.process for pod in cluster.pods.values()], ordered=True)
        cluster.feeds.append(feed)
        try:
            while True:
                yield await feed.receive()
        finally:
            cluster.feeds.remove(feed)

    def start(self, launch):
        return self._wire.write(f"create Pod {launch.name}", lambda: self._cluster.start(launch))

    def stop(self, namespace, name):
        return self._wire.write(f"delete Pod {name}", lambda: self._cluster.stop(name))

    def find(self, namespace, name):
        return self._wire.read(f"get Pod {name}", lambda: self._cluster.find(name))

    async def read_log(self, namespace, name, *, follow, last=None):
        for line in (await self.log_tail(namespace, name)).splitlines():
            yield line

    async def log_tail(self, namespace, name):
        pod = self._cluster.pods.get(name)
        return pod.program.log if pod and pod.program else ""
