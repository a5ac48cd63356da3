"""Keeps the record as programs run and the store changes, and holds each event to the promises."""

import base64
import json
import re
import zlib
from contextlib import suppress

from backstay.api.stored import values
from tests.simulation import promises
from tests.simulation.record import Attempt, Execution
from tests.simulation.units import SECRET
from tests.simulation.users import REOPENING

_PACKED = re.compile(r'"(ze[A-Za-z0-9+/=]{40,})"')
# Nothing in a workload is invalid, and nobody damages what is stored.
_UNEARNED = ("Invalid", "StateLost", "WriteRefused", "BadOutput")


def _resumed(earlier, status, ledgers):
    """Whether it has taken up a user's retry. A receipt does not tell: it may give way to the next unseen."""

    def retries(each):
        ledger = each.get("ledger", "{}")
        text = ledgers[ledger.partition("/")[2]] if values.is_reference(ledger) else values.unpack(ledger)
        return json.loads(text).get("round", 0) + each.get("replays", 0)

    receipt = status.get("request")
    if receipt == earlier.get("request") or not receipt["id"].startswith("user"):
        return False
    return retries(status) > retries(earlier)


def _text_of(config_map):
    """What it holds. Of a value in several parts, as much as the first part unpacks to."""
    if "data" in config_map:
        return config_map["data"].get("value", "")
    if "binaryData" not in config_map:
        return ""
    packed = base64.b64decode(config_map["binaryData"]["value.zlib"])
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(packed).decode()
    return ""


def _store_items(executions):
    for each in executions:
        if each.outcome == "complete":
            each.handed_on = bool(each.children()) and each.attempt.job["spec"]["link"].get(
                "automatic", False
            )
            each.stored |= not each.handed_on


