"""A scripted model behind the strict API of each provider."""

import asyncio
import inspect
import itertools
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiohttp import web

from bot.domain.transcript import Usage
from tests.fakes.model_apis import APIS, Refusal

KEY = "fake-model-key-0123456789"


@dataclass
class Reply:
    text: str = ""  # with a `status` other than 200, the error's message
    calls: list[tuple[str, Any]] = field(default_factory=list)  # arguments given as a str are sent as they are
    delay: float = 0
    status: int = 200
    cut_off: bool = False  # the output limit ends it
    thinking: str = ""
    usage: Usage = field(default_factory=lambda: Usage(100, 10))
    garbage: bool = False
    headers: dict[str, str] = field(default_factory=lambda: {"retry-after-ms": "1"})  # sent with an error
    code: str = ""  # an error's code
    breaks: str = ""  # before its last events the stream has an "error", an early "end", a "drop" or a "stall"
    chunk_delay: float = 0
    raw: bytes | None = None  # the whole body, for a server's quirks


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


class Said(NamedTuple):
    role: str  # user, assistant or tool
    text: str


@dataclass
class Request:
    provider: str
    body: dict
    system: str
    tool_names: list[str]
    messages: list[Said]
    headers: Any = None

    def texts(self, *roles):
        return [text for role, text in self.messages if not roles or role in roles]

    @property
    def last_user(self):
        return (self.texts("user") or [""])[-1]

    @property
    def tool_results(self):
        """Results of the calls made since the last user message."""
        turn = itertools.takewhile(lambda said: said.role != "user", reversed(self.messages))
        return [text for role, text in turn if role == "tool"][::-1]


class FakeModel:
    def __init__(self, script=lambda request: "ok"):
        self.script = script
        self.requests: list[Request] = []
        self.rejected: list[str] = []
        self.installed = {"fake": ["completion", "tools"]}  # Ollama's models, with their capabilities
        self.transcript: str | Reply = "hello"  # what any recording says
        self.recordings: list[dict] = []
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.add_routes([web.post(path, self._complete) for path in APIS])
        app.add_routes([web.get("/api/tags", self._tags), web.post("/api/show", self._show)])
        app.add_routes([web.post("/v1/audio/transcriptions", self._transcribe)])
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def config(self, provider="openai-compatible", **overrides):
        api = next(api for api in APIS.values() if api.provider == provider)
        return {"provider": provider, "base_url": self.url + api.base, "name": api.name, "api_key": KEY, **overrides}

    async def _complete(self, http):
        api = APIS[http.path]
        if (key := api.key(http.headers)) not in (KEY, None):
            status, message = api.wrong_key
            return web.json_response(api.error(status, message.format(key), ""), status=status)
        body = await http.json()
        try:
            system, tool_names, messages = api.read(body, http.headers)
        except (Refusal, LookupError, TypeError, ValueError) as refusal:
            self.rejected.append(f"{api.provider}: {refusal!r}")
            return web.json_response(api.error(400, str(refusal), ""), status=400)
        request = Request(api.provider, body, system, tool_names, [Said(*said) for said in messages], http.headers)
        self.requests.append(request)
        reply = self.script(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        await asyncio.sleep(reply.delay)
        if reply.status != 200:
            error = api.error(reply.status, reply.text or "scripted failure", reply.code)
            return web.json_response(error, status=reply.status, headers=reply.headers)
        if reply.garbage or reply.raw is not None:
            return web.Response(body=b"<html>\xff not a model</html>" if reply.garbage else reply.raw)
        return await self._stream(http, api, body, reply)

    async def _stream(self, http, api, body, reply):
        calls = [(next(self._ids), name, a if isinstance(a, str) else json.dumps(a)) for name, a in reply.calls]
        events, ending = api.events(body, reply, calls, next(self._ids))
        response = web.StreamResponse(headers={"Content-Type": api.content_type})
        await response.prepare(http)
        for event in events:
            await response.write(api.frame(event))
            await asyncio.sleep(reply.chunk_delay)
        if reply.breaks == "stall":
            await asyncio.Event().wait()
        elif reply.breaks == "drop":
            http.transport.close()
        elif reply.breaks == "error":
            await response.write(api.frame(api.stream_error("Overloaded")))
        elif not reply.breaks:
            await response.write(b"".join(map(api.frame, ending)))
        return response

    async def _tags(self, http):
        return web.json_response({"models": [{"name": name, "model": name} for name in self.installed]})

    async def _show(self, http):
        return web.json_response({"capabilities": self.installed[(await http.json())["model"]]})

    async def _transcribe(self, http):
        if http.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        form = await http.post()
        self.recordings.append(
            {"model": form["model"], "name": form["file"].filename, "audio": form["file"].file.read()}
        )
        if not form["file"].filename.endswith((".flac", ".mp3", ".mp4", ".m4a", ".ogg", ".wav", ".webm")):
            return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
        reply = Reply(self.transcript) if isinstance(self.transcript, str) else self.transcript
        answer = {"text": reply.text} if reply.status == 200 else {"error": {"message": reply.text}}
        return web.json_response(answer, status=reply.status, headers=reply.headers)
