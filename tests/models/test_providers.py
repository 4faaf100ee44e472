import asyncio
import json
from dataclasses import asdict, replace

import pytest

from bot.domain.transcript import Image, Message, Prompt, Role, ToolCall, ToolSpec, Usage
from bot.models.history import NO_RESULT
from bot.models.model import ContextOverflow
from tests.fakes.model import Reply, call

READ = ToolSpec("read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
WRITE = replace(READ, name="write_file")
ASK = Message(Role.USER, "read a")
PROMPT = Prompt("Be brief.", (ASK,), (READ,))
PICTURE = Image("image/png", "cGljdHVyZQ==")


def answered(prompt, completion):
    """The next prompt, after the state has been through the database."""
    stored = json.loads(json.dumps(asdict(completion.message)["reasoning"], sort_keys=True))
    results = [Message(Role.TOOL, "contents", call_id=made.id) for made in completion.message.calls]
    return replace(prompt, messages=(*prompt.messages, replace(completion.message, reasoning=stored), *results))


def sse(*events):
    return b"".join(b"data: " + json.dumps(event).encode() + b"\r\n\r\n" for event in events)


def deltas(*pieces, reason="tool_calls"):
    return sse(*({"choices": [{"delta": piece}]} for piece in pieces), {"choices": [{"finish_reason": reason}]})


async def test_text_streams_as_it_grows_and_is_priced(fake, connect, provider):
    text, seen = "Příliš žluťoučký kůň 🐎 " * 4 + "end", []
    fake.script = lambda request: Reply(text, thinking="hidden", usage=Usage(1000, 100, 0), chunk_delay=0.005)
    completion = await connect(provider, price={"input": 2, "output": 10}).complete(PROMPT, seen.append)
    assert (completion.message.text, completion.usage) == (text, Usage(1000, 100, 0, 0.003))
    assert seen[-1] == text and all(text.startswith(part) for part in seen)
    [request] = fake.requests
    assert (request.system, request.tool_names, request.messages) == ("Be brief.", ["read_file"], [("user", "read a")])


async def test_calls_and_results_make_a_round_trip(fake, connect, provider):
    model = connect(provider)
    fake.script = lambda request: Reply(
        "Looking.", [("read_file", {"path": "á" * 40}), ("read_file", "")], thinking="x"
    )
    first = await model.complete(PROMPT)
    assert [json.loads(made.arguments) for made in first.message.calls] == [{"path": "á" * 40}, {}]
    await model.complete(answered(PROMPT, first))
    assert fake.requests[-1].messages[1:] == [("assistant", "Looking."), ("tool", "contents"), ("tool", "contents")]
    assert not fake.rejected


async def test_a_conversation_moves_between_all_providers(fake, connect):
    fake.script = lambda request: Reply(calls=[("read_file", {"path": "a"})], thinking="private")
    prompt = PROMPT
    for name in ["anthropic", "openai", "ollama", "openai-compatible"] * 2:
        prompt = answered(prompt, await connect(name).complete(prompt))
    assert not fake.rejected and len(fake.requests) == 8
    for request in fake.requests[4:]:
        sent = json.dumps(request.body)
        assert ("sealed-" in sent) == (request.provider == "openai")
        assert ('"signature"' in sent) == (request.provider == "anthropic")
        assert ("reasoning_content" in sent) == (request.provider == "openai-compatible")


async def test_a_damaged_history_is_accepted(fake, connect, provider):
    calls = (ToolCall("bad id:1", "a.b", '{"path": "cut'), ToolCall("x", "read_file", "[]"), ToolCall("x", "", "{}"))
    history = (
        Message(Role.ASSISTANT, "", calls),
        Message(Role.USER, "stop \ud83d"),
        Message(Role.TOOL, "", call_id="x", failed=True, images=(PICTURE,)),
        Message(Role.TOOL, "orphan", call_id="gone"),
        Message(Role.ASSISTANT, " "),
        Message(Role.USER, "", images=(PICTURE,)),
        Message(Role.ASSISTANT, "Stopped."),
    )
    await connect(provider).complete(Prompt("", history))
    assert not fake.rejected
    assert fake.requests[0].texts("tool") == [NO_RESULT, "(no output)", NO_RESULT]
    assert "orphan" in "".join(fake.requests[0].texts("user"))
    assert json.dumps(fake.requests[0].body).count(PICTURE.base64) == 2


async def test_a_call_that_hit_the_output_limit_is_marked(fake, connect, provider):
    fake.script = lambda request: Reply(calls=[("read_file", '{"path": "/e')], cut_off=True, thinking="x")
    completion = await connect(provider).complete(PROMPT)
    assert completion.cut_off
    await connect(provider).complete(answered(PROMPT, completion))
    assert not fake.rejected


@pytest.mark.parametrize(
    "change",
    [
        lambda prompt: replace(prompt, system="Plan only."),
        lambda prompt: replace(prompt, tools=(READ, WRITE)),
        lambda prompt: replace(prompt, hosted_search=True),
        lambda prompt: replace(prompt, messages=(Message(Role.USER, "A summary."), *prompt.messages[1:])),
    ],
)
async def test_thinking_is_replayed_only_behind_an_unchanged_prefix(fake, connect, change):
    model, prompt = connect("anthropic"), PROMPT
    fake.script = lambda request: Reply(calls=[("read_file", {"path": "a"})], thinking="hm")
    for step in (None, None, change, None, None):
        prompt = step(prompt) if step else prompt
        prompt = answered(prompt, await model.complete(prompt))
    assert [json.dumps(request.body).count('"signature"') for request in fake.requests] == [0, 1, 0, 1, 2]
    assert not fake.rejected


async def test_trimming_a_reply_keeps_its_thinking(fake, connect):
    fake.script = lambda request: Reply("Done.\n", thinking="hm")
    message = replace((await connect("anthropic").complete(PROMPT)).message, text="Done.")
    await connect("anthropic").complete(replace(PROMPT, messages=(ASK, message, ASK)))
    assert fake.requests[-1].body["messages"][1]["content"][0]["type"] == "thinking"


@pytest.mark.parametrize("name", ["anthropic", "openai"])
async def test_redacted_text_does_not_come_back_through_the_providers_state(fake, connect, name):
    fake.script = lambda request: Reply("It is hunter2.", thinking="hm")
    message = replace((await connect(name).complete(PROMPT)).message, text="It is ***.")
    await connect(name).complete(replace(PROMPT, messages=(ASK, message, ASK)))
    assert "hunter2" not in json.dumps(fake.requests[-1].body) and not fake.rejected


@pytest.mark.parametrize(
    ("kind", "model", "level", "expected"),
    [
        ("openai", "m", "off", {"reasoning": {"effort": "none"}}),
        ("openai-compatible", "m", "", {"reasoning_effort": "low"}),
        ("anthropic", "claude-opus-5", "high", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
        ("anthropic", "claude-haiku-4-5", "", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("anthropic", "claude-opus-5", "off", {"thinking": {"type": "disabled"}}),
        ("anthropic", "claude-sonnet-5-5", "off", {"thinking": {"type": "between_tools"}}),
        ("anthropic", "claude-opus-5-5", "off", {"output_config": {"effort": "low"}}),
        ("ollama", "qwen3", "off", {"think": False}),
        ("ollama", "gpt-oss:20b", "high", {"think": "high"}),
    ],
)
async def test_thinking_levels_are_spelt_each_providers_way(fake, connect, kind, model, level, expected):
    await connect(kind, name=model, thinking="low").complete(replace(PROMPT, thinking=level))
    assert expected.items() <= fake.requests[0].body.items()


@pytest.mark.parametrize("level", ["", "off", "high"])
@pytest.mark.parametrize("name", ["claude-sonnet-5-5", "claude-opus-5-5", "claude-opus-5"])
async def test_what_claude_says_before_a_call_is_heard_and_its_reasoning_is_not(fake, connect, name, level):
    note = "The shop listens on 8080. I will read its config next."
    fake.script = lambda request: Reply(note, [("read_file", {"path": "a"})], thinking="private")
    model, prompt = connect("anthropic", name=name), replace(PROMPT, thinking=level)
    first = await model.complete(prompt)
    await model.complete(answered(prompt, first))
    assert first.message.text == note and not fake.rejected
    assert fake.requests[-1].body["messages"][1]["content"] == first.message.reasoning["blocks"]


async def test_a_gateway_that_knows_no_progress_notes_is_not_asked_again(fake, connect):
    refusal = Reply("Unexpected value for the anthropic-beta header", status=400)
    fake.script = lambda request: refusal if "display" in request.body.get("thinking", {}) else "ok"
    model = connect("anthropic", name="claude-sonnet-5-5")
    assert [(await model.complete(PROMPT)).message.text for _ in range(2)] == ["ok", "ok"]
    assert len(fake.requests) == 3


async def test_cited_text_stays_one_sentence_and_a_search_parts_paragraphs(fake, connect):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    first, *rest = ({"type": "text", "text": text} for text in ("Looking.", "It is ", "8080", "."))
    whole = {"type": "message", "content": [first, search, *rest], "stop_reason": "end_turn"}
    fake.script = lambda request: Reply(raw=json.dumps(whole).encode())
    assert (await connect("anthropic").complete(PROMPT)).message.text == "Looking.\n\nIt is 8080."


async def test_writing_to_openais_cache_costs_a_quarter_more(fake, connect):
    usage = {"input_tokens": 10**6, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 10**6}}
    fake.script = lambda request: Reply(raw=json.dumps({"object": "response", "usage": usage}).encode())
    assert (await connect("openai", name="gpt-6-sol").complete(PROMPT)).usage.cost == 2.5


async def test_cached_tokens_cost_less_by_the_built_in_table(fake, connect):
    fake.script = lambda request: Reply("ok", usage=Usage(1_000_000, 0, 900_000))
    assert (await connect("anthropic", name="claude-opus-4-5-20251101").complete(PROMPT)).usage.cost == 0.95
    assert (await connect("openai", name="unlisted").complete(PROMPT)).usage == Usage(1_000_000, 0, 900_000, 0)


async def test_a_paused_hosted_search_is_resumed(fake, connect):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}}
    paused = {"type": "message", "content": [search], "stop_reason": "pause_turn", "usage": {"input_tokens": 7}}
    replies = iter([Reply(raw=json.dumps(paused).encode()), "Found."])
    fake.script = lambda request: next(replies)
    prompt = replace(PROMPT, tools=(replace(READ, name="web_search"),), hosted_search=True)
    completion = await connect("anthropic").complete(prompt)
    assert (completion.message.text, completion.message.calls, completion.usage.input_tokens) == ("Found.", (), 107)
    assert fake.requests[1].body["messages"][-1]["content"] == [search]


