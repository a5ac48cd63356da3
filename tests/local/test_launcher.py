import asyncio
import os
import select
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import pytest

from backstay.api import kinds
from backstay.api.base import Owner
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.clock import SystemClock
from backstay.engine.process import Launch, Tag
from backstay.local.environment import expand
from backstay.local.launcher import LocalLauncher
from backstay.local.store import MemoryStore
from backstay.ports import NotFound
from backstay_worker import wire
from tests.contract.store import body, config, owners


class Bench:
    """A launcher, driven from plain tests."""

    def __init__(self, run):
        self.run, self.heard, self.stack = run, [], AsyncExitStack()
        self.store = MemoryStore(SystemClock())
        self.launcher = LocalLauncher(
            self.store, SystemClock(), env={"PASSED": "on"}, on_log=lambda *line: self.heard.append(line)
        )
        run(self.stack.enter_async_context(self.launcher))

    def start(self, command, name="p", task=None, **fields):
        command = ["sh", "-c", command] if isinstance(command, str) else command
        task = Task(image="busybox", command=command, **(task or {}))
        return self.run(self.launcher.start(Launch("n", name, Tag(job=name), task, **fields)))

    def until(self, condition, name="p", after=None):
        async def watch():
            async with aclosing(self.launcher.watch()) as changes:
                processes = await anext(changes)
                if after:
                    await after
                while not (found := [each for each in processes if each.name == name and condition(each)]):
                    processes = await anext(changes)
                return found[0]

        return self.run(watch())

    def finish(self, command, name="p", **fields):
        self.start(command, name, **fields)
        return self.until(lambda process: not process.alive, name)

    def first_line(self):
        async def read():
            async with aclosing(self.launcher.read_log("n", "p", follow=True)) as lines:
                return await anext(lines)

        return self.run(read())

    def stop(self):
        return self.until(lambda process: process.gone, after=self.launcher.stop("n", "p"))

    def close(self):
        self.run(self.stack.aclose())

    @property
    def lines(self):
        return [line for _, line in self.heard]


@pytest.fixture
def bench():
    with asyncio.Runner() as runner:
        bench = Bench(runner.run)
        yield bench
        bench.close()


@pytest.fixture
def lifeline(tmp_path):
    """A pipe for processes to hold open, and a function that waits until the last of them is dead."""
    os.mkfifo(path := tmp_path / "lifeline")
    end = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    yield path, lambda: bool(select.select([end], [], [], 30)[0]) and os.read(end, 1) == b""
    os.close(end)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(A)", "1"),
        ("pa$$word $(A)$(A)", "pa$word 11"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$(B)", "$(A)"),
        ("$(unknown$$)", "$(unknown$$)"),
        ("$(A $$", "$(A $"),
        ("$A ${A} $() $", "$A ${A} $() $"),
        ("$(x$(A))", "$(x$(A))"),
    ],
)
def test_expansion(text, expected):
    assert expand(text, {"A": "1", "B": "$(A)"}) == expected


def test_a_command_has_its_input_and_gives_its_output(bench):
    process = bench.finish(
        'cat "$BACKSTAY_INPUT" > "$BACKSTAY_OUTPUT"; echo oops >&2; exit 3', input='{"é":1}'
    )
    assert (process.exit_code, process.reason, process.output) == (3, None, '{"é":1}'.encode())
    assert process.started_at
    assert bench.heard == [("p", "oops")]
    assert bench.run(bench.launcher.log_tail("n", "p")) == "oops"


def test_args_stay_text(bench):
    text = "$(ARG_A) $$ `id` ; 'é\""
    bench.finish(["printf", "%s\\n", "$(ARG_A)", "$(HOME)"], variables={"ARG_A": text})
    assert bench.lines == [text, "$(HOME)"]


def test_the_callers_environment_stays_out(bench, monkeypatch):
    monkeypatch.setenv("API_KEY", "private")
    monkeypatch.setenv("LC_TIME", "C")
    bench.finish(["env"])
    seen = {line.partition("=")[0] for line in bench.lines}
    assert "LC_TIME" in seen
    others = {name for name in seen if not name.startswith(("LC_", "LANG"))}
    assert others == {"PATH", "HOME", "PASSED", "BACKSTAY_INPUT", "BACKSTAY_OUTPUT"}


def test_home_is_an_empty_private_folder_that_goes_with_the_process(bench):
    bench.finish('test . -ef "$HOME" && echo "$HOME"; ls -A; ls -ld ..; mkdir -p a/b; chmod 0 a')
    home, listing = bench.lines
    assert listing.startswith("drwx------")
    assert not Path(home).parent.exists()


def test_variables_from_secrets_config_maps_and_fields(bench):
    bench.run(bench.store.create(config("n", "settings", {"A": "$(B)", "B": "2"})))
    bench.run(bench.store.create(body(kinds.SECRET, "n", "keys", {"stringData": {"key": "pa$$"}})))
    env = [
        {"name": "X_B", "value": "$(X_A)-$(LATER)-$$"},
        {"name": "LATER", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
        {"name": "NONE", "valueFrom": {"configMapKeyRef": {"name": "no", "key": "k", "optional": True}}},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]
    task = {"env": env, "env_from": [{"prefix": "X_", "configMapRef": {"name": "settings"}}]}
    bench.finish('printf "%s\\n" "$X_B" "$LATER" "${NONE-unset}" "$POD"', task=task)
    assert bench.lines == ["$(B)-$(LATER)-$", "pa$$", "unset", "p"]


def test_a_missing_secret_is_waited_for(bench):
    bench.start("echo $key", task={"env_from": [{"secretRef": {"name": "keys"}}]})
    waiting = bench.until(lambda process: process.reason)
    assert (waiting.state, waiting.reason) == ("Pending", Reason.POD_MISCONFIGURED)
    assert 'Secret "keys" not found' in waiting.message
    bench.run(bench.store.create(body(kinds.SECRET, "n", "keys", {"stringData": {"key": "here"}})))
    assert bench.until(lambda process: not process.alive).reason is None
    assert bench.lines == ["here"]


def test_a_pending_process_stops_without_starting(bench):
    bench.start("true", task={"env_from": [{"secretRef": {"name": "keys"}}]})
    process = bench.stop()
    assert (process.state, process.started_at, process.exit_code) == ("Ended", None, None)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "'no-such-program' was not found"),
        ([os.devnull], "cannot be started"),
        (["echo", "a\0b"], "null byte"),
        (None, "give a command"),
    ],
)
def test_what_cannot_start_says_why(bench, command, message):
    process = bench.finish(command)
    assert (process.reason, process.started_at) == (Reason.POD_MISCONFIGURED, None)
    assert message in process.message


