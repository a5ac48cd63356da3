"""The command behind `make bench`."""

import signal
import time
from pathlib import Path

import click

from benchmarks import (
    artifacts,
    automatic,
    backlog,
    bulk,
    durable,
    fanout,
    http_steps,
    idle,
    journalled,
    lateness,
    local,
    pods,
    pool,
    sizes,
    soak,
    startup,
    step_cpu,
    sweep,
    tenants,
)
from benchmarks.session import Session

# The backlog is last, since it takes longest to delete.
BENCHMARKS = {
    "startup": startup.startup,
    "engine": local.engine,
    "step-cpu": step_cpu.step_cpu,
    "critical-path": local.critical_path,
    "tenants": tenants.admission,
    "recursion": soak.recursion,
    "soak-local": soak.soak_locally,
    "sizes": sizes.sizes,
    "artifacts": artifacts.artifacts,
    "sweep-local": sweep.local,
    "peers": durable.alone,
    "idle": idle.memory,
    "pod-chain": pods.chain,
    "pod-wide": pods.wide,
    "pool-chain": journalled.chain,
    "node-chain": pool.node_chain,
    "http-chain": http_steps.chain,
    "latency": pool.latency,
    "lateness": lateness.lateness,
    "throughput": pool.throughput,
    "sagas": journalled.sagas,
    "sub-flows": journalled.sub_flows,
    "tree": journalled.tree,
    "at-rest": journalled.at_rest,
    "fanout": fanout.fanout,
    "map": automatic.rates,
    "map-waits": automatic.waits,
    "enqueue-many": bulk.rates,
    "callers": bulk.callers,
    "discards": bulk.discards,
    "job-chain": bulk.chain,
    "sweep-cluster": sweep.on_cluster,
    "gates": idle.gates,
    "soak-cluster": soak.soak_cluster,
    "backlog": backlog.backlog,
}
_DEFAULT = [name for name in BENCHMARKS if name not in ("soak-cluster", "artifacts")]
_COUNT = click.IntRange(min=1)


@click.command(epilog="\b\n" + "\n".join(f"{name:15}{run.__doc__}" for name, run in BENCHMARKS.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)), metavar="[NAME]...")
@click.option("--runs", type=_COUNT, default=3, show_default=True, help="Runs of each measurement.")
@click.option("--peer-runs", type=_COUNT, help="Runs of each peer. By default, --runs.")
@click.option(
    "--scale",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Multiplies every size. The targets are meant for 1.",
)
@click.option(
    "--tekton",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder with Tekton's built `controller` and `entrypoint`, and its `config` folder.",
)
@click.option(
    "--peers",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A virtual environment with dbos, restate-sdk, hypercorn and aiohttp, and `bin/restate-server`.",
)
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append each figure to this file, as a line of JSON.",
)
def main(
    names: tuple[str, ...],
    runs: int,
    peer_runs: int | None,
    scale: float,
    tekton: Path | None,
    peers: Path | None,
    json_file: Path | None,
) -> None:
    """Run the named benchmarks in that order, or all. Nothing else should be using the machine.

    Exits with 1 if one could not run. A missed target is reported, and is not a failure.
    """
    for part in ("controller", "entrypoint", "config"):
        if tekton and not (tekton / part).exists():
            raise click.BadParameter(f"{tekton} has no {part}", param_hint="--tekton")
    # So that being terminated also removes the namespace, and whatever else was started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = Session(runs, peer_runs or runs, scale, tekton, peers, json_file)
    with session.stack:
        for name in names or _DEFAULT:
            click.echo(f"\n== {name}")
            session.benchmark, start = name, time.monotonic()
            with session.surviving(name):
                BENCHMARKS[name](session)
            click.echo(f"({name} took {time.monotonic() - start:.0f} s)")
    if session.failures:
        raise click.ClickException(f"could not measure: {', '.join(session.failures)}")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
