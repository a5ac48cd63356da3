import json
import re
import signal
import subprocess
import sys
import urllib.request

import pytest

from tests.cli.manifests import WORKER, resource, shell, step, workflow
from tests.cli.terminals import Terminal

GATE = {"name": "approve", "external": True}
ENDLESS = step("wait", "echo started; exec sleep 600", compensate=shell("echo undoing"))


def reports(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_failed_saga_is_drawn_with_its_logs_and_its_undo(cli, write):
    reserve = step("reserve", "echo held", image="busybox", compensate=shell("echo released"))
    charge = {"name": "charge", "worker": "app", "handler": "explode", "deps": ["reserve"]}
    result = cli("run", write(WORKER, workflow(reserve, charge)))
    assert result.exit_code == 1
    assert "images are ignored" in result.stderr
    assert {"[reserve] held", "[reserve undo] released"} <= set(result.stdout.splitlines())
    assert re.search(r"✓ reserve +Completed +\S+ +↶ undone", result.stdout)
    assert "Traceback" in result.stdout.partition("Errors of run/charge")[2]
    assert "\x1b" not in result.output


def test_json_is_alone_on_standard_output_in_the_order_given(cli, write):
    second = resource("Job", "second", worker="app", handler="echo", deps=["first"])
    result = cli("run", write(WORKER, second, resource("Job", "first", **shell("echo hi"))), "-o", "json")
    assert [(each["name"], each["phase"]) for each in reports(result)] == [
        ("second", "Completed"),
        ("first", "Completed"),
    ]
    assert {"[first] hi", "[second] echoing"} <= set(result.stderr.splitlines())
    assert result.exit_code == 0


def test_args_are_typed_as_stated_and_arrive_exactly(cli, write):
    job = resource("Job", "job", args={"a": 0, "kept": 1}, **shell('cp "$BACKSTAY_INPUT" "$BACKSTAY_OUTPUT"'))
    loose = ["a=7", "b=007", "c=1.10", "d=[true]", "e=${args.a}", "f=", "g=x=y", "h=12345678901234567890"]
    flags = [*(f"--arg={each}" for each in loose), "--arg-text=i=7", '--args={"a": 1, "j": null}']
    output = json.loads(cli("run", write(job), "-o", "json", *flags).stdout, parse_float=str)["output"]
    assert output["args"] == {
        "a": 7,
        "b": "007",
        "c": "1.10",
        "d": [True],
        "e": "${args.a}",
        "f": "",
        "g": "x=y",
        "h": 12345678901234567890,
        "i": "7",
        "j": None,
        "kept": 1,
    }


@pytest.mark.parametrize(
    "flags", ["--arg=a", "--arg=a=1 --arg=a=2", "--args=[1]", "--args={", "--args=@absent", "--env=NOT_SET"]
)
def test_bad_flags_start_nothing(cli, write, folder, flags):
    result = cli("run", write(workflow(step("a", f"touch {folder}/ran"))), *flags.split())
    assert (result.exit_code, (folder / "ran").exists()) == (2, False)


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (resource("Job", "b", deps=["absent"], **shell("true")), "m.yaml:4: spec.deps[0]: there is no Job"),
        (resource("Job", "b", deps=["b"], **shell("true")), "wait for each other"),
        (resource("Job", "b", worker="absent", handler="h"), "there is no worker"),
        (workflow(step("a", deps=["a"])), "wait for each other"),
    ],
)
def test_one_faulty_document_keeps_all_from_starting(cli, write, folder, faulty, words):
    result = cli("run", write(resource("Job", "a", **shell(f"touch {folder}/ran")), faulty), "-o", "json")
    assert (result.exit_code, result.stdout, (folder / "ran").exists()) == (2, "", False)
    assert words in result.stderr


def test_only_named_variables_and_given_secrets_reach_a_step(cli, write, monkeypatch):
    monkeypatch.setenv("PASSED", "1")
    monkeypatch.setenv("PRIVATE", "2")
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"KEY": "4"}}
    show = step("a", 'echo "$PASSED,$PRIVATE,$SET,$KEY"', envFrom=[{"secretRef": {"name": "s"}}])
    assert "[a] 1,,3,4\n" in cli("run", write(workflow(show), secret), "--env=PASSED", "--env=SET=3").stdout