async def test_ollama_is_never_left_to_truncate(fake, connect):
    model = connect("ollama", context_tokens=2000)
    await model.complete(PROMPT)
    with pytest.raises(ContextOverflow):
        await model.complete(Prompt("", (Message(Role.USER, "word " * 2000),)))
    assert [request.body["options"]["num_ctx"] for request in fake.requests] == [2000]


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


WHOLE = {"tool_calls": [piece("a", {"n": 1})["tool_calls"][0], piece("a", '{"n": 2}')["tool_calls"][0]]}
QUIRKS = {
    "no ids or indexes": deltas(piece("a", '{"n"'), piece(None, ": 1}"), piece("a", '{"n": 2}')),
    "one index for all": deltas(piece("a", '{"n": 1}', index=0, id="p"), piece("a", '{"n": 2}', index=0, id="q")),
    "one id for all": deltas(piece("a", '{"n": 1}', index=0, id="p"), piece("a", '{"n": 2}', index=1, id="p")),
    "interleaved, names repeated": deltas(
        piece("a", '{"n"', index=0), piece("a", '{"n"', index=1), piece("a", ":1}", index=0), piece("a", ":2}", index=1)
    ),
    "objects, and stop as the reason": b": hello\n\n" + deltas(WHOLE, reason="stop"),
    "not streamed": json.dumps({"choices": [{"message": WHOLE}]}, indent=2).encode(),
}


