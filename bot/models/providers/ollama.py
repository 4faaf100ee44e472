"""Ollama's own API, the only one of its APIs that takes a context size."""

from itertools import takewhile

from bot.domain.transcript import Message, Prompt, Role, ToolCall, Usage
from bot.models.history import alternating, arguments_of
from bot.models.model import ContextOverflow
from bot.models.providers.api import Answer, ApiModel, Json, json_text, tokens_in
from bot.models.providers.chat import function


class Ollama(ApiModel):
    BASE_URL = "http://127.0.0.1:11434"
    PATH = "/api/chat"
    CONTEXT_TOKENS = 16_384

    def url(self, base: str) -> str:
        return base.removesuffix("/v1").removesuffix("/api") + self.PATH

    def body(self, prompt: Prompt) -> Json:
        turn = takewhile(lambda message: message.role != Role.USER, reversed(prompt.messages))
        thought = sum(len(self.state_of(message).get("thinking", "")) for message in turn)  # templates drop the older
        if tokens_in(prompt) + thought // 4 > self.context_tokens:  # Ollama would silently drop the oldest messages
            raise ContextOverflow("models.overflow", model=self.name)
        names = {call.id: call.name for message in prompt.messages for call in message.calls}
        messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages += [_message(message, names, self.state_of(message)) for message in alternating(prompt.messages)]
        options = {"num_ctx": self.context_tokens, "num_predict": self.config.max_output_tokens or self.context_tokens}
        body: Json = {"model": self.name, "messages": messages, "stream": True, "options": options}
        if prompt.tools:
            body["tools"] = [function(tool) for tool in prompt.tools]
        if prompt.thinking:  # only gpt-oss takes a level
            body["think"] = prompt.thinking != "off" and (prompt.thinking if "gpt-oss" in self.name else True)
        return body

    def answer(self, body: Json) -> Answer:
        return _Answer()


def _message(message: Message, names: dict[str, str], state: Json) -> Json:
    wire: Json = {"role": message.role.value, "content": message.text}
    if message.role == Role.TOOL:
        wire["tool_name"] = names[message.call_id]
    if state:
        wire["thinking"] = state["thinking"]
    if message.images:
        wire["images"] = [image.base64 for image in message.images]
    if message.calls:
        wire["tool_calls"] = [{"function": {"name": c.name, "arguments": arguments_of(c)}} for c in message.calls]
    return wire


class _Answer(Answer):
    _thinking = ""

    def state(self) -> Json:
        return {"thinking": self._thinking} if self._thinking else {}

    def read(self, event: Json) -> None:
        message = event.get("message") or {}
        self.text += message.get("content") or ""
        self._thinking += message.get("thinking") or ""
        for called in (call["function"] for call in message.get("tool_calls") or []):
            self._calls.append(ToolCall("", str(called["name"]), json_text(called.get("arguments"))))
        if event.get("done"):
            self.ended, self.cut_off = True, event.get("done_reason") == "length"
            self.usage = Usage(int(event.get("prompt_eval_count") or 0), int(event.get("eval_count") or 0))
