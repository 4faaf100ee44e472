"""One conversation, played through pydantic-ai and through our providers. Every difference on the wire has a reason.

The conversation has reasoning, parallel calls, a card (a result that the user's words follow) and a revision.
"""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.domain.transcript import Message, Prompt, Role, ToolSpec
from bot.models.history import NO_COMMENT
from tests.fakes.model import KEY, FakeModel, Reply
from tests.fakes.model_apis import APIS

SYSTEM = "Plan changes."
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = ToolSpec("read_file", "Read.", SCHEMA), ToolSpec("file_plan", "File.", SCHEMA)
# What the user says before each request, and the model's answer to it.
CONVERSATION = [
    ("Move the shop.", Reply("Looking.", [("read_file", {"text": "a"}), ("read_file", {"text": "b"})], thinking="One")),
    ("", Reply(calls=[("file_plan", {"text": "8081"})], thinking="Two")),
    ("Why that port?", Reply("It is free.", thinking="Three")),
    ("Take 8082.", Reply(calls=[("file_plan", {"text": "8082"})], thinking="Four")),
    ("Thanks.", Reply("Welcome.")),
]
NAMES = {
    "openai-compatible": "qwen3",
    "openai": "gpt-5.4",
    "anthropic": "claude-opus-5",
    "deepseek": "deepseek-flash",
    "mistral": "mistral-medium-latest",
    "openrouter": "anthropic/claude-sonnet-5.5",
    "gemini": "gemini-3.8-flash",
    "ollama": "qwen3",
}
DEFAULT = "They spell out the service's default."
CHOICE = {"theirs: tool_choice": DEFAULT}
CLOSED = "They close each schema. Our gate checks the arguments instead."
CHAT = CHOICE | {"theirs: tools.function.parameters.additionalProperties": CLOSED}
CACHE = "Claude caches only when asked, and we always ask."
NATIVE = "We speak Ollama's own API, which alone takes a context size. They speak its Chat Completions."
DIFFERENCES = {
    "openai-compatible": {**CHAT, "ours: reasoning_effort": "They send it only to models they know; we try it once."},
    "openai": {
        **CHOICE,
        "theirs: tools.parameters.additionalProperties": CLOSED,
        "ours: store": "Nothing about a user's servers is to stay with OpenAI.",
        "ours: prompt_cache_key": "It routes a conversation to the machine that holds its cache.",
    },
    "anthropic": {
        **CHOICE,
        "ours: cache_control": CACHE,
        "ours: system.cache_control": CACHE,
        "both: max_tokens": "They ask for the model's limit; ours suits every model.",
        "theirs: thinking.display": "We show no reasoning, so we ask for no summary of it.",
        "both: messages.content.signature": "It covers the system prompt, whose cache mark differs.",
    },
    "deepseek": {**CHAT, "ours: thinking": "We spell out the default, as DeepSeek's guide does."},
    "mistral": {
        "both: messages.content": "Both put an assistant's message between a result and the user. The words differ.",
        **{f"theirs: {key}": DEFAULT for key in ("n", "stop", "top_p", "presence_penalty", "frequency_penalty")},
        **{f"theirs: messages.{key}": DEFAULT for key in ("prefix", "tool_calls", "tool_calls.index")},
        **CHOICE,
    },
    "openrouter": {
        **CHAT,
        "ours: cache_control": CACHE,
        "theirs: reasoning.enabled": "An effort implies it.",
        "theirs: messages.reasoning": "Theirs is empty: the reasoning is in the details.",
        "theirs: messages.reasoning_details.id": "Theirs is null: we send back only the fields that came.",
    },
    "ollama": {
        **CHOICE,
        **{f"ours: {key}": NATIVE for key in ("options", "think", "messages.thinking", "messages.tool_name")},
        **{f"theirs: messages.{key}": NATIVE for key in ("tool_call_id", "tool_calls.id", "tool_calls.type")},
        "theirs: stream_options": NATIVE,
        "both: messages.tool_calls.function.arguments": NATIVE,
        "both: messages.content": "They return reasoning in <think> tags, and we in `thinking`.",
    },
}


class Listener(FakeModel):
    """The same streams, with no rules: the fakes' rules are about the forms that we send."""

    async def _complete(self, http):
        self.requests.append(body := await http.json())
        return await self._stream(http, APIS[http.path], body, CONVERSATION[len(self.requests) - 1][1])


async def ours(provider, roster):
    async with FakeModel() as fake:
        fake.script = lambda request: CONVERSATION[len(fake.requests) - 1][1]
        model, history = roster(model=fake.config(provider, name=NAMES[provider])).get(), []
        for words, _ in CONVERSATION:
            history += [Message(Role.USER, words)] if words else []
            answer = (await model.complete(Prompt(SYSTEM, tuple(history), TOOLS, "high"))).message
            history += [answer, *(Message(Role.TOOL, "Done.", call_id=call.id) for call in answer.calls)]
        assert not fake.rejected
        return fake.requests[-1].body


