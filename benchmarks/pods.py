"""Steps with a pod each, beside bare pods, batch/v1 Jobs and Tekton."""

from benchmarks import floors, tekton, work
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.session import Session


def chain(session: Session) -> None:
    """A chain of 10 steps, a pod each."""
    cluster, count = session.cluster, session.sized(floors.CHAIN)
    bare, mounting = floors.pod_chain(session), floors.pod_chain(session, volume=True)
    ours = _backstay(session, f"chain of {count} pods", work.chain(count, work.PROGRAM)).per(count, "step")
    jobs = cluster.measure(
        "batch/v1 Jobs in a row",
        lambda: [_run_jobs(cluster, 1) for _ in range(count)],
        count,
        session.peer_runs,
    )
    jobs = session.report(jobs.per(count, "step").times(bare))
    ours.times(bare, most=1.3).times(mounting)
    session.report(ours.faster(jobs, least=2).faster(tekton.chain(session), least=3))


def wide(session: Session) -> None:
    """40 steps at once, a pod each."""
    cluster, count = session.cluster, session.sized(floors.WIDE)
    bare, peer = floors.pods_at_once(session), tekton.wide(session)
    jobs = cluster.measure(
        "batch/v1 Jobs at once", lambda: _run_jobs(cluster, count), count, session.peer_runs
    )
    jobs = session.report(jobs.rate(count, "steps").times(bare))
    ours = _backstay(session, f"{count} pods at once", work.wide(count, work.PROGRAM)).rate(count, "steps")
    ours.compare(bare.median / ours.median, f"x the time of {bare.name}", most=1.2)
    session.report(ours.times(jobs).times(peer, least=4))


def _backstay(session: Session, name: str, workflow: work.Object) -> Figure:
    cluster, steps = session.cluster, len(workflow["spec"]["steps"])
    return cluster.measure(
        name, lambda: cluster.client.submit(workflow).result(work.PATIENCE), steps, session.runs
    )


def _run_jobs(cluster: Cluster, count: int) -> None:
    job = {"spec": {"template": {"spec": floors.POD}}}
    cluster.run_all(cluster.batch_jobs, job, count, lambda found: "completionTime" in found["status"])
