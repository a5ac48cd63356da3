"""Asking at a gate, and at a run that is Held."""

from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.job import JobSpec
from backstay.api.stored import values
from backstay.cli.keyboard import ask
from backstay.cli.local.activity import title
from backstay.cli.terminal import Stream, one_line
from backstay.client.async_client import AsyncClient
from backstay.client.errors import WrongState
from backstay.client.ref import Ref
from backstay.client.submit.build import Json
from backstay.engine import answers


async def put(client: AsyncClient, body: Object) -> bool:
    """Ask until an answer has been acted on. False if the input has ended."""
    held = body["kind"] == "Workflow"
    while (answer := await ask(_prompt(body, held))) is not None:
        try:
            if await (_steer if held else _decide)(client, Ref.of(body), answer):
                return True
        except (Invalid, WrongState) as error:
            Stream.err().error(str(error))
    return False


def _prompt(body: Object, held: bool) -> str:
    if held:
        step = body["status"].get("failedStep", "the step")
        return f"{title(body)} is Held. [r]etry {step}, [c]omplete it, or [u]ndo the run? "
    declared = parse(JobSpec, body["spec"]).answer
    shape = f", and {answers.wanted(declared)}" if declared else ""
    return (
        one_line(f"{title(body)} waits for you{shape}. Approve it? [y]es, [n]o, or its output as JSON:") + " "
    )


async def _decide(client: AsyncClient, gate: Ref, answer: str) -> bool:
    if answer.lower() in ("y", "yes"):
        await client.complete(gate)
    elif answer.lower() in ("n", "no"):
        await client.fail(gate, "it was rejected at the terminal")
    elif values.is_json(answer):
        await client.complete(gate, Json(answer))
    else:
        return False
    return True


async def _steer(client: AsyncClient, run: Ref, answer: str) -> bool:
    match answer.lower():
        case "r" | "retry":
            await client.retry(run)
        case "c" | "complete":
            await client.complete(run)
        case "u" | "undo" | "cancel":
            await client.cancel(run)
        case _:
            return False
    return True