def their_model(provider, url):
    from openai import AsyncOpenAI
    from pydantic_ai.models import anthropic, google, mistral, ollama, openai, openrouter
    from pydantic_ai.providers import infer_provider_class

    kind, name = {
        "openai-compatible": (openai.OpenAIChatModel, "openai"),
        "openai": (openai.OpenAIResponsesModel, "openai"),
        "anthropic": (anthropic.AnthropicModel, "anthropic"),
        "deepseek": (openai.OpenAIChatModel, "deepseek"),
        "mistral": (mistral.MistralModel, "mistral"),
        "openrouter": (openrouter.OpenRouterModel, "openrouter"),
        "gemini": (google.GoogleModel, "google"),
        "ollama": (ollama.OllamaModel, "ollama"),
    }[provider]
    if provider in ("deepseek", "openrouter"):  # these take an address only through a client
        settings = {"openai_client": AsyncOpenAI(base_url=url, api_key=KEY)}
    else:
        settings = {"base_url": url.removesuffix("/v1") if provider == "mistral" else url, "api_key": KEY}
    return kind(NAMES[provider], provider=infer_provider_class(name)(**settings))


async def play_theirs(provider, url):
    from pydantic_ai import ModelRequest, ToolDefinition, ToolReturnPart, UserPromptPart
    from pydantic_ai.direct import model_request_stream
    from pydantic_ai.models import ModelRequestParameters

    tools = [ToolDefinition(name=t.name, description=t.description, parameters_json_schema=SCHEMA) for t in TOOLS]
    options = {"model_settings": {"thinking": "high"}}
    options["model_request_parameters"] = ModelRequestParameters(function_tools=tools)
    history, results = [], []
    async with their_model(provider, url) as model:
        for words, _ in CONVERSATION:
            history.append(ModelRequest([*results, *([UserPromptPart(words)] if words else [])], instructions=SYSTEM))
            async with model_request_stream(model, history, **options) as stream:
                [_ async for _ in stream]
            history.append(answer := stream.get())
            results = [ToolReturnPart(call.tool_name, "Done.", call.tool_call_id) for call in answer.tool_calls]


async def theirs(provider):
    async with Listener() as fake:
        await play_theirs(provider, fake.config("openai-compatible" if provider == "ollama" else provider)["base_url"])
        return fake.requests[-1]


def differences(mine, other, path=""):
    """Each place where two bodies differ, with list positions left out, and what each side has there."""
    if isinstance(mine, dict) and isinstance(other, dict):
        pairs = [(f"{path}.{key}", mine.get(key, ...), other.get(key, ...)) for key in mine | other]
    elif isinstance(mine, list) and isinstance(other, list) and len(mine) == len(other):
        pairs = [(path, *pair) for pair in zip(mine, other, strict=True)]
    elif path.endswith(".arguments") and isinstance(mine, str) and isinstance(other, str):
        return differences(json.loads(mine), json.loads(other), path)
    else:
        side = "theirs" if mine is ... else "ours" if other is ... else "both"
        return {} if mine == other else {f"{side}: {path[1:]}": (mine, other)}
    return {place: sides for inner, *values in pairs for place, sides in differences(*values, inner).items()}


@pytest.mark.parametrize("provider", DIFFERENCES)
@pytest.mark.sampled(one_in=3)
async def test_each_difference_on_the_wire_is_accounted_for(provider, roster):
    mine, other = await ours(provider, roster), await theirs(provider)
    if provider != "mistral" and "messages" in mine:  # they part a result from the user's words for Mistral alone
        mine["messages"] = [message for message in mine["messages"] if message["content"] != NO_COMMENT]
    found = differences(mine, other)
    assert found.keys() == DIFFERENCES[provider].keys(), found
    reasoning = ["sealed-rs"] if provider == "openai" else ["One", "Two", "Three", "Four"]
    assert all(thought in json.dumps(mine) for thought in reasoning)


async def test_gemini_is_told_the_same_through_its_own_api(roster):
    """pydantic-ai speaks generateContent, so the bodies share no field. What they say is compared."""
    bodies = []

    async def generate(http):
        bodies.append(await http.json())
        reply = CONVERSATION[len(bodies) - 1][1]
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
        calls[:1] = [first | {"thoughtSignature": "c2lnbmVk"} for first in calls[:1]]
        content = {"role": "model", "parts": [{"text": reply.text}] * bool(reply.text) + calls}
        event = {"candidates": [{"content": content, "finishReason": "STOP"}], "modelVersion": NAMES["gemini"]}
        return web.Response(text=f"data: {json.dumps(event)}\n\n", content_type="text/event-stream")

    app = web.Application()
    app.add_routes([web.post("/{path:.*}", generate)])
    async with TestServer(app, host="127.0.0.1") as server:
        await play_theirs("gemini", str(server.make_url("")))
    mine, other = await ours("gemini", roster), bodies[-1]

    said = []
    for message in mine["messages"]:
        said += [message["content"]] if message["content"] not in (None, NO_COMMENT) else []
        for call in message.get("tool_calls", []):
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            said.append((call["function"]["name"], json.loads(call["function"]["arguments"]), signature))
    heard = []
    for part in (part for content in (other["systemInstruction"], *other["contents"]) for part in content["parts"]):
        if call := part.get("functionCall"):
            heard.append((call["name"], call["args"], part.get("thoughtSignature")))
        else:
            heard += [part["text"]] if "text" in part else part["functionResponse"]["response"].values()
    assert said == heard
    assert mine["reasoning_effort"].upper() in other["generationConfig"]["thinkingConfig"].values()
