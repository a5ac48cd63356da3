"""Serves `Dispatch` over HTTP. See `backstay_worker.wire` for the protocol."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, Literal, cast

from aiohttp import web
from pydantic import BaseModel, Field, RootModel, StrictInt

from backstay.api.stored import values
from backstay.engine.workflow.step_args import ArgsError
from backstay.outputs.value_store import ValueLost
from backstay.ports import StoreError
from backstay.runtime.gateway.dispatch import Superseded
from backstay.runtime.operator import Operator
from backstay.runtime.pods.cache import PodKey
from backstay_worker import wire

_Call = Callable[[PodKey, bytes], Awaitable[str]]

# A live runner polls again at once. One that has not for this many seconds is given no more work.
_SILENCE = 15


class _Poll(BaseModel):
    held: list[str]
    stopping: list[str]
    draining: bool


class _Ending(BaseModel):
    outcome: wire.Outcome
    started: bool
    reason: Any = None
    message: Any = None
    detail: Any = None
    after: float | None = Field(None, allow_inf_nan=False)


class _Failure(_Ending):
    position: int


class _Child(BaseModel):
    handler: str | None
    mode: wire.Mode
    args: str
    task: dict[str, Any]


class _Result(_Ending):
    id: str
    output: str | None = None
    children: list[_Child] = Field([], max_length=2 * wire.MAX_CHILDREN)
    failures: list[_Failure] = []
    reached: int = 0
    running: bool = False
    seconds: float = Field(0, ge=0, allow_inf_nan=False)
    size: int = 0
    log: str = ""
    item_logs: dict[str, str] = {}


_Results = RootModel[list[_Result]]


class _Output(BaseModel):
    id: str
    step: str


class _Count(BaseModel):
    id: str
    labels: dict[str, str]
    completed: StrictInt = Field(0, ge=0)


class _ArtifactCall(BaseModel):
    id: str
    do: Literal["locate", "upload", "commit", "wait", "fail"]
    name: str = ""
    index: StrictInt | None = None
    size: StrictInt = Field(0, ge=0)
    kind: wire.ArtifactKind = "file"
    sha256: str = Field("", pattern="^[0-9a-f]{64}$")
    message: str = ""
    ending: _Ending | None = None


class _Progress(BaseModel):
    id: str
    done: float = Field(ge=0, allow_inf_nan=False)
    total: float | None = Field(ge=0, allow_inf_nan=False)
    message: str | None = Field(max_length=wire.MAX_PROGRESS_MESSAGE)


def _checked(model: type[BaseModel], body: bytes) -> Any:
    """The body as plain JSON, which keeps lone surrogates, once it is known to have the right shape."""
    data = json.loads(body)
    model.model_validate(data)
    return data


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"message": message}, status=status)


class _Gateway:
    def __init__(self, operator: Operator) -> None:
        self._operator, self._dispatch = operator, operator.dispatch
        self._watchdogs: dict[PodKey, asyncio.TimerHandle] = {}

    def route(self, path: str, call: _Call) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            try:
                return await self._answer(request, call)
            except Superseded as error:
                return _refusal(409, str(error))
            except KeyError as error:
                return _refusal(404, str(error.args[0]))
            except (ValueLost, ArgsError) as error:
                return _refusal(422, str(error))
            except (ValueError, RecursionError):
                return _refusal(400, "the body does not follow the protocol: use a worker of this version")
            except StoreError as error:
                return _refusal(503, str(error))

        return web.post(path, handle)

    async def _answer(self, request: web.Request, call: _Call) -> web.Response:
        if not self._operator.ready.is_set():
            return _refusal(503, "the operator is starting")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        # Nothing of the body is read for a caller who is not known.
        caller = await self._operator.launcher.identify(token) if scheme == "Bearer" and token else None
        if caller is None:
            return _refusal(401, "the token is not that of a pod that Backstay started")
        if (request.content_length or 0) > wire.MAX_BODY:
            return _refusal(413, f"the body is larger than {wire.MAX_BODY} bytes")
        try:
            return web.Response(
                text=await call(caller, await request.read()), content_type="application/json"
            )
        finally:
            # Dispatch holds back orders and acknowledgements itself.
            if request.path not in (wire.POLL_PATH, wire.RESULT_PATH, wire.RESULTS_PATH):
                await self._operator.context.journals.stored(caller[0])

    async def poll(self, caller: PodKey, body: bytes) -> str:
        poll = _checked(_Poll, body)
        if watchdog := self._watchdogs.pop(caller, None):
            watchdog.cancel()
        loop = asyncio.get_running_loop()
        self._watchdogs[caller] = loop.call_later(wire.POLL_SECONDS + _SILENCE, self._silent, caller)
        return values.dumps(await self._dispatch.poll(*caller, poll))

    async def result(self, caller: PodKey, body: bytes) -> str:
        if not await self._dispatch.report(*caller, cast(wire.Result, _checked(_Result, body))):
            raise Superseded("this attempt is over, or is not this pod's")
        return "{}"

    async def results(self, caller: PodKey, body: bytes) -> str:
        await asyncio.gather(*(self._dispatch.report(*caller, each) for each in _checked(_Results, body)))
        return "{}"

    async def output(self, caller: PodKey, body: bytes) -> str:
        asked = _checked(_Output, body)
        return await self._dispatch.output(*caller, asked["id"], asked["step"])

    async def count(self, caller: PodKey, body: bytes) -> str:
        asked = _checked(_Count, body)
        return str(self._dispatch.count(*caller, asked["id"], asked["labels"], asked.get("completed", 0)))

    async def progress(self, caller: PodKey, body: bytes) -> str:
        told = _Progress.model_validate_json(body)
        self._dispatch.progress(
            *caller, told.id, {"done": told.done, "total": told.total, "message": told.message}
        )
        return "{}"

    async def input(self, caller: PodKey, body: bytes) -> str:
        return await self._dispatch.input(*caller)

    async def artifacts(self, caller: PodKey, body: bytes) -> str:
        return json.dumps(await self._dispatch.artifacts(*caller, _checked(_ArtifactCall, body)))

    async def close(self, _: web.Application) -> None:
        for watchdog in self._watchdogs.values():
            watchdog.cancel()

    def _silent(self, caller: PodKey) -> None:
        del self._watchdogs[caller]
        self._dispatch.silent(*caller)


def application(operator: Operator) -> web.Application:
    gateway, app = _Gateway(operator), web.Application(client_max_size=wire.MAX_BODY)
    calls = {
        wire.POLL_PATH: gateway.poll,
        wire.RESULT_PATH: gateway.result,
        wire.RESULTS_PATH: gateway.results,
        wire.OUTPUT_PATH: gateway.output,
        wire.COUNT_PATH: gateway.count,
        wire.PROGRESS_PATH: gateway.progress,
        wire.INPUT_PATH: gateway.input,
        wire.ARTIFACTS_PATH: gateway.artifacts,
    }
    app.add_routes(gateway.route(path, call) for path, call in calls.items())
    app.on_cleanup.append(gateway.close)
    return app