class Referee:
    def __init__(self, rig):
        self._rig, self._record = rig, rig.record
        self.violations = []
        self.checks = promises.AT_START
        self.limits = {}
        self.tenant_limits = {}
        self.bulks = [""]
        """Each output is padded with one of these."""
        self.jobs = {}
        self.uids = set()
        """Of every Job and Workflow that has been stored."""
        self._created_after = {}
        """By Job: how many executions had started when it was created."""
        self._texts = {}
        """What each ConfigMap holds, by name."""
        self._secrets = False
        self.has_loss = False

    def excuse_loss(self):
        """An operator has started on a log that a user damaged. Its runs fail, and nothing may repeat."""
        self._rig.trace("journal", "is lost")
        self.has_loss, self.checks = True, (promises.no_overlap, promises.no_repeat)
        self.limits, self.tenant_limits = {}, {}

    def object(self, problems):
        for problem in problems:
            self._rig.trace("BROKEN", problem)
            self.violations.append(problem)

    def started(self, attempt, role, given):
        record = self._record
        unit, item = record.units[given["args"]["unit"]], given["args"].get("item")
        planned = unit.planned(role, item, len(record.of(unit, item, role)))
        new = Execution(len(record.executions), attempt, unit, role, given, planned, record.rounds[unit.root])
        new.bulk = self._rig.random.choice(self.bulks)
        self._rig.trace("run", f"{new} starts in {attempt.pod}, key {new.key}")
        for promise in self.checks:
            self.object(promise(record, new))
        rivals = [str(each) for each in record.running if each.unit.queue == unit.queue]
        # The undo of a sub-flow step runs on a worker, and in the queue, of its own.
        if len(rivals) >= self.limits.get(unit.queue, 50) and unit.kind != "subflow":
            self.object([f"queue: {new} started while {', '.join(rivals)} filled {unit.queue}"])
        if (labels := unit.spec.get("labels")) and unit.queue in self.tenant_limits:
            own = [each for each in record.running if each.unit.queue == unit.queue]
            if sum(each.unit.spec.get("labels") == labels for each in own) >= self.tenant_limits[unit.queue]:
                self.object([f"tenant: {new} started while {labels} had its share of {unit.queue}"])
        self._secrets |= unit.secret
        record.add(new)
        return new

    def ended(self, execution, outcome):
        execution.outcome = outcome
        self._record.running.remove(execution)
        self._rig.trace("run", f"{execution} ends: {outcome}")

    def ordered(self, id_, *, to_stop):
        """Returns whether a runner may act on an order about that attempt."""
        if id_ not in self._record.attempts:
            self.object([f"early: the attempt {id_} was sent before it was stored"])
        return id_ in self._record.attempts

    def acknowledged(self, id_, *, wanted):
        if self._record.attempts[id_].open and not self.has_loss:
            how = "acknowledged" if wanted else "refused as unknown"
            self.object([f"lost: the result of {id_} was {how} before it was stored"])

    def launched(self, launch):
        if not launch.secret_input:
            self.check_discretion(f"the pod {launch.name}", f"{launch.input} {launch.variables}")

    def check_discretion(self, where, text):
        if SECRET in text or any(SECRET in values.unpack(packed) for packed in _PACKED.findall(text)):
            self.object([f"secret: its value is in {where}"])

    def committed(self, before, body, deleted):
        kind, name, status = body["kind"], body["metadata"]["name"], body.get("status", {})
        if kind == "ConfigMap":
            self._texts[name] = _text_of(body)
        if self._secrets and kind != "Secret" and not deleted:
            self.check_discretion(f"the {kind} {name}", json.dumps(body) + self._texts.get(name, ""))
        if kind not in ("Job", "Workflow"):
            return
        earlier = before.get("status", {}) if before else {}
        self.uids.add(body["metadata"]["uid"])
        if kind == "Job":
            self.jobs[body["metadata"]["uid"]] = body
            self._follow_attempts(body, earlier, status, deleted)
            self._created_after.setdefault(body["metadata"]["uid"], len(self._record.executions))
            if status.get("reason") == "Cached" != earlier.get("reason"):
                self._follow_cache(body)
        if status.get("reason") == "StateLost" and not self.has_loss and self._rig.journal.is_damaged():
            self.excuse_loss()  # A policy can keep a new leader from raising the term.
        waits_for_room = "count/journals" in status.get("message", "") and "finishedAt" not in status
        is_excused = waits_for_room or self.has_loss or self._anything_deleted()
        if status.get("reason") in _UNEARNED and not is_excused:
            self.object([f"unearned: {name} is {status['reason']}: {status.get('message')}"])
        root = self._record.unit_of(body).root
        if self._record.commands[root].intersection(REOPENING) and _resumed(earlier, status, self._texts):
            self._record.rounds[root] += 1
        if body["spec"].get("link", {}).get("role") == "undo" and "finishedAt" not in status and not deleted:
            self._record.undos_asked.add((self._record.unit_of(body), self._record.rounds[root]))
        has_ended = "link" not in body["spec"] and "finishedAt" in status and "finishedAt" not in earlier
        if has_ended and not (self.has_loss and status["phase"] != "Completed"):
            self.object(promises.ending_is_true(self._record, root, status))

    def _follow_cache(self, job):
        record, maker = self._record, job["status"]["message"].split()[-1]
        sources = [
            each
            for each in record.executions
            if (each.attempt.job["metadata"]["name"], each.outcome) == (maker, "complete")
        ]
        record.cached[record.unit_of(job), job["spec"].get("link", {}).get("batch")] += sources
        self._rig.trace("cache", f"{job['metadata']['name']} uses the output of {maker}")
        self.object(promises.cache_is_true(record, job, sources, self._created_after[job["metadata"]["uid"]]))

    def _anything_deleted(self):
        """A Job that stands alone takes its output, which others may be about to read, with it."""
        commands = self._record.commands
        return any(root.kind != "workflow" and "delete" in commands[root] for root in commands)

    def _follow_handover(self, name, key):
        if handed_on := [each for each in self._record.with_effect(key, "do") if each.handed_on]:
            handed_on[-1].stored = True
            self._rig.trace("batch", f"{name} takes {handed_on[-1]} over")
        else:
            self.object([f"lost: {name} takes over a result that no batch has stored"])

    def _unseen_attempt(self, job):
        is_doubtful = any(pod.disturbed for pod in self._rig.cluster.history.values())
        return Attempt(job, "", self._rig.starts, stray=False, open=False, doubtful=is_doubtful)

    def _follow_attempts(self, job, earlier, status, deleted):
        attempts, uid = self._record.attempts, job["metadata"]["uid"]
        was, now = (f"{uid}/{each['launches']}" if "attempt" in each else None for each in (earlier, status))
        if now and now not in attempts:
            attempts[now] = Attempt(job, status["attempt"]["pod"], self._rig.starts, self._rig.faults.stray)
        for launch in range(earlier.get("launches", 0) + 1, status.get("launches", 0) + 1):
            # It began and ended between two commits.
            attempts.setdefault(f"{uid}/{launch}", self._unseen_attempt(job))
        if now and "settled" in status["attempt"]:
            _store_items(attempts[now].executions[: status["attempt"]["settled"]])
        link = job["spec"].get("link", {})
        if link.get("handedOn") and status.get("returned") and not (was or earlier.get("launches")):
            self._follow_handover(job["metadata"]["name"], link["key"])
        if was and (was != now or deleted):
            attempt, pod = attempts[was], self._rig.cluster.history.get(attempts[was].pod)
            attempt.open = False
            inherited = attempt.stray or self._rig.faults.stray or attempt.operator != self._rig.starts
            attempt.doubtful = inherited or bool(pod and pod.disturbed)
            if job["spec"].get("link", {}).get("role") == "remind":
                return
            batched = job["spec"].get("link", {}).get("batched")
            kept = status.get("output") != earlier.get("output") if batched else status.get("returned")
            if batched:
                # The operator wrote this report itself, for a lone item whose pod ran out of memory.
                is_made_up = status.get("isolation") == {"items": 1, "suspects": 0}
                _store_items(attempt.executions if kept and not is_made_up else ())
            for each in () if batched else attempt.executions:
                each.stored = bool(kept) and each.outcome == "complete"
            # An answer from outside stands in for the program's own.
            if kept and not (
                batched or "verdict" in status or any(each.stored for each in attempt.executions)
            ):
                self.object([f"lost: {job['metadata']['name']} has succeeded, and its program has not"])
