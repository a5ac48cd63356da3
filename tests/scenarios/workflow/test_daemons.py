"""A step whose command is a server."""

import sys
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from backstay import WrongState
from backstay_worker import Discard
from backstay_worker.runner.http_server import free_port
from tests.scenarios.stage import ONCE, call, ending, gate, only_pooled, step

pytestmark = only_pooled

ADDRESS = {"at": "${steps.db.output.url}"}
GONE = "http://db.daemon-is-gone.invalid.:5432"
# It answers with its process id, and exits on /die.
SERVER = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/die":
            os._exit(1)
        self.send_response(404 if self.path == "/absent" else 200)
        self.end_headers()
        self.wfile.write(b"%d" % os.getpid())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def daemon(port=5432, path=None, **fields):
    command = [sys.executable, "-c", SERVER, str(port)]
    return {"name": "db", "image": "db", "command": command, "daemon": {"port": port, "path": path}, **fields}


def servers(backstay):
    pods = backstay._simulation.launcher._pods.values()
    return sum(bool(pod.launch.daemon and pod.process.alive and not pod.process.deleted_by) for pod in pods)


def lose_server(stage):
    launcher = stage.backstay._simulation.launcher
    [place] = [place for place, pod in launcher._pods.items() if pod.launch.daemon]
    stage.await_(launcher.stop(*place))


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return response.read()


def test_a_server_stays_for_the_undo_and_finally_and_then_goes(stage, backstay):
    backstay.stub("db")
    seen = []
    for name in ("a", "undo-a", "last"):
        stage.script(name, lambda job: seen.append((job.args["at"], servers(backstay))))
    stage.script("b", Discard("no"))
    steps = daemon(), step("a", undo=True, args=ADDRESS), step("b")
    report = stage.run(*steps, sequential=True, parallelism=1, last=[step("last", args=ADDRESS)])
    backstay.drain()
    assert (report.phase, seen, servers(backstay)) == ("Compensated", [("http://127.0.0.1:5432", 1)] * 3, 0)


def test_a_sub_flow_takes_its_server_with_it(stage, backstay):
    backstay.stub("db", {"url": "http://mock"})
    stage.template("inner", daemon(), step("a", "db", args=ADDRESS))
    stage.submit(call("inner", "inner"), gate("b", "inner"))
    backstay.drain()
    assert ([job.args for job in stage.jobs("a")], servers(backstay)) == ([{"at": "http://mock"}], 0)


def test_a_server_outlasts_a_hold_and_goes_when_its_run_is_deleted(stage, backstay):
    started = backstay.stub("db")
    stage.script("a", Discard("no"))
    run = stage.submit(daemon(), step("a", "db"), onFailure="Hold")
    backstay.drain()
    run.retry()
    backstay.drain()
    assert (run.get().phase, len(started.calls), servers(backstay)) == ("Held", 1, 1)
    run.delete()
    backstay.drain()
    assert servers(backstay) == 0


def test_a_retry_starts_a_new_server_and_redoes_what_used_the_old(stage, backstay):
    backstay.stub("db", lambda job: {"url": job.key})
    stage.script("b", Discard("no"), None)
    run = stage.submit(daemon(), step("a", "db"), step("b", "a", args=ADDRESS), step("c"))
    assert run.wait().phase == "Failed"
    run.retry()
    assert (run.wait().phase, sorted(stage.order)) == ("Completed", [*"aabbc"])
    assert len({job.args["at"] for job in stage.jobs("b")}) == 2


def test_a_retry_does_not_redo_what_has_not_been_undone(stage, backstay):
    backstay.stub("db")
    stage.script("b", Discard("no"), None)
    run = stage.submit(daemon(), step("a", "db", undo=True), step("b", "a"), onFailure="Continue")
    run.wait()
    with pytest.raises(WrongState, match="so a would run again and has not been undone"):
        run.retry()
    backstay.undo(run)
    run.wait()
    run.retry()
    assert (run.wait().phase, stage.order) == ("Completed", ["a", "b", "undo-a", "a", "b"])


@pytest.mark.parametrize("accumulate", [False, True])
def test_a_late_undo_runs_with_an_address_that_leads_nowhere(stage, backstay, accumulate):
    backstay.stub("db")
    stage.script("undo-a", lambda job: seen.extend([job.args, job.forward.args, job.outputs["db"]]))
    seen, args = [], {} if accumulate else {"url": ADDRESS["at"]}
    own_undo = backstay.stub("db", undo=True)
    steps = daemon(compensate={"command": ["true"]}), step("a", "db", undo=True, args=args)
    backstay.undo(run := stage.run(*steps, accumulate=accumulate).name)
    assert backstay.wait(run).phase == "Compensated"
    assert [each["url"] for each in (*seen, own_undo.calls[0].forward.output)] == [GONE] * 4


def test_a_sub_flow_does_not_hand_out_the_address_of_its_server(stage, backstay):
    backstay.stub("db")
    stage.script("b", Discard("no"))
    stage.template("inner", daemon(), step("a", "db", undo=True, args=ADDRESS), result=ADDRESS)
    report = stage.run(call("inner", "inner"), step("b", "inner", args={"at": "${steps.inner.output.at}"}))
    assert report.phase == "Compensated"
    assert [job.args["at"] for name in ("b", "undo-a") for job in stage.jobs(name)] == [GONE, GONE]


