"""What every provider does alike: send, read the stream, retry, and ask again for less when a server wants less."""

import json
import logging
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from bot.config.models import ModelConfig, Price
from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Message, Prompt, Role, ToolCall, Usage
from bot.models.history import new_call_id, seal, tidy
from bot.models.model import GARBLED, ApiFailure, OnText
from bot.models.text_protocol import before_calls, with_written_calls
from bot.models.transport import Transport, retrying

Json = dict[str, Any]
NO_IMAGE = "\n(An image was attached, but this model could not take it.)"

log = logging.getLogger(__name__)

CACHE_WRITE_SURCHARGE = 0.25


class Answer(ABC):
    """One answer, gathered from its events."""

    def __init__(self) -> None:
        self.text = ""
        self._calls: list[ToolCall] = []
        self.usage = Usage()
        self.cache_writes = 0
        self.ended = self.cut_off = self.refused = False

    @abstractmethod
    def read(self, event: Json) -> None: ...

    def calls(self) -> list[ToolCall]:
        return self._calls

    def state(self) -> Json:
        """What the provider wants back with the next request."""
        return {}

    def visible(self) -> str:
        """The text without the reasoning that open models put in front of it."""
        text = self.text.lstrip()
        if text.startswith("<think>"):
            return text.partition("</think>")[2].lstrip()
        return "" if not self.ended and "<think>".startswith(text) else text


class ApiModel(ABC):
    BASE_URL: ClassVar[str] = ""
    PATH: ClassVar[str]
    NAME: ClassVar[str] = ""
    CONTEXT_TOKENS: ClassVar[int]
    OPTIONAL: ClassVar[tuple[str, ...]] = ()  # request fields to leave out once a server has objected to them
    REASONS_ON_REQUEST: ClassVar[str] = ""  # a pattern for the models that by default don't reason at all
    small = False

    def __init__(self, config: ModelConfig, transport: Transport) -> None:
        self.config, self._transport = config, transport
        self.name = config.name or self.NAME
        self.context_tokens = config.context_tokens or self.CONTEXT_TOKENS
        self._url = self.url((config.base_url or self.BASE_URL).rstrip("/").removesuffix(self.PATH))
        self._refused_fields: set[str] = set()
        self._refused_levels: set[str] = set()

    @abstractmethod
    def body(self, prompt: Prompt) -> Json: ...

    @abstractmethod
    def answer(self, body: Json) -> Answer: ...

    def url(self, base: str) -> str:
        return base + self.PATH

    def headers(self, body: Json) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.config.api_key}"} if self.config.api_key else {}
        return key | self.config.headers

    def state_of(self, message: Message) -> Json:
        """The state in a message, if this very model left it there and the message is as it was."""
        state = message.reasoning
        ours = state.get("provider") == self.config.provider and state.get("model") == self.name
        return state if ours and state.get("seal") == seal(message) else {}

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        usual = "medium" if self.REASONS_ON_REQUEST and re.match(self.REASONS_ON_REQUEST, self.name) else ""
        level = prompt.thinking or self.config.thinking or usual
        level = "" if level in self._refused_levels else level
        prompt = replace(prompt, messages=tuple(tidy(prompt.messages)), thinking=level)
        while True:
            body = {key: value for key, value in self.body(prompt).items() if key not in self._refused_fields}
            try:
                return self._completion(prompt, await self.exchange(body, on_text))
            except ApiFailure as failure:
                problem = failure.problem(self.name, self._url, self.config.api_key)
                if not (simpler := self._simpler(prompt, body, failure)):
                    raise problem from None
                log.info("Asking %s again for less: %s", self.name, problem.phrase.values["detail"])
                prompt = simpler

    async def exchange(self, body: Json, on_text: OnText | None) -> Answer:
        return await retrying(partial(self._receive, body, on_text))

    async def _receive(self, body: Json, on_text: OnText | None) -> Answer:
        answer, shown = self.answer(body), ""

        def on_events(events: list[Any]) -> None:
            nonlocal shown
            try:
                for event in events:
                    if event.get("error") or event.get("type") == "error":
                        raise ApiFailure.reported(event)
                    answer.read(event)
            except (AttributeError, LookupError, TypeError, ValueError):
                raise ApiFailure(GARBLED, "the answer is not in the API's format") from None
            if on_text and (text := before_calls(answer.visible())) != shown:
                on_text(_storable(shown := text))

        await self._transport.stream(self._url, self.headers(body), body, self.config.timeout_seconds, on_events)
        if not answer.ended:
            raise ApiFailure(GARBLED, "the answer broke off")
        return answer

    def _completion(self, prompt: Prompt, answer: Answer) -> Completion:
        if answer.refused:
            raise Problem("models.refused", model=self.name)
        taken = {call.id for message in prompt.messages for call in message.calls}
        calls = []
        for call in answer.calls():
            taken.add(call_id := call.id if call.id and call.id not in taken else new_call_id())
            arguments = call.arguments if call.arguments.strip() or answer.cut_off else "{}"
            calls.append(ToolCall(call_id, _storable(call.name), _storable(arguments)))
        message = Message(Role.ASSISTANT, _storable(answer.visible()), tuple(calls))
        if state := answer.state():
            mark = {"provider": self.config.provider, "model": self.name, "seal": seal(message)}
            message = replace(message, reasoning=state | mark)
        usage = answer.usage if answer.usage.tokens else _estimate(prompt, message)
        completion = Completion(message, priced(usage, self.config, self.name, answer.cache_writes), answer.cut_off)
        return with_written_calls(completion, prompt, invited=False)

    def _simpler(self, prompt: Prompt, body: Json, failure: ApiFailure) -> Prompt | None:
        """The request without what the server objected to. Otherwise one image could fail a conversation for good."""
        if failure.status not in (400, 422, 500) or failure.overflow:
            return None
        if fields := {field for field in self.OPTIONAL if field in body and failure.mentions(field)}:
            self._refused_fields |= fields
            return prompt
        if failure.mentions("image|vision|multimodal") and any(message.images for message in prompt.messages):
            blind = (replace(m, images=(), text=m.text + NO_IMAGE) if m.images else m for m in prompt.messages)
            return replace(prompt, messages=tuple(blind))
        if failure.mentions("think|reasoning|effort|encrypted|signature"):
            if prompt.thinking and failure.mentions("support|unknown|unrecognized|not permitted|not enabled"):
                self._refused_levels.add(prompt.thinking)
                return replace(prompt, thinking="")
            if any(message.reasoning for message in prompt.messages):
                return replace(prompt, messages=tuple(replace(m, reasoning={}) for m in prompt.messages))
            if prompt.thinking:
                return replace(prompt, thinking="")
        return None


