import io
import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from bot.config.schema import Voice
from bot.domain.problem import Problem
from bot.models.speech import api_model, transcribe
from tests.fakes.model import KEY, Reply

OGG = b"OggS\0\2 a recording"
LOCAL = Voice(provider="local", name="openai/whisper-tiny")
needs_extra = pytest.mark.skipif(not find_spec("faster_whisper"), reason="the voice extra is not installed")


@pytest.fixture
def voice(fake):
    return Voice(base_url=f"{fake.url}/v1/", api_key=KEY)


def encoded(wave, container, codec):
    import av

    with av.open(io.BytesIO(wave)) as source, av.open(file := io.BytesIO(), "w", container) as target:
        stream = target.add_stream(codec, rate=48000)
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return file.getvalue()


@pytest.mark.parametrize(
    ("audio", "name", "sent"),
    [(OGG, "file_1.oga", "voice.ogg"), (b"\0\0\0 ftypM4A ", "", "voice.m4a"), (b"ID3", '../a"\r\n.MP3', "voice.mp3")],
)
async def test_the_api_gets_a_file_name_that_it_knows(fake, voice, audio, name, sent):
    fake.transcript = " restart the shop\n"
    assert await transcribe(voice, audio, name) == "restart the shop"
    assert fake.recordings == [{"model": "whisper-1", "name": sent, "audio": audio}]


@pytest.mark.parametrize(
    ("transcript", "size", "key", "tries"),
    [
        (" ", 1, "no_speech", 1),
        ("x", 0, "no_speech", 0),
        ("x", 26 * 10**6, "too_big", 0),
        (Reply(status=503), 1, "speech_failed", 4),
    ],
)
async def test_failures_are_named(fake, voice, transcript, size, key, tries):
    fake.transcript = transcript
    with pytest.raises(Problem, match=key):
        await transcribe(voice, bytes(size), "a.ogg")
    assert len(fake.recordings) == tries


async def test_a_wrong_key_is_named(voice):
    with pytest.raises(Problem, match="wrong_key"):
        await transcribe(voice.model_copy(update={"api_key": "wrong"}), OGG, "a.ogg")


@needs_extra
async def test_a_playlist_is_not_audio(tmp_path, monkeypatch):
    import wave

    monkeypatch.chdir(tmp_path)
    with wave.open("private.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    with pytest.raises(Problem, match="not_audio"):
        await transcribe(LOCAL, b"ffconcat version 1.0\nfile private.wav\n", "a.ogg")


@needs_extra
async def test_a_real_whisper_hears_a_voice_note():
    if not shutil.which("espeak-ng"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("espeak-ng is not installed")
    spoken = subprocess.check_output(["espeak-ng", "-s", "140", "--stdout", "Please restart the web server."])
    try:
        heard = await transcribe(LOCAL, encoded(spoken, "ogg", "libopus"), "voice.oga")
    except Problem as problem:
        if not problem.phrase.values.get("detail", "").startswith(LOCAL.name):
            raise
        pytest.skip(f"the model is not available: {problem}")
    assert "server" in heard.lower()


def test_the_default_model_is_one_that_the_server_keeps():
    assert api_model(Voice(provider="api")) == "gpt-transcribe"
    assert api_model(Voice(provider="api", base_url="http://127.0.0.1:8000/v1")) == "whisper-1"
    assert api_model(Voice(provider="api", name="mine")) == "mine"