@pytest.mark.parametrize("quirk", QUIRKS)
async def test_servers_quirks_give_the_same_calls(fake, connect, quirk):
    fake.script = lambda request: Reply(raw=QUIRKS[quirk])
    completion = await connect().complete(PROMPT)
    assert [(made.name, json.loads(made.arguments)) for made in completion.message.calls] == [
        ("a", {"n": 1}),
        ("a", {"n": 2}),
    ]
    assert len({made.id for made in completion.message.calls} - {""}) == 2
    assert completion.usage.input_tokens > 0


async def test_think_tags_are_hidden_and_split_characters_rejoined(fake, connect):
    texts, seen = ["<thi", "nk>secret</th", "ink>\n\nHi \ud83d", "\udc0e <think> stays"], []
    fake.script = lambda request: Reply(raw=deltas(*({"content": text} for text in texts), reason="stop"))
    assert (await connect().complete(PROMPT, seen.append)).message.text == "Hi 🐎 <think> stays"
    assert "secret" not in "".join(seen)


@pytest.mark.parametrize("suffix", ["", "/", "/v1/", "/v1/chat/completions", "/v1?api-version=1"])
async def test_base_urls_as_people_write_them(fake, connect, suffix):
    assert (await connect(base_url=fake.url + suffix).complete(PROMPT)).message.text == "ok"


async def test_five_hundred_requests_are_in_flight_at_once(fake, connect):
    everyone = asyncio.Barrier(500)

    async def script(request):
        await everyone.wait()
        return call("read_file", path=request.last_user)

    fake.script, model = script, connect()
    done = await asyncio.gather(*(model.complete(Prompt("", (Message(Role.USER, str(n)),))) for n in range(500)))
    assert [json.loads(each.message.calls[0].arguments)["path"] for each in done] == [str(n) for n in range(500)]