def json_text(arguments: Any) -> str:
    """Arguments as text, though some servers send an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def tokens_in(prompt: Prompt) -> int:
    """A rough count, on the low side."""
    said = sum(len(m.text) + sum(len(call.arguments) for call in m.calls) for m in prompt.messages)
    return (len(prompt.system) + said + sum(len(t.description) + len(str(t.parameters)) for t in prompt.tools)) // 4


def _estimate(prompt: Prompt, message: Message) -> Usage:
    """Budgets must hold on a server that reports no usage."""
    return Usage(tokens_in(prompt), tokens_in(Prompt("", (message,))))


def _storable(text: str) -> str:
    """Rejoins a surrogate pair that was streamed in halves. Databases refuse a lone half, and Postgres a NUL."""
    whole = text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return whole.replace("\0", "\ufffd")


def priced(usage: Usage, config: ModelConfig, name: str, cache_writes: int = 0) -> Usage:
    rates = data_table("models/prices.toml").get(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", name))
    if not (price := config.price or (not usage.cost and rates and Price(**rates))):
        return usage
    fresh = usage.input_tokens - usage.cached_tokens + cache_writes * CACHE_WRITE_SURCHARGE
    cached = usage.cached_tokens * (price.input if price.cached is None else price.cached)
    return replace(usage, cost=(fresh * price.input + usage.output_tokens * price.output + cached) / 1e6)