@pytest.mark.parametrize(
    "user",
    [
        step("b", args=ADDRESS),
        step("b", args={"copied": "${steps.a.output}"}),
        step("b", args=ADDRESS, forEach={"range": 3, "batchSize": 3}),
        {"name": "b", "image": "x", "command": ["true"], "env": [{"name": "AT", "value": ADDRESS["at"]}]},
        {"name": "b", "image": "x", "command": ["true"], "deps": ["db"]},
        call("b", "inner", args=ADDRESS),
    ],
    ids=["arg", "copy", "batch", "env", "input file", "sub-flow"],
)
def test_no_step_starts_with_the_address_of_a_lost_server(stage, backstay, user):
    backstay.stub("db")
    stage.script("a", lambda job: f"{job.args['at']}/shop")
    stage.template("inner", step("b", args={"at": "${args.at}"}))
    steps = daemon(), step("a", args=ADDRESS), gate("wait"), step("c"), user
    run = stage.submit(*steps, sequential=True, last=[step("last", args=ADDRESS)])
    backstay.drain()
    lose_server(stage)
    backstay.complete(run, step="wait")
    report = run.wait()
    assert (report.phase, stage.order, stage.jobs("last")[0].args) == (
        "Failed",
        [*"ac", "last"],
        {"at": GONE},
    )
    assert "the address of the daemon db, whose pod is gone" in report.message


def test_a_server_that_is_lost_between_attempts_ends_its_user_until_the_run_is_retried(stage, backstay):
    started = backstay.stub("db")
    stage.script("a", ConnectionError(), None)
    run = stage.submit(daemon(), step("a", "db", args=ADDRESS))
    backstay.drain()
    lose_server(stage)
    assert (ending(run.wait().steps["a"]), stage.order) == (("Discarded", "DaemonLost"), ["a"])
    run.retry()
    assert (run.wait().phase, stage.order, len(started.calls)) == ("Completed", ["a", "a"], 2)


def test_a_run_that_is_held_by_a_lost_server_is_cancelled_and_then_retried(stage, backstay):
    backstay.stub("db")
    stage.script("a", ConnectionError(), None)
    run = stage.submit(daemon(), step("a", "db", undo=True, args=ADDRESS), onFailure="Hold")
    backstay.drain()
    lose_server(stage)
    backstay.advance("1m")
    assert run.get().phase == "Held"
    run.cancel()
    assert run.wait().phase == "Compensated"
    run.retry()
    assert (run.wait().phase, stage.order) == ("Completed", ["a", "undo-a", "a"])


def test_an_undo_that_was_given_the_address_is_not_resumed_with_it(stage, backstay):
    backstay.stub("db")
    stage.script("a", Discard("no"))
    stage.script("undo-a", Discard("no"), None)
    run = stage.submit(daemon(), step("a", "db", undo=True, args=ADDRESS))
    run.wait()
    backstay.drain()
    run.retry()
    assert (run.wait().steps["a"].compensation.reason, stage.undone) == ("DaemonLost", ["a"])
    backstay.complete(run, step="a", undo=True)
    assert run.wait().phase == "Compensated"


def test_a_real_server_is_started_again_at_the_same_address(stage, backstay):
    run = stage.submit(daemon(free_port(), "/"), gate("a", "db"))
    backstay.drain()
    url = backstay.output(run, "db")["url"]
    first = fetch(url)
    with suppress(OSError):
        fetch(f"{url}/die")
    retrying = "import sys, time, urllib.request as u\nwhile True:\n try: u.urlopen(sys.argv[1]); break\n"
    waits = [sys.executable, "-c", retrying + " except OSError: time.sleep(0.05)", url]
    assert stage.run({"name": "w", "image": "x", "command": waits, "timeout": "30s"}).phase == "Completed"
    assert fetch(url) != first
    clash = stage.run(daemon(backstay.output(run, "db")["port"], retry=ONCE))
    assert "is in use on this machine" in clash.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": ["true"]}, "it exited before it was ready"),
        ({"command": ["false"]}, "exit code 1"),
        ({"path": "/absent", "startTimeout": "500ms"}, "its server was not ready on port"),
    ],
)
def test_a_server_that_is_never_ready_fails_its_step(stage, backstay, fields, message):
    report = stage.run(daemon(free_port(), retry=ONCE, **fields), step("a", "db"))
    assert (report.phase, stage.order, servers(backstay)) == ("Failed", [], 0)
    assert message in report.message


@pytest.mark.parametrize(
    "field",
    [
        {"forEach": {"range": 2}},
        {"cache": {"key": "k"}},
        {"external": True},
        {"finally": {"delay": "1s"}},
        {"artifacts": {"put": ["data"]}},
    ],
)
def test_what_a_daemon_cannot_have_is_refused(stage, field):
    report = stage.run(daemon(**field))
    assert report.reason == "Invalid"
    assert f"remove daemon, or {next(iter(field))}" in report.message
