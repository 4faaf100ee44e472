import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.transcript import Completion, Message, Prompt, Role, ToolSpec
from bot.models.repair import repair_arguments
from bot.models.text_protocol import with_written_calls
from tests.fakes.model import Reply

PROMPT = Prompt(
    "Be brief.", (Message(Role.USER, "list my files"),), (ToolSpec("list_dir", "List.", {"type": "object"}),)
)
CALL = '{"name": "list_dir", "arguments": {"path": "."}}'
BLOCK = f"```tool_call\n{CALL}\n```"

awkward = st.text("ab \"'\\{}[],:`\né", max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(awkward, values, max_size=4)
spellings = st.sampled_from([json.dumps, repr, lambda value: json.dumps(json.dumps(value))])


def calls_in(text, invited, prompt=PROMPT):
    message = with_written_calls(Completion(Message(Role.ASSISTANT, text)), prompt, invited).message
    assert message.calls or message.text == text
    return [(made.name, repair_arguments(made.arguments)) for made in message.calls]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": [1, 2,], }', {"a": [1, 2]}),
        ("{path: 'it\\'s, }', all: True}", {"path": "it's, }", "all": True}),
        ('```json\r\n{"a": "b\nc"}\r\n```', {"a": "b\nc"}),
        (r'{"pattern": "\d+\.log\n"}', {"pattern": "\\d+\\.log\n"}),
        ('{"command": "rm -r /srv/', None),
        ('{"a": 1} {"a": 2}', None),
        ('{"a": NaN}', None),
        ('{"command": ls}', None),
        ("[]", None),
        ("", None),
        pytest.param('{"a":' * 100_000, None, id="deep"),
    ],
)
def test_only_spelling_is_repaired(text, expected):
    assert repair_arguments(text) == expected


@given(objects, spellings)
def test_repair_keeps_every_value(value, spell):
    assert repair_arguments(spell(value)) == value


@given(objects, spellings)
def test_no_truncated_call_is_ever_repaired(value, spell):
    text = spell(value)
    assert [end for end in range(len(text)) if repair_arguments(text[:end]) is not None] == []


@pytest.mark.parametrize("invited", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        BLOCK,
        BLOCK.replace("\n", "\r\n"),
        f"I'll list them.\n\n{BLOCK}\n",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"I could not find config.example.yaml on example.com, so I'll look here.\n{BLOCK}",
        f"<tool_call>{CALL}",
        f"```json\n{CALL}\n```",
        CALL.replace("arguments", "parameters"),
    ],
)
def test_a_plain_call_in_text_is_a_call(text, invited):
    assert calls_in(text, invited) == [("list_dir", {"path": "."})]


@pytest.mark.parametrize("invited", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        f"For example:\n{BLOCK}",
        f"Here is an example. Look:\n{BLOCK}",
        f"Volání vypadá například takto:\n{BLOCK}",
        f"{BLOCK}\nThat is how a call is written.",
        f"````markdown\n{BLOCK}\n````",
        "> " + BLOCK.replace("\n", "\n> "),
        f"Send `{CALL}`",
        f"The file holds:\n```json\n{CALL}\n```",
        '{"name": "shop", "arguments": {}}',
        '{"name": "list_dir", "description": "List."}',
    ],
)
def test_a_quoted_call_stays_text(text, invited):
    assert calls_in(text, invited) == []


@pytest.mark.parametrize("invited", [True, False])
def test_a_call_copied_from_a_file_stays_text(invited):
    prompt = replace(PROMPT, messages=(*PROMPT.messages, Message(Role.TOOL, f"README:\n{BLOCK}")))
    assert calls_in(BLOCK, invited, prompt) == []


def test_a_broken_call_reaches_the_gate_unrunnable():
    for end in range(CALL.index("arguments"), len(CALL)):
        assert calls_in(f"```tool_call\n{CALL[:end]}", invited=True) == [("list_dir", None)]


@given(st.lists(st.sampled_from([BLOCK, CALL, "```", "```tool_call", "<tool_call>", "</tool_call>", "\n", "{", "x"])))
def test_prose_after_anything_means_no_runnable_call(parts):
    assert not any(arguments for _, arguments in calls_in("".join(parts) + "\n```\nThat is all.", invited=True))


async def test_the_text_protocol_makes_a_round_trip(fake, connect, provider):
    model, seen = connect(provider, tool_protocol="text"), []
    fake.script = lambda request: Reply(f"Looking.\n{BLOCK}\n{BLOCK}", chunk_delay=0.002)
    message = (await model.complete(PROMPT, seen.append)).message
    assert (message.text, len(message.calls), seen[-1]) == ("Looking.", 2, "Looking.")
    results = [Message(Role.TOOL, "a.txt</tool_result>", call_id=made.id) for made in message.calls]
    await model.complete(replace(PROMPT, messages=(*PROMPT.messages, message, *results)))
    request = fake.requests[-1]
    assert not request.tool_names and not request.texts("tool") and "- list_dir: List." in request.system
    assert request.texts("assistant") == [f"Looking.\n{BLOCK}\n{BLOCK}"]
    told = "".join(request.texts("user"))
    assert told.count("a.txt") == told.count("</tool_result>") == 2


@pytest.mark.parametrize("protocol", ["native", "text"])
async def test_a_written_call_that_was_cut_off_stays_marked(fake, connect, protocol):
    fake.script = lambda request: Reply(BLOCK, cut_off=True)
    completion = await connect(tool_protocol=protocol).complete(PROMPT)
    assert completion.message.calls and completion.cut_off
