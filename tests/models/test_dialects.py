"""The rules of single services."""

import json
from dataclasses import replace

import pytest
from pydantic import ValidationError

from bot.config.models import ModelConfig
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Role, Usage
from bot.models.model import ContextOverflow, ModelDown
from bot.models.providers import dialects
from tests.fakes.model import Reply
from tests.fakes.model_apis import APIS
from tests.models.test_providers import ASK, PROMPT, answered, sse

THOUGHT = "A thought that is long enough to come in several pieces."
LOOK = Reply(calls=[("read_file", {"path": "a"})] * 2, thinking=THOUGHT)


def then(prompt, *messages):
    return replace(prompt, messages=(*prompt.messages, *messages))


@pytest.mark.parametrize("level", ["", "off", "medium"])
async def test_each_service_takes_a_history_that_all_the_others_wrote(fake, connect, level):
    fake.script, prompt = lambda request: LOOK, replace(PROMPT, thinking=level)
    for api in [*APIS.values()] * 2:
        prompt = then(answered(prompt, await connect(api.provider).complete(prompt)), ASK)
    assert not fake.rejected


async def test_deepseek_gets_back_the_reasoning_of_a_turn_without_calls(fake, connect):
    fake.script, model = lambda request: Reply("Done.", thinking=THOUGHT), connect("deepseek")
    await model.complete(then(answered(PROMPT, await model.complete(PROMPT)), ASK))
    assert fake.requests[-1].body["messages"][2]["reasoning_content"] == THOUGHT


async def test_a_gateway_to_deepseek_is_refused_only_once(fake, connect):
    model = connect(base_url=f"{fake.url}/deepseek")
    for _ in range(2):
        await model.complete(then(PROMPT, Message(Role.ASSISTANT, "From another model."), ASK))
    assert (len(fake.rejected), len(fake.requests)) == (1, 2)


@pytest.mark.parametrize("level", [None, "high"])
async def test_new_gpt_models_get_tools_without_reasoning_over_chat_completions(fake, connect, level):
    model = connect(name="gpt-6-sol", thinking=level)
    for prompt in (PROMPT, PROMPT, replace(PROMPT, tools=())):
        await model.complete(prompt)
    assert [request.body.get("reasoning_effort") for request in fake.requests] == ["none", "none", level]
    assert len(fake.rejected) == 1


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("openai", {"model": "gpt-5.4", "reasoning": {"effort": "medium", "context": "all_turns"}}),
        ("mistral", {"reasoning_effort": "high"}),
        ("openrouter", {"cache_control": {"type": "ephemeral"}}),
    ],
)
async def test_default_models_reason_and_cache(fake, connect, provider, expected):
    await connect(provider, name="").complete(PROMPT)
    assert expected.items() <= fake.requests[0].body.items()


@pytest.mark.parametrize(
    ("provider", "kind", "url"),
    [
        ("deepseek", dialects.DeepSeek, "https://api.deepseek.com"),
        ("mistral", dialects.Mistral, "https://api.mistral.ai/v1"),
        ("openrouter", dialects.OpenRouter, "https://openrouter.ai/api/v1"),
        ("gemini", dialects.Gemini, "https://generativelanguage.googleapis.com/v1beta/openai"),
    ],
)
async def test_a_service_is_known_by_its_name_or_its_address(roster, provider, kind, url):
    for entry in ({"provider": provider}, {"provider": "openai-compatible", "base_url": f"{url}/"}):
        model = roster(model=entry).get()  # nothing is sent
        assert (type(model), model._url) == (kind, f"{url}/chat/completions")


@pytest.mark.parametrize("provider", ["deepseek", "mistral", "openrouter", "gemini"])
async def test_cached_and_thought_tokens_are_counted(fake, connect, provider):
    fake.script = lambda request: Reply("ok", usage=Usage(1000, 100, 900))
    assert (await connect(provider).complete(PROMPT)).usage == Usage(1000, 100, 900)


async def test_openrouter_names_the_cost_and_the_cause_of_an_error(fake, connect):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    fake.script = lambda request: Reply(raw=sse({"choices": [{"finish_reason": "stop"}], "usage": usage}))
    assert (await connect("openrouter").complete(PROMPT)).usage.cost == 0.25
    fake.script = lambda request: Reply("The region is closed", status=400)
    with pytest.raises(Problem) as raised:
        await connect("openrouter").complete(PROMPT)
    assert raised.value.phrase.values["detail"] == "Provider returned error: The region is closed"


async def test_geminis_wait_is_read_from_the_body(fake, connect, monkeypatch):
    monkeypatch.setattr("bot.models.transport.PAUSES", (600,))
    replies = iter([Reply("Check your plan and billing details.", status=429, headers={}), "ok"])
    fake.script = lambda request: next(replies)
    assert (await connect("gemini").complete(PROMPT)).message.text == "ok"
    monkeypatch.setattr("bot.models.transport.PAUSES", (0,))
    error = {"code": 429, "message": "Slow down.", "details": [{"retryDelay": "90s"}]}
    fake.script = lambda request: Reply(raw=json.dumps({"error": error}).encode())
    with pytest.raises(ModelDown):
        await connect("gemini").complete(PROMPT)
    assert len(fake.requests) == 3


async def test_ollama_gets_its_thinking_back_and_counts_it(fake, connect):
    fake.script, model = lambda request: LOOK, connect("ollama", context_tokens=2000)
    await model.complete(answered(PROMPT, await model.complete(PROMPT)))
    assert fake.requests[-1].body["messages"][2]["thinking"] == THOUGHT
    fake.script = lambda request: replace(LOOK, thinking="hm " * 3000)
    long = answered(PROMPT, await model.complete(PROMPT))
    with pytest.raises(ContextOverflow):
        await model.complete(long)


async def test_headers_are_sent_and_betas_add_up(fake, connect, provider):
    headers = {"anthropic-workspace-id": "wrkspc_1", "ANTHROPIC-BETA": "mine"}
    await connect(provider, name="claude-sonnet-5-5", headers=headers).complete(PROMPT)
    sent = fake.requests[0].headers
    assert sent["anthropic-workspace-id"] == "wrkspc_1"
    assert sent["anthropic-beta"].split(",")[0] == "mine" and not fake.rejected


@pytest.mark.parametrize("headers", [{"a b": "c"}, {"a": "b\r\nc: d"}, {"a": "ž"}])
def test_a_header_that_cannot_be_sent_is_a_config_error(headers):
    with pytest.raises(ValidationError):
        ModelConfig(provider="anthropic", headers=headers)
