import asyncio
import logging
import traceback
from dataclasses import replace

import pytest

from bot.domain.problem import Problem
from bot.domain.transcript import Image, Message, Prompt, Role
from bot.i18n.texts import Texts
from bot.models import transport
from bot.models.model import ContextOverflow, ModelDown
from tests.fakes.model import KEY, Reply
from tests.fakes.waiting import free_port, until

PROMPT = Prompt("", (Message(Role.USER, "hi"),))
TRIES = len(transport.PAUSES) + 1


def in_turn(*replies):
    waiting = iter(replies)
    return lambda request: next(waiting)


async def failure(model, prompt=PROMPT):
    with pytest.raises(Problem) as caught:
        await model.complete(prompt)
    assert Texts("en").tell(caught.value) != Texts("cs").tell(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("reply", "kind", "key", "tries"),
    [
        (Reply(status=500), ModelDown, "models.down", TRIES),
        (Reply(status=429), ModelDown, "models.rate_limited", TRIES),
        (Reply(status=429, headers={"Retry-After": "3600"}), ModelDown, "models.rate_limited", 1),
        (
            Reply(status=429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
            ModelDown,
            "models.rate_limited",
            1,
        ),
        (Reply(garbage=True), ModelDown, "models.down", TRIES),
        (Reply(raw=b""), ModelDown, "models.down", TRIES),
        (Reply(raw=b"data: [1]\n\n"), ModelDown, "models.down", TRIES),
        (Reply(status=429, code="insufficient_quota"), Problem, "models.quota", 1),
        (Reply("Your credit balance is too low", status=400), Problem, "models.quota", 1),
        (Reply(status=404), Problem, "models.not_found", 1),
        (Reply(status=307, headers={"Location": "/v1/messages"}), Problem, "models.rejected", 1),
        (Reply("m does not support tools", status=400), Problem, "models.no_tools", 1),
        (Reply("prompt is too long: 9 tokens > 8", status=400), ContextOverflow, "models.overflow", 1),
        (Reply(status=500, code="exceed_context_size_error"), ContextOverflow, "models.overflow", 1),
    ],
)
async def test_each_failure_is_named_and_retried_only_if_that_can_help(
    fake, connect, provider, reply, kind, key, tries
):
    fake.script = lambda request: reply
    problem = await failure(connect(provider))
    assert (type(problem), problem.phrase.key, len(fake.requests)) == (kind, key, tries)


@pytest.mark.parametrize("breaks", ["error", "end", "drop"])
async def test_nothing_of_a_broken_stream_survives(fake, connect, provider, breaks):
    fake.script = in_turn(Reply("half", [("run_command", {"command": "rm -r /srv"})], breaks=breaks), "whole")
    assert (await connect(provider).complete(PROMPT)).message.text == "whole"


async def test_a_garbled_piece_fails_the_answer_instead_of_being_skipped(fake, connect):
    fake.script = lambda request: Reply(raw=b'data: {"choices": [{"delta": {"cont\n\ndata: [DONE]\n\n')
    assert isinstance(await failure(connect()), ModelDown)


async def test_retry_after_sets_the_pause(fake, connect, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    fake.script = in_turn(Reply(status=429, headers={"Retry-After": "7"}), "ok")
    await connect().complete(PROMPT)
    assert max(pauses) == 7


async def test_a_stalled_stream_times_out(fake, connect):
    fake.script = lambda request: Reply("so far", breaks="stall")
    assert (await failure(connect(timeout_seconds=1))).phrase.key == "models.silent"


async def test_an_endless_answer_is_refused(fake, connect, monkeypatch):
    monkeypatch.setattr(transport, "MAX_BYTES", 1000)
    fake.script = lambda request: "word " * 1000
    assert (await failure(connect())).phrase.key == "models.oversized"


async def test_cancelling_hangs_up(fake, connect):
    hung_up = []

    async def script(request):
        try:
            await asyncio.Event().wait()
        finally:
            hung_up.append(True)

    fake.script = script
    task = asyncio.create_task(connect().complete(PROMPT))
    await until(lambda: fake.requests)
    task.cancel()
    assert await until(lambda: hung_up)


@pytest.mark.parametrize("key", ["sk-wrong-key", "sk-wrong-key\nx", "sk-wrong-keý", KEY])
async def test_the_key_is_never_in_an_error(fake, connect, caplog, key):
    caplog.set_level(logging.DEBUG)
    fake.script = lambda request: Reply(f"no luck with {key}", status=400)
    problem = await failure(connect(api_key=key))
    assert problem.phrase.key == ("models.rejected" if key == KEY else "models.wrong_key")
    assert key[:11] not in Texts().tell(problem) + "".join(traceback.format_exception(problem)) + caplog.text


async def test_a_password_in_the_url_is_never_in_an_error(connect):
    for key in ("", KEY):
        problem = await failure(connect(base_url=f"http://me:hunter2@127.0.0.1:{free_port()}/v1", api_key=key))
        assert "hunter2" not in repr(problem)


async def test_a_proxy_from_the_environment_is_used_but_not_for_loopback(fake, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", fake.url)
    assert (await connect(base_url="http://model.invalid/v1").complete(PROMPT)).message.text == "ok"
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert (await connect().complete(PROMPT)).message.text == "ok"


async def test_what_a_server_does_not_support_is_left_out_from_then_on(fake, connect):
    def picky(request):
        unknown = [name for name in ("stream_options", "max_tokens", "reasoning_effort") if name in request.body]
        return Reply(f"Unsupported parameter: {unknown[0]}", status=400) if unknown else "ok"

    fake.script, model = picky, connect(thinking="high", max_output_tokens=50)
    await model.complete(PROMPT)
    await model.complete(PROMPT)
    assert len(fake.requests) == 5 and fake.requests[-1].body["max_completion_tokens"] == 50


async def test_a_model_without_vision_is_told_that_there_was_an_image(fake, connect):
    fake.script = in_turn(Reply("image input is not supported", status=400), "ok")
    await connect().complete(replace(PROMPT, messages=(Message(Role.USER, images=(Image("image/png", "AA=="),)),)))
    assert "could not take it" in fake.requests[-1].last_user


async def test_a_refusal_is_said_and_its_calls_are_dropped(fake, connect):
    raw = b'{"type": "message", "content": [{"type": "tool_use", "id": "a", "name": "b"}], "stop_reason": "refusal"}'
    fake.script = lambda request: Reply(raw=raw)
    assert (await failure(connect("anthropic"))).phrase.key == "models.refused"
