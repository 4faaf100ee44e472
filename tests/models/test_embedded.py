import asyncio
import json
import sys
from importlib.util import find_spec

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.models import ModelConfig
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role, ToolSpec
from bot.models.embedded import grammar, weights
from bot.models.model import ContextOverflow
from bot.models.repair import repair_arguments

SMALLEST = ModelConfig(provider="local", name="HuggingFaceTB/SmolLM2-135M-Instruct", context_tokens=512)
SHORT = {"type": "string", "maxLength": 12}
STEPS = {
    "type": "array",
    "items": {"type": "object", "properties": {"text": SHORT}, "required": ["text"]},
}
PLAN = ToolSpec(
    "create_plan", "File a plan.", {"type": "object", "properties": {"steps": STEPS}, "required": ["steps"]}
)
needs_extra = pytest.mark.skipif(not find_spec("xllamacpp"), reason="the local extra is not installed")


def asking(text, *tools):
    return Prompt("", (Message(Role.USER, text),), tools)


@pytest.fixture(scope="module")
def smallest():
    try:
        return weights.prepare(SMALLEST)
    except Problem as problem:
        if problem.phrase.key not in ("models.download_failed", "models.no_extra"):
            raise
        pytest.skip(f"the model is not available: {problem}")


async def test_a_real_model_answers_calls_overflows_and_comes_back(smallest, roster):
    assert weights.is_ready(SMALLEST)
    model = roster(model=SMALLEST.model_copy(update={"max_output_tokens": 12})).get()
    assert "Paris" in (await model.complete(asking("What is the capital of France?"))).message.text
    assert (await model.complete(asking("Plan a restart.", PLAN))).cut_off
    async with aiohttp.ClientSession() as session, session.post(f"{model.server.url}/completion", json={}) as answer:
        assert answer.status == 401
    model.server.process.kill()
    await model.server.process.wait()
    with pytest.raises(ContextOverflow):
        await model.complete(asking("word " * 600))
    process = model.server.process
    await model.close()
    assert process.returncode is not None

    [call] = (await roster(model=SMALLEST).get().complete(asking("Hello!", PLAN))).message.calls
    assert call.name == "create_plan" and 1 <= len(json.loads(call.arguments)["steps"]) <= grammar.MAX_ITEMS


async def test_the_server_dies_with_a_killed_bot(smallest):
    program = (
        "import asyncio, sys\nfrom bot.models.embedded.model import Server\n"
        "async def main():\n server = Server()\n await server.start(sys.argv[1], 256)\n"
        " print(server.url, flush=True)\n await asyncio.sleep(60)\nasyncio.run(main())"
    )
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", program, smallest, stdout=asyncio.subprocess.PIPE)
    port = int((await bot.stdout.readline()).rpartition(b":")[2])
    bot.kill()
    await bot.wait()
    with pytest.raises(ConnectionError):
        for _ in range(500):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            await asyncio.sleep(0.05)


@needs_extra
async def test_a_missing_or_damaged_file_is_named(tmp_path, roster):
    config = ModelConfig(provider="local", path=tmp_path / "model.gguf")
    assert not weights.is_ready(config)
    with pytest.raises(Problem, match="no such file"):
        weights.prepare(config)
    config.path.write_text("not a model")
    assert weights.prepare(ModelConfig(provider="local", path=tmp_path)) == config.path
    with pytest.raises(Problem, match=r"start_failed.*magic"):
        await roster(model=config).get().complete(asking("hi"))


@needs_extra
def test_a_folder_that_cannot_be_converted_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "config.json").write_bytes(b'\xef\xbb\xbf{"model_type": "bert"}')
    config = ModelConfig(provider="local", path=tmp_path)
    with pytest.raises(Problem, match="architecture is bert"):
        weights.prepare(config)
    assert not weights.is_ready(config) and not list(tmp_path.rglob("*.partial"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(weights, "LIBRARIES", ("not_installed",))
    with pytest.raises(Problem, match=r"no_extra.*local"):
        weights.prepare(SMALLEST)


def test_a_required_list_is_neither_empty_nor_endless():
    steps = grammar.schema_for((PLAN,))["anyOf"][0]["properties"]["arguments"]["properties"]["steps"]
    assert (steps["minItems"], steps["maxItems"]) == (1, grammar.MAX_ITEMS)


def test_a_plain_answer_is_allowed_unless_one_tool_is_offered():
    assert "reply" not in json.dumps(grammar.schema_for((PLAN,)))
    assert "reply" in json.dumps(grammar.schema_for((PLAN, PLAN)))


@given(st.text(st.characters(max_codepoint=0xD7FF), max_size=12), st.booleans())
def test_an_answer_is_readable_at_every_length(text, escaped):
    written = json.dumps({"name": "reply", "arguments": {"text": text}}, ensure_ascii=escaped)
    assert all(text.startswith(grammar.answer_so_far(written[:end])) for end in range(len(written)))
    assert grammar.read(written).text == text


def test_a_call_that_was_cut_off_cannot_be_read():
    [call] = grammar.read('{"name": "run_command", "arguments": {"command": "rm -r /srv"}').calls
    assert (call.name, repair_arguments(call.arguments)) == ("run_command", None)
