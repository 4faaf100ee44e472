import json

from hypothesis import given
from hypothesis import strategies as st

from bot.config.models import ModelConfig
from bot.domain.transcript import Image, Message, Prompt, Role, ToolCall
from bot.models.history import tidy
from bot.models.providers.anthropic import Messages
from bot.models.providers.chat import ChatCompletions
from bot.models.providers.dialects import DeepSeek, Gemini, Mistral, OpenRouter
from bot.models.providers.ollama import Ollama
from bot.models.providers.openai import Responses
from bot.models.transport import EventParser
from tests.fakes.model_apis import APIS

ids = st.sampled_from(["", "a", "b", "c d", "e" * 70])
texts = st.sampled_from(["", " ", "text"])
images = st.sampled_from([(), (Image("image/png", "AA=="),)])
calls = st.builds(ToolCall, ids, st.sampled_from(["", "read", "a.b"]), st.sampled_from(["", "{}", "{", "[1]"]))
messages = st.one_of(
    st.builds(Message, st.just(Role.USER), texts, images=images),
    st.builds(Message, st.just(Role.ASSISTANT), texts, st.lists(calls, max_size=3).map(tuple)),
    st.builds(Message, st.just(Role.TOOL), texts, call_id=ids, failed=st.booleans(), images=images),
)


@given(st.lists(messages, max_size=8))
def test_every_api_accepts_any_history(history):
    tidied = tidy(history)
    assert tidy(tidied) == tidied
    kinds = ChatCompletions, Responses, Messages, Ollama, DeepSeek, Mistral, OpenRouter, Gemini
    for kind, api in zip(kinds, APIS.values(), strict=True):
        model = kind(ModelConfig(provider=api.provider, base_url="http://127.0.0.1", name=api.name), None)
        body = model.body(Prompt("", tuple(tidied)))
        _, _, said = api.read(body, model.headers(body))
        assert sum(role == "tool" for role, _ in said) == sum(len(message.calls) for message in history)


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=8), max_size=2), max_size=4),
    st.sampled_from(["data: {}\n\n", "event: e\r\ndata:{}\r\n\r\n: ping\r\n\r\n", "{}\n"]),
    st.integers(1, 20),
)
def test_events_survive_any_split_of_their_bytes(events, frame, size):
    raw = "".join(frame.format(json.dumps(event, ensure_ascii=False)) for event in events).encode()
    parser = EventParser()
    read = [event for start in range(0, len(raw), size) for event in parser.feed(raw[start : start + size])]
    assert read + parser.end() == events
