"""The vendors' own SDKs read the fake's streams, and their types judge our requests."""

import collections.abc
import types
import typing
from dataclasses import replace

import pytest
import typing_extensions

from bot.domain.transcript import Image, Message, Prompt, Role, ToolSpec
from tests.fakes.model import KEY, Reply

TOOL = ToolSpec("read_file", "Read.", {"type": "object", "properties": {"path": {"type": "string"}}})
PICTURE = (Image("image/png", "AA=="),)
REPLY = Reply("Looking at the file for you now.", [("read_file", {"path": "a" * 30})], thinking="hm")
ASK = [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]


def fits(value, kind):
    """Unlike pydantic, this refuses unknown keys and looks inside iterables."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        hints = typing_extensions.get_type_hints(kind, include_extras=True)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        known = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return known and all(fits(part, hints[name]) for name, part in value.items())
    if origin in (typing.Required, typing.Annotated):
        return fits(value, parts[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in parts
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, parts[0]) for item in value)
    return isinstance(kind := origin or kind, type) and isinstance(value, kind)


async def second_request(fake, model, reply=REPLY):
    fake.script = lambda request: reply
    prompt = Prompt("Be brief.", (Message(Role.USER, "look", images=PICTURE),), (TOOL,), "low", hosted_search=True)
    first = (await model.complete(prompt)).message
    result = Message(Role.TOOL, "seen", call_id=first.calls[0].id, images=PICTURE)
    foreign = Message(Role.ASSISTANT, "From another provider.", (replace(first.calls[0], id="other"),))
    await model.complete(replace(prompt, messages=(*prompt.messages, first, result, foreign)))
    return fake.requests[-1].body


async def test_anthropic(fake, connect):
    import anthropic
    from anthropic.types.beta import BetaThinkingConfigParam
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

    for name in ("claude-opus-5", "claude-haiku-4-5"):
        body = await second_request(fake, connect("anthropic", name=name))
        assert fits(body, Params) and not fits(body | {"messages": [{"role": "user", "typo": 1}]}, Params)
    body = await second_request(fake, connect("anthropic", name="claude-sonnet-5-5"))
    assert fits(body.pop("thinking"), BetaThinkingConfigParam) and fits(body, Params)
    async with anthropic.AsyncAnthropic(base_url=fake.url, api_key=KEY) as client:
        async with client.messages.stream(model="m", max_tokens=99, messages=ASK) as stream:
            thinking, text, call = (await stream.get_final_message()).content
        assert (thinking.thinking, text.text, (call.name, call.input)) == ("hm", REPLY.text, REPLY.calls[0])
        fake.script = lambda request: Reply("x", breaks="error")
        with pytest.raises(anthropic.APIError, match="Overloaded"):
            [_ async for _ in await client.messages.create(model="m", max_tokens=99, messages=ASK, stream=True)]


async def test_openai_responses(fake, connect):
    import openai
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params

    assert fits(await second_request(fake, connect("openai", max_output_tokens=99)), Params)
    client = openai.AsyncOpenAI(base_url=f"{fake.url}/v1", api_key=KEY, _strict_response_validation=True)
    async with (
        client,
        client.responses.stream(model="m", input=[{"role": "user", "content": "hi"}], store=False) as stream,
    ):
        response = await stream.get_final_response()
    assert (response.output_text, response.output[-1].name, response.usage.total_tokens) == (
        REPLY.text,
        "read_file",
        110,
    )


async def test_chat_completions(fake, connect):
    import openai
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

    assert fits(await second_request(fake, connect(max_output_tokens=99), replace(REPLY, thinking="")), Params)
    client = openai.AsyncOpenAI(base_url=f"{fake.url}/v1", api_key=KEY, _strict_response_validation=True)
    async with client, client.chat.completions.stream(model="m", messages=ASK) as stream:
        message = (await stream.get_final_completion()).choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == (REPLY.text, f'{{"path": "{"a" * 30}"}}')