@pytest.mark.parametrize(
    ("size", "large", "cut_at"),
    [
        (4095, False, None),
        (4096, False, 4096),
        (wire.MAX_FILE, True, None),
        (wire.MAX_FILE + 9, True, wire.MAX_FILE),
    ],
)
def test_outputs_have_a_pods_limits(bench, size, large, cut_at):
    process = bench.finish(f'head -c {size} /dev/zero > "$BACKSTAY_OUTPUT"', large_output=large)
    assert (len(process.output), process.output_cut_at) == (cut_at or size, cut_at)


def test_a_pipe_in_place_of_the_output_does_not_block(bench):
    assert bench.finish('rm "$BACKSTAY_OUTPUT"; mkfifo "$BACKSTAY_OUTPUT"').output == b""


def test_starting_twice_runs_once(bench):
    bench.finish("echo once")
    assert bench.start("echo once").state == "Ended"
    assert bench.lines == ["once"]


def test_stop_lets_a_process_clean_up(bench):
    bench.start("trap 'echo bye; exit 0' TERM; sleep 600 & echo ready; wait")
    bench.first_line()
    process = bench.stop()
    assert (process.exit_code, bench.lines) == (0, ["ready", "bye"])
    assert process.deleted_by
    assert bench.run(bench.launcher.find("n", "p")) is None
    with pytest.raises(NotFound):
        bench.first_line()


def test_stop_kills_a_group_that_ignores_it(bench, lifeline):
    path, all_dead = lifeline
    task = {"pod_template": {"spec": {"terminationGracePeriodSeconds": 0}}}
    bench.start(f"trap '' TERM; exec 9> {path}; sleep 600 & echo ready; wait", task=task)
    bench.first_line()
    assert bench.stop().exit_code == 137
    assert all_dead()


def test_what_a_command_leaves_running_ends_with_it(bench, lifeline):
    path, all_dead = lifeline
    assert bench.finish(f"exec 9> {path}; sleep 600 &").exit_code == 0
    assert all_dead()


def test_what_a_command_runs_in_another_process_group_ends_with_it(bench, lifeline):
    path, all_dead = lifeline
    bench.start(f"exec 9> {path}; timeout 600 sh -c 'echo ready; sleep 600'; true")
    bench.first_line()
    bench.stop()
    assert all_dead()


def test_a_process_goes_with_its_owner(bench):
    owner = Owner(**owners(bench.run(bench.store.create(config("n", "owner"))))[0])
    bench.start("echo ready; sleep 600", owner=owner)
    bench.first_line()
    process = bench.until(lambda each: each.gone, after=bench.store.delete(kinds.CONFIG_MAP, "n", "owner"))
    assert process.exit_code == 143


def test_a_workspace_is_shared_and_goes_with_its_claim(bench):
    bench.run(bench.store.create(body(kinds.CLAIM, "n", "claim", {})))
    bench.finish('echo kept > "$BACKSTAY_WORKSPACE/file"', "first", workspace="claim")
    bench.finish('cat "$BACKSTAY_WORKSPACE/file"; echo "$BACKSTAY_WORKSPACE"', "second", workspace="claim")
    content, folder = bench.lines
    assert content == "kept"
    bench.run(bench.store.delete(kinds.CLAIM, "n", "claim"))
    assert not Path(folder).exists()


def test_closing_leaves_no_process_and_no_folder(bench, lifeline):
    path, all_dead = lifeline
    bench.start(f'exec 9> {path}; sleep 600 & echo "$HOME"; wait')
    root = Path(bench.first_line()).parents[1]
    bench.close()
    assert all_dead()
    assert not root.exists()


PARENT = """
import asyncio, sys
from backstay.api.resources.task import Task
from backstay.clock import SystemClock
from backstay.engine.process import Launch, Tag
from backstay.local.launcher import LocalLauncher
from backstay.local.store import MemoryStore

async def main():
    clock = SystemClock()
    async with LocalLauncher(MemoryStore(clock), clock, on_log=lambda _, line: print(line, flush=True)) as it:
        await it.start(Launch("n", "p", Tag(), Task(command=["sh", "-c", sys.argv[1]])))
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_run_that_is_interrupted_or_killed(lifeline, number):
    path, all_dead = lifeline
    script = f"trap 'echo interrupted' INT; exec 9> {path}; sleep 600 & echo \"$HOME\"; wait"
    with subprocess.Popen(
        [sys.executable, "-c", PARENT, script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        root = Path(parent.stdout.readline().strip()).parents[1]
        os.killpg(parent.pid, number)
        # The warden shares standard error, so this returns only once it too has finished.
        printed, _ = parent.communicate()
    assert "interrupted" not in printed
    assert all_dead()
    assert not root.exists()
