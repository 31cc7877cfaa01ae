"""The caller's side of a running job: its callbacks, its approver and its tools."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rung._api import Api, segment
from rung._errors import InvalidRequest, NotFound, TooLarge
from rung._types import Approval, Event, Policy, Result, ToolCall, Tools, build, parse_result

OnText = Callable[[str], object]
OnEvent = Callable[[Event], object]
OnApproval = Callable[[Approval], bool | Awaitable[bool]]

_LONGEST_ERROR = 10_000


def by_name(tools: Tools) -> dict[str, Callable[..., Any]]:
    if isinstance(tools, Mapping):
        pairs = list(tools.items())
    else:
        pairs = [(getattr(tool, "__name__", repr(tool)), tool) for tool in tools]
    named: dict[str, Callable[..., Any]] = {}
    for name, tool in pairs:
        if not callable(tool):
            raise InvalidRequest(f"the tool {name} is not a function")
        if not name.isidentifier() or name in named:
            hint = "pass a dict, which gives each its own name"
            raise InvalidRequest(f"a tool cannot be named {name!r}", hint)
        named[name] = tool
    return named


@dataclass(frozen=True)
class Host:
    api: Api
    tools: dict[str, Callable[..., Any]] = field(default_factory=dict)
    on_approval: OnApproval | None = None
    on_stdout: OnText | None = None
    on_stderr: OnText | None = None
    on_event: OnEvent | None = None

    def settings(self, policy: Policy) -> dict[str, object]:
        """The fields of a request that makes a job or a session."""
        asks = {"approve": "ask"} if self.on_approval else {}
        return {"policy": {**asks, **policy}, "tools": list(self.tools)}

    async def run(self, path: str, body: dict[str, object]) -> Result:
        if self.tools or self.on_approval or self.on_stdout or self.on_stderr or self.on_event:
            last = await self.api.stream("POST", path, body | {"stream": True}, self.on, "result")
            return parse_result(last["result"])
        return parse_result(await self.api.call("POST", path, body))

    async def on(self, event: Event) -> None:
        io = self.api.io
        kind = event["type"]
        if self.on_event:
            await io.resolve(self.on_event(event))
        if kind == "stdout" and self.on_stdout:
            await io.resolve(self.on_stdout(event["text"]))
        elif kind == "stderr" and self.on_stderr:
            await io.resolve(self.on_stderr(event["text"]))
        elif kind == "approval" and self.on_approval:
            allow = await io.call_slow(partial(self.on_approval, build(Approval, event)))
            await self._reply("approvals", event["id"], {"allow": allow is True})
        elif kind == "call" and self.tools:
            await self._serve(build(ToolCall, event))

    async def _serve(self, call: ToolCall) -> None:
        try:
            tool = partial(self.tools[call.name], *call.args, **call.kwargs)
            value = await self.api.io.call_slow(tool)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if call.name not in self.tools:
                cause = f"the caller has no function for {call.name}"
        else:
            try:
                return await self._reply("calls", call.id, {"value": value})
            except (InvalidRequest, TooLarge) as error:
                cause = f"what {call.name} returned cannot be sent: {error.message}"
        if len(cause) > _LONGEST_ERROR:
            cause = cause[:_LONGEST_ERROR] + "…"
        text = cause.encode(errors="replace").decode()
        await self._reply("calls", call.id, {"error": text})

    async def _reply(self, kind: str, id: str, body: dict[str, object]) -> None:
        # The job may have ended meanwhile, and its result says why.
        with suppress(NotFound):
            await self.api.call("POST", f"/v1/{kind}/{segment(id)}", body)
