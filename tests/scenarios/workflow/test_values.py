"""What is handed to Backstay arrives exactly, and is never evaluated."""

import pytest

from backstay.api import limits
from backstay.client.submit.build import Json
from backstay_worker import Discard
from tests.scenarios.stage import call, resource, step

AWKWARD = {
    "big": 2**80 + 1,
    "whole": 1.0,
    "tiny": 5e-324,
    "bytes": b"\0\xff",
    "text": "a\0b\r\n\u2028 \U0001f980",
    "expression": "${args.big} $${x}",
    "shell": "pa$$word $(HOME)",
    "none": None,
    "empty": [{}, [], ""],
    "${key}": True,
}
DIGITS = '{"price":1.10,"big":123456789012345678901234567890,"huge":1e400,"zero":-0.0}'


def same(value, other=AWKWARD):
    """Unlike `==`, it tells 1 from 1.0."""
    return repr(sorted(value.items())) == repr(sorted(other.items()))


def echo(job):
    return job.args


def test_through_a_job_and_its_rescue(stage):
    stage.script("a", Discard())
    stage.script("rescue", echo)
    assert same(stage.enqueue("a", AWKWARD, rescue="rescue").result())


def test_through_args_outputs_expressions_a_subflow_and_the_result(stage, backstay):
    stage.script("a", lambda job: job.args["it"])
    stage.template("inner", step("b"), result="${args.it}")
    steps = [step("a", args={"it": "${args}"}), call("sub", "inner", "a", args={"it": "${steps.a.output}"})]
    workflow = resource("Workflow", "run", steps=steps, result="${steps.sub.output}")
    assert same(backstay.submit(workflow, AWKWARD).result())


def test_through_accumulation_and_the_undo(stage):
    stage.script("a", AWKWARD)
    stage.script("b", Discard())
    stage.run(step("a", undo=True), step("b", "a", undo=True), accumulate=True)
    assert same(stage.jobs("undo-b")[0].args)
    assert same(stage.jobs("undo-a")[0].forward.output)


@pytest.mark.parametrize("mode", ["blocking", "fire_and_forget"])
def test_through_a_child(stage, backstay, mode):
    rescue = {"handler": "rescue", "args": AWKWARD}
    stage.script("parent", lambda job: job.register("a", AWKWARD, mode, rescue=rescue, serial_key="${x} $${"))
    stage.script("a", Discard())
    stage.enqueue("parent")
    backstay.drain()
    assert [same(each.job.args) for each in stage.calls[1:]] == [True, True]


@pytest.mark.parametrize("size", [1, 2])
def test_through_map(stage, backstay, size):
    stage.script("each", echo)
    [result] = backstay.map("w", "each", [AWKWARD], args=AWKWARD, batch_size=size).result()
    assert same(result.pop("item"))
    assert same(result)


def test_through_a_completion(backstay):
    job = backstay.enqueue(None, external=True)
    job.complete(AWKWARD)
    assert same(job.result())


def test_digits_pass_between_commands_untouched(stage, backstay):
    copy = ["sh", "-c", 'printf %s "$ARG_IT" > "$BACKSTAY_OUTPUT"']
    steps = [
        {"name": "a", "command": copy, "args": {"it": "${args}"}},
        {
            "name": "b",
            "command": copy,
            "forEach": {"items": ["${steps.a.output}"]},
            "args": {"it": "${item}"},
        },
    ]
    workflow = resource("Workflow", "run", steps=steps, sequential=True, result="${steps.b.output}")
    run = backstay.submit(workflow, Json(DIGITS))
    run.wait()
    assert backstay.output_json(run) == f"[{DIGITS}]"


@pytest.mark.parametrize("text", ["pa$$word", "$(HOME)", "${args.x}", " two\nlines\n"])
def test_an_arg_reaches_a_command_as_it_is(backstay, text):
    command = ["sh", "-c", 'printf %s "$1|$ARG_IT|${NOTHING:-kept}" > "$BACKSTAY_OUTPUT"', "-", "$(ARG_IT)"]
    job = backstay.enqueue(None, None, {"it": text}, command=command, output={"format": "text"})
    assert job.result() == f"{text}|{text}|kept"


def test_an_arg_that_no_variable_can_hold_is_in_the_input_file(backstay):
    args = {"long": "x" * 140 * 1024, "nul": "a\0b"}
    command = ["sh", "-c", 'test -z "$ARG_LONG$ARG_NUL" && cp "$BACKSTAY_INPUT" "$BACKSTAY_OUTPUT"']
    given = backstay.enqueue(None, None, args, command=command, output={"large": True}, name="job").result()
    assert given.pop("key")
    assert given == {
        "name": "job",
        "namespace": backstay.namespace,
        "workflow": None,
        "args": args,
        "outputs": {},
        "attempt": 1,
    }


@pytest.mark.parametrize("use", ['rm -r "dir/$ARG_IT"', "echo ${ARG_IT:-all}", "echo $(ARG_IT)"])
def test_a_command_does_not_start_without_a_variable_that_it_reads(backstay, use):
    def run(script):
        return backstay.enqueue(None, None, {"it": "x" * 40_000, "item": 1}, command=["echo", script]).wait()

    assert run("$ARG_ITEM").phase == "Completed"
    assert (refused := run(use)).reason == "Invalid"
    assert "$ARG_IT would be unset" in refused.message


@pytest.mark.parametrize(
    ("limit", "reader", "what"),
    [
        ("INPUT", {"image": "busybox", "command": ["true"]}, "its deps' outputs"),
        ("STORED", step("c", when="${steps.a.output == steps.b.output}"), "the outputs that it reads"),
    ],
)
def test_outputs_that_together_pass_the_limit_refuse_their_reader(stage, monkeypatch, limit, reader, what):
    monkeypatch.setattr(limits, limit, 20_000)

    def run(size):
        stage.script("a", "x" * size)
        return stage.run(step("a"), step("b", handler="a"), reader | {"name": "c", "deps": ["a", "b"]})

    assert run(9_998).phase == "Completed"
    assert (refused := run(9_999).steps["c"]).reason == "Invalid"
    assert f"{what} come to more than 20000 bytes: pass less" in refused.message


def test_digits_in_a_completion_are_kept(stage, backstay):
    job = backstay.enqueue(None, external=True)
    request = f'{{"id": "1", "action": "complete", "output": {DIGITS}}}'
    stage.patch("Job", job.name, {"metadata": {"annotations": {"backstay.dev/request": request}}})
    assert backstay.output_json(job) == DIGITS
