"""What Backstay costs while nothing happens."""

import time

from benchmarks import meters, work
from benchmarks.figures import Figure
from benchmarks.session import Session

_LAST_REPORT_SECONDS = 10
"""How long a large run may rest before it reports its last change."""


def memory(session: Session) -> None:
    """The memory of an idle operator and an idle runner. Restarts the operator."""
    cluster, name = session.cluster, "four-slots"
    cluster.clear()
    cluster.operator.restart()
    runner = meters.processes(cluster.warm(name, slots=4))
    size = sum(map(meters.proportional_mb, runner))
    cluster.api.delete(cluster.path("workers", name))
    session.report(Figure("idle runner, four slots", "MB PSS", [size], {"processes": len(runner)}).limit(60))
    session.report(Figure("idle operator", "MB", [meters.resident_mb(cluster.operator_pid())]).limit(120))


def gates(session: Session) -> None:
    """The API traffic of 1,000 waiting gates."""
    cluster, count = session.cluster, session.sized(1000)
    cluster.clear()
    cluster.client.submit(work.wide(count, {"external": True}))

    def all_wait(jobs: list[work.Object]) -> bool:
        return sum(job.get("status", {}).get("phase") == "Awaiting" for job in jobs) == count

    cluster.api.wait_for_list(cluster.path("jobs"), all_wait, work.PATIENCE)
    time.sleep(_LAST_REPORT_SECONDS)
    session.report(cluster.traffic(f"{count} waiting gates"))
