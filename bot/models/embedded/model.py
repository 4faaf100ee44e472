"""The embedded model as a `Model`. Its process starts on first use, and again if it has died."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.config.models import ModelConfig
from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Message, Prompt, Role
from bot.models.embedded import grammar
from bot.models.embedded.weights import DEFAULT, model_file, require_runtime
from bot.models.model import OnText
from bot.models.providers.api import NO_IMAGE, Json
from bot.models.providers.chat import ChatCompletions
from bot.models.text_protocol import as_text
from bot.models.transport import Transport

START_SECONDS = 180
MAX_THREADS = 8
CONTEXT_TOKENS = 4096
OUTPUT_TOKENS = 1024
SAMPLING = {"temperature": 0.2, "repeat_penalty": 1.05}


class Server:
    def __init__(self) -> None:
        self.key = secrets.token_urlsafe(32)
        self.url = ""
        self.process: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return bool(self.url and self.process and self.process.returncode is None)

    async def start(self, file: Path, context_tokens: int) -> None:
        await self.stop()
        settings = {"file": str(file), "key": self.key, "context_tokens": context_tokens, "threads": _threads()}
        with tempfile.TemporaryFile() as log:
            try:
                await self._launch(settings, log.fileno())
            finally:
                if not self.url:
                    await self.stop()
            if not self.url:
                log.seek(0)
                errors = [line for line in log.read(65536).decode(errors="replace").splitlines() if line.strip()]
                raise Problem("models.start_failed", detail=errors[0][-200:] if errors else "it gave no reason")

    async def stop(self) -> None:
        process, self.process, self.url = self.process, None, ""
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate(b"")

    async def _launch(self, settings: dict[str, object], log: int) -> None:
        script = Path(__file__).with_name("serve.py")
        pipe = asyncio.subprocess.PIPE
        # Its own session keeps the terminal's Ctrl+C away from it. The key goes by stdin, where `ps` can't see it.
        self.process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
        )
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(settings).encode() + b"\n")
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                async for line in self.process.stdout:
                    if line.startswith(b"http://127.0.0.1:"):
                        self.url = line.decode().strip()
                        return


def _threads() -> int:
    """Half the logical cores: more threads than real cores slow llama.cpp down."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(MAX_THREADS, max(cores // 2, min(cores, 2)))


class Embedded:
    small = True

    def __init__(self, config: ModelConfig, transport: Transport) -> None:
        self._config, self._transport = config, transport
        self.name = config.path.name if config.path else (config.name or DEFAULT).rpartition("/")[2]
        self.context_tokens = config.context_tokens or CONTEXT_TOKENS
        self.server = Server()
        self._turn = asyncio.Lock()  # the server has one slot, and waiting for it must not count as its silence

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        async with self._turn:
            if not self.server.running:
                await self._start()
            settings = {"base_url": self.server.url, "api_key": self.server.key, "name": self.name, "thinking": None}
            return await _Constrained(self._config.model_copy(update=settings), self._transport).ask(prompt, on_text)

    async def close(self) -> None:
        await self.server.stop()

    async def _start(self) -> None:
        require_runtime()
        file = model_file(self._config)
        if not file.is_file():
            if file == self._config.path:
                raise Problem("models.unusable", model=str(file), detail="no such file or folder")
            raise Problem("models.not_prepared")
        await self.server.start(file, self.context_tokens)


class _Constrained(ChatCompletions):
    """One request, with the tools turned into a grammar."""

    _format: Json

    async def ask(self, prompt: Prompt, on_text: OnText | None) -> Completion:
        blind = (replace(m, images=(), text=m.text + NO_IMAGE) if m.images else m for m in prompt.messages)
        if not prompt.tools:
            self._format = {}
            messages = as_text(blind, lambda message: message.text or grammar.written(message))
            return await self.complete(Prompt(prompt.system, messages), on_text)

        def show(text: str) -> None:
            if on_text and (answer := grammar.answer_so_far(text)):
                on_text(answer)

        schema = {"name": "reply", "schema": grammar.schema_for(prompt.tools)}
        self._format = {"response_format": {"type": "json_schema", "json_schema": schema}}
        system = f"{prompt.system}\n\n{grammar.instructions(prompt.tools)}".strip()
        messages = as_text(blind, grammar.written)
        if len(prompt.tools) > 1 and prompt.messages and prompt.messages[-1].role == Role.TOOL:
            messages += (Message(Role.USER, grammar.AFTER_RESULT),)  # or it repeats the call
        completion = await self.complete(Prompt(system, messages), show)
        return replace(completion, message=grammar.read(completion.message.text))

    def body(self, prompt: Prompt) -> Json:
        return {"max_tokens": OUTPUT_TOKENS} | super().body(prompt) | SAMPLING | self._format
