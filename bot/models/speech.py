"""Voice notes to text, through an OpenAI-style API or a local Whisper."""

import asyncio
import json
import sys
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from bot.config.schema import Voice
from bot.domain.problem import Problem
from bot.domain.waiting import communicate
from bot.models.model import ApiFailure
from bot.models.transport import Transport, retrying

OPENAI_MODEL = "gpt-transcribe"
COMPATIBLE_MODEL = "whisper-1"  # the name that imitations answer to; OpenAI itself retires it in February 2027
LOCAL_MODEL = "openai/whisper-small"
MAX_MEGABYTES = 25
API_SECONDS = 120
LOCAL_SECONDS = 900  # the first recording waits for the download
# The API goes by the file's extension, and does not know Telegram's ".oga".
SIGNATURES = {b"OggS": ".ogg", b"ftyp": ".m4a", b"\x1aE\xdf\xa3": ".webm", b"WAVE": ".wav", b"fLaC": ".flac"}


async def transcribe(config: Voice, audio: bytes, name: str) -> str:
    if len(audio) > MAX_MEGABYTES * 10**6:
        raise Problem("models.audio_too_big", megabytes=MAX_MEGABYTES)
    if not audio:
        raise Problem("models.no_speech")
    text = await (_locally(config, audio) if config.provider == "local" else _by_api(config, audio, name))
    if not text.strip():
        raise Problem("models.no_speech")
    return text.strip()


def api_model(config: Voice) -> str:
    return config.name or (OPENAI_MODEL if urlsplit(config.base_url).hostname == "api.openai.com" else COMPATIBLE_MODEL)


async def _by_api(config: Voice, audio: bytes, name: str) -> str:
    url, model = config.base_url.rstrip("/") + "/audio/transcriptions", api_model(config)
    headers = {"Authorization": f"Bearer {config.api_key}"} if config.api_key else {}
    suffix = next((suffix for mark, suffix in SIGNATURES.items() if mark in audio[:12]), PurePath(name).suffix.lower())
    transport = Transport()

    async def attempt() -> Any:
        form = aiohttp.FormData({"model": model, "response_format": "json"})
        form.add_field("file", audio, filename="voice" + (suffix if suffix[1:].isalnum() else ".mp3"))
        return await transport.fetch(url, headers, form, API_SECONDS)

    try:
        answer = await retrying(attempt)
    except ApiFailure as failure:
        problem = failure.problem(model, url, config.api_key)
        if failure.status in (401, 403, 404):
            raise problem from None
        raise Problem("models.speech_failed", detail=problem.phrase.values["detail"]) from None
    finally:
        await transport.close()
    if not isinstance(answer, dict) or not isinstance(text := answer.get("text"), str):
        raise Problem("models.speech_failed", detail="the answer holds no text")
    return text


async def _locally(config: Voice, audio: bytes) -> str:
    """A process for each recording: its memory comes back, and a decoder's crash is not the bot's."""
    if not find_spec("faster_whisper"):
        raise Problem("models.no_extra", extra="voice")
    command, pipe = ("-P", "-m", "bot.models.whisper.listen", config.name or LOCAL_MODEL), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, errors = await communicate(process, audio, LOCAL_SECONDS)
    except TimeoutError:
        raise Problem("models.speech_failed", detail="it took too long") from None
    if process.returncode:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise Problem("models.speech_failed", detail=last[:200] or f"exit status {process.returncode}")
    answer = json.loads(output.splitlines()[-1])
    if "problem" in answer:
        raise Problem(answer["problem"], **answer["values"])
    return str(answer["text"])
