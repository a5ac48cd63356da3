"""A million items, beside the `oban` package."""

import json
import math

from benchmarks import floors, oban, work
from benchmarks.figures import Figure
from benchmarks.session import Session

_BATCH = 10_000


def fanout(session: Session) -> None:
    """A million no-op items in batches, a tenth of that, and some unbatched, beside oban on PostgreSQL."""
    writes, peer = floors.write_rate(session), None
    with session.surviving("oban"):
        peer = session.report(oban.rate(session))
    count, batch, few = session.sized(1_000_000, least=20), session.sized(_BATCH), session.sized(200)
    tenth = session.report(_map(session, count // 10, batch))
    whole = _map(session, count, batch)
    rate = whole.rate(count, "items").times(peer, least=5)
    rate.notes = {"unlike": "Backstay acknowledges a batch, and oban each job"}
    whole.compare(whole.notes["operator peak MB"], "MB in the operator", most=250)
    whole.compare(whole.notes["largest status, KiB"], "KiB of status", most=64)
    session.report(whole.limit(60).times(tenth, most=12))
    session.report(rate)
    session.report(_map(session, few, 1).rate(few, "items").times(writes).times(peer))


def _map(session: Session, count: int, batch: int) -> Figure:
    """A batch counts as a step."""
    cluster, sizes = session.cluster, []
    client = cluster.warm_client

    def is_finished(workflow: work.Object) -> bool:
        sizes.append(len(json.dumps(workflow["status"])))
        return "finishedAt" in workflow["status"]

    def run() -> None:
        name = client.map(work.WORKER, "nothing", range(count), batch_size=batch).name
        status = cluster.api.wait_for(cluster.path("workflows", name), is_finished, work.PATIENCE)["status"]
        work.expect((status["phase"], status["items"]), ("Completed", f"{count}/{count}"))

    figure = cluster.measure(f"{count} items, {batch} to a Job", run, math.ceil(count / batch), session.runs)
    figure.notes["largest status, KiB"] = round(max(sizes) / 1024, 1)
    return figure