def test_a_template_runs_when_named_and_a_schedule_is_noted(cli, write):
    schedule = resource("Schedule", "s", cron="* * * * *", job=shell("true"))
    write(resource("WorkflowTemplate", "t", steps=[step("a")], result="${args.n + 1}"), schedule)
    assert "--template t" in cli("run", "m.yaml").stderr
    result = cli("run", "m.yaml", "--template", "t", "--arg", "n=1", "-o", "json")
    assert (reports(result)[0]["result"], "Schedule ticks only on a cluster" in result.stderr) == (2, True)


def test_it_waits_for_fire_and_forget_jobs_and_tells_of_their_death(cli, write):
    result = cli(
        "run", write(WORKER, resource("Job", "j", worker="app", handler="count_down", args={"left": 3}))
    )
    assert re.findall(r"left: (\d)", result.stdout) == ["3", "2", "1", "0"]
    assert re.search("fire-and-forget job/.* is Discarded: .*blew", result.stderr)


@pytest.mark.parametrize(
    ("document", "phase", "words"),
    [
        (workflow(GATE, step("beside", "sleep 2")), "Running", "run/approve is Awaiting"),
        (workflow(step("a", "false"), step("beside"), onFailure="Hold"), "Held", "workflow/run is Held"),
    ],
)
def test_with_no_terminal_a_wait_for_a_person_ends_it(cli, write, document, phase, words):
    result = cli("run", write(document), "-o", "json")
    [report] = reports(result)
    assert (result.exit_code, report["phase"], words in result.stderr) == (1, phase, True)
    assert result.stderr.count("error: ") == 1
    assert phase == "Held" or report["steps"]["beside"]["phase"] == "Completed"


def test_a_timeout_that_is_near_is_waited_for(cli, write):
    [report] = reports(cli("run", write(workflow({**GATE, "awaitTimeout": "2s"})), "-o", "json"))
    assert report["steps"]["approve"]["phase"] == "Discarded"


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [("y", 0, "got null"), ('{"by": "me"}', 0, 'got {"by":"me"}'), ("n", 1, "rejected at the terminal")],
)
def test_a_terminal_is_asked_at_a_gate(write, answer, status, words):
    after = step("after", 'echo "got $ARG_V"', deps=["approve"], args={"v": "${steps.approve.output}"})
    with Terminal("run", write(workflow(GATE, after))) as terminal:
        for typed in ("perhaps", answer):
            terminal.expect("run/approve waits for you")
            terminal.type(f"{typed}\n")
        assert terminal.finish() == status
        assert words in terminal.text
        assert "is Held" not in terminal.text


def test_a_terminal_can_retry_a_held_run(write, folder):
    with Terminal(
        "run", write(workflow(step("a", f"test -e {folder}/mended"), onFailure="Hold"))
    ) as terminal:
        terminal.expect("[r]etry a")
        (folder / "mended").touch()
        terminal.type("r\n")
        assert terminal.finish() == 0


def test_ctrl_c_at_a_gate_undoes_the_run(write):
    first = step("first", compensate=shell("echo undoing"))
    with Terminal("run", write(workflow(first, GATE, sequential=True))) as terminal:
        terminal.expect("waits for you")
        terminal.type("\x03")
        assert terminal.finish() == 1
        assert "[first undo] undoing" in terminal.text


def test_a_second_ctrl_c_quits(write):
    stuck = {**ENDLESS, "compensate": shell("echo undoing; exec sleep 600")}
    with Terminal("run", write(workflow(stuck))) as terminal:
        for words in ("[wait] started", "[wait undo] undoing"):
            terminal.expect(words)
            terminal.type("\x03")
        assert terminal.finish() == 130
        assert "Traceback" not in terminal.text


def test_sigterm_cancels_and_undoes(write):
    command = [sys.executable, "-m", "backstay", "run", write(workflow(ENDLESS)), "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("[wait] started" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate()[0])
    assert (process.returncode, report["phase"], report["reason"]) == (1, "Compensated", "Cancelled")


def test_the_dashboard_stays_on_a_terminal_until_ctrl_c(write):
    with Terminal("run", "--ui", write(workflow(step("a")))) as terminal:
        terminal.expect("until Ctrl-C")
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor
        )
        with browser.open(re.search(r"http://127\.0\.0\.1\S+", terminal.text)[0]) as page:
            assert b"<html" in page.read()
        terminal.type("\x03")
        assert terminal.finish() == 0
