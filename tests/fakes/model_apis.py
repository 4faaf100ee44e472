"""Each model API's rules and stream, for `FakeModel`."""

import hashlib
import json
import re


class Refusal(Exception):
    """What the real API answers with a 400."""


def require(condition, message):
    if not condition:
        raise Refusal(message)


def pieces(text, size=24):
    size = max(size, len(text) // 50)
    return [text[start : start + size] for start in range(0, len(text), size)]


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def checked_names(tools):
    names = [tool["name"] for tool in tools]
    require(all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names), "invalid tool name")
    require(len(set(names)) == len(names), "tool names must be unique")
    for tool in tools:
        schema = tool.get("parameters", tool.get("input_schema"))
        require(schema is None or schema.get("type") == "object", "a tool's schema must be of type object")
    return names


class Pairs:
    """Every call is answered once, before anything else is said."""

    def __init__(self, longest_id):
        self.open, self.seen, self.pattern = [], set(), rf"[\w-]{{1,{longest_id}}}"

    def call(self, call_id, name):
        require(re.fullmatch(self.pattern, call_id, re.ASCII), f"invalid call id {call_id!r}")
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"invalid name in a call: {name!r}")
        require(call_id not in self.seen, f"call ids must be unique: {call_id}")
        self.seen.add(call_id)
        self.open.append(call_id)

    def result(self, call_id):
        require(call_id in self.open, f"the result for {call_id} does not follow its call")
        self.open.remove(call_id)

    def settled(self):
        require(not self.open, f"calls without results: {self.open}")


class Chat:
    provider, content_type = "openai-compatible", "text/event-stream"
    base, name = "/v1", "fake"
    wrong_key = 401, "Incorrect API key provided: {}"

    def key(self, headers):
        return headers.get("Authorization", "").removeprefix("Bearer ")

    def error(self, status, message, code):
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code or None}}

    def stream_error(self, message):
        return self.error(529, message, "")

    def frame(self, event):
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def read(self, body, headers):
        require(body["model"] and body["messages"] and body["stream"], "model, messages and stream are required")
        require(body.get("tools") != [], "tools must not be empty")
        system, said, pairs = "", [], Pairs(40)
        for position, message in enumerate(body["messages"]):
            role, content = message["role"], message.get("content")
            require(content or message.get("tool_calls"), f"messages[{position}] is empty")
            require(
                role == "user" or not isinstance(content, list) or self.may_hold_parts(message), "parts in a message"
            )
            if role == "system":
                require(position == 0, "the system message must come first")
                system = content
                continue
            pairs.result(message["tool_call_id"]) if role == "tool" else pairs.settled()
            for called in message.get("tool_calls", []):
                pairs.call(called["id"], called["function"]["name"])
                json.loads(called["function"]["arguments"])
            require(role != "user" or not said or said[-1][0] != "tool", "Unexpected role 'user' after role 'tool'")
            said.append((role, text_of(content)))
        pairs.settled()
        self.check(body, [message for message in body["messages"] if message["role"] == "assistant"])
        return system, checked_names([tool["function"] for tool in body.get("tools", [])]), said

    def may_hold_parts(self, message):
        return False

    def check(self, body, answers):
        if body["model"].startswith(("gpt-5.6", "gpt-6")) and body.get("tools"):
            advice = "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            refusal = f"Function tools with reasoning_effort are not supported for {body['model']}. {advice}"
            require(body.get("reasoning_effort") == "none", refusal)

    def thoughts(self, thinking):
        return [{"reasoning_content": piece} for piece in pieces(thinking)]

    def call_pieces(self, index, number, name, arguments):
        opening = {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": ""}}
        parts = [opening, *({"function": {"arguments": piece}} for piece in pieces(arguments))]
        return [{"index": index, **part} for part in parts]

    def usage(self, used):
        usage = {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens}
        return usage | {"total_tokens": used.tokens, "prompt_tokens_details": {"cached_tokens": used.cached_tokens}}

    def reports_usage(self, body):
        return body.get("stream_options", {}).get("include_usage")

    def events(self, body, reply, calls, number):
        head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

        def chunk(delta, reason=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        events = [chunk({"role": "assistant", "content": ""})]
        events += map(chunk, self.thoughts(reply.thinking))
        events += [chunk({"content": piece}) for piece in pieces(reply.text)]
        for index, called in enumerate(calls):
            events += [chunk({"tool_calls": [part]}) for part in self.call_pieces(index, *called)]
        ending = [chunk({}, "length" if reply.cut_off else "tool_calls" if calls else "stop")]
        if self.reports_usage(body):
            ending.append({**head, "choices": [], "usage": self.usage(reply.usage)})
        return events, [*ending, "[DONE]"]


class Responses(Chat):
    provider = "openai"

    def stream_error(self, message):
        return {"type": "error", "code": "server_error", "message": message, "param": None, "sequence_number": 0}

    def read(self, body, headers):
        require(body["model"] and body["input"] and body["stream"], "model, input and stream are required")
        require(body.get("store") is False, "store must be false")
        said, pairs, previous = [], Pairs(64), ""
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                require(item.get("encrypted_content") == f"sealed-{item['id']}", "item not found: store is false")
                require(following.get("id"), "a reasoning item was provided without its required following item")
            elif kind == "function_call":
                pairs.call(item["call_id"], item["name"])
                said += [] if previous in ("assistant", "function_call") else [("assistant", "")]
            elif kind == "function_call_output":
                pairs.result(item["call_id"])
                said.append(("tool", text_of(item["output"])))
            else:
                pairs.settled()
                require(item["content"], "empty content")
                said.append((item["role"], text_of(item["content"])))
            previous = item.get("role", kind)
        pairs.settled()
        functions = [tool for tool in body.get("tools", []) if tool["type"] == "function"]
        require(all(tool.get("strict") is False for tool in functions), "strict schemas must require every property")
        return body.get("instructions", ""), checked_names(functions), said

    def events(self, body, reply, calls, number):
        response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"]}
        response |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        events, items = [{"type": "response.created", "response": {**response, "status": "in_progress"}}], []

        def add(item, empty, *steps):
            place = {"output_index": len(items)}
            events.append({"type": "response.output_item.added", **place, "item": item | empty})
            events.extend({**step, **place, "item_id": item["id"]} for step in steps)
            events.append({"type": "response.output_item.done", **place, "item": item})
            items.append(item)

        if reply.thinking:
            sealed = "reasoning.encrypted_content" in body.get("include", [])
            item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
            add(item | ({"encrypted_content": f"sealed-rs_{number}"} if sealed else {}), {})
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            item |= {"content": [part], "phase": "commentary" if calls else "final_answer"}
            opening = {"type": "response.content_part.added", "content_index": 0, "part": {**part, "text": ""}}
            delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
            add(item, {"content": []}, opening, *({**delta, "delta": piece} for piece in pieces(reply.text)))
        for call_id, name, arguments in calls:
            item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": f"call_{call_id}", "name": name}
            deltas = ({"type": "response.function_call_arguments.delta", "delta": p} for p in pieces(arguments))
            add(item | {"arguments": arguments}, {"arguments": ""}, *deltas)
        used, status = reply.usage, "incomplete" if reply.cut_off else "completed"
        usage = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens, "total_tokens": used.tokens}
        usage["input_tokens_details"] = {"cached_tokens": used.cached_tokens, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        response |= {"status": status, "output": items, "usage": usage}
        response["incomplete_details"] = {"reason": "max_output_tokens"} if reply.cut_off else None
        events.append({"type": f"response.{status}", "response": response})
        events = [{**event, "sequence_number": position} for position, event in enumerate(events)]
        return events[:-1], events[-1:]


class Anthropic(Chat):
    provider, base = "anthropic", ""

    def error(self, status, message, code):
        kinds = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = code or kinds.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def always_thinks(self, body):
        return body["model"] in ("claude-sonnet-5-5", "claude-sonnet-5-6", "claude-opus-5-5", "claude-fable-5-1")

    def signature(self, body, messages, thinking):
        bound = [body["model"], body.get("system"), body.get("tools"), messages, thinking]
        return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()

    def read(self, body, headers):
        require(headers.get("Anthropic-Version"), "anthropic-version: header is required")
        require(body["model"] and body["max_tokens"] and body["stream"], "model, max_tokens and stream are required")
        require(1024 <= body.get("thinking", {}).get("budget_tokens", 1024) < max(body["max_tokens"], 1025), "budget")
        thinking = body.get("thinking", {})
        require(thinking.get("type") != "disabled" or not self.always_thinks(body), "thinking can't be disabled")
        require(thinking.get("type") != "between_tools" or len(thinking) == 1, "between_tools takes no other field")
        beta = "thinking-display-updates-2026-08-18" in headers.get("Anthropic-Beta", "")
        require(thinking.get("display") != "updates" or beta, "thinking.display: updates needs its beta header")
        messages, said, pairs = body["messages"], [], Pairs(128)
        require(messages[0]["role"] == "user", "the first message must be the user's")
        paused = messages[-1]["content"][-1]["type"] == "server_tool_use"
        require(paused or messages[-1]["role"] == "user", "this model does not support assistant prefill")
        for position, message in enumerate(messages):
            require(message["content"], f"messages.{position}: content must not be empty")
            if message["role"] == "assistant":
                pairs.settled()
                said.append(("assistant", text_of(message["content"])))
            for block in message["content"]:
                require(block["type"] != "text" or block["text"].strip(), "text blocks must hold non-whitespace text")
                if block["type"] == "thinking":
                    signature = self.signature(body, messages[:position], block["thinking"])
                    require(block["signature"] == signature, "a thinking block is bound to a different conversation")
                elif block["type"] == "tool_use":
                    require(isinstance(block["input"], dict), "tool_use.input must be an object")
                    pairs.call(block["id"], block["name"])
                elif block["type"] == "tool_result":
                    require(block["content"] or not block.get("is_error"), "an error's content must not be empty")
                    pairs.result(block["tool_use_id"])
                    said.append(("tool", text_of(block["content"])))
                elif message["role"] == "user":
                    pairs.settled()
                    said += [("user", block["text"])] if block["type"] == "text" else []
            if message["role"] == "user":
                pairs.settled()
        pairs.settled()
        return text_of(body.get("system")), checked_names(body.get("tools", [])), said

    def events(self, body, reply, calls, number):
        used, blocks = reply.usage, []
        usage = {"input_tokens": used.input_tokens - used.cached_tokens, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
        message["usage"] = usage | {"cache_read_input_tokens": used.cached_tokens, "cache_creation_input_tokens": 0}
        thoughts, text = [reply.thinking] if reply.thinking else [], reply.text
        if self.always_thinks(body):  # its reasoning is hidden, and so are its words before a call unless asked for
            thoughts, asked = [""] * len(thoughts), {"updates", "between_tools"} & {*body.get("thinking", {}).values()}
            if text and calls:
                thoughts, text = [*thoughts, text if asked else ""], ""
        for thought in thoughts:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(thought)]
            signed = {"type": "signature_delta", "signature": self.signature(body, body["messages"], thought)}
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signed]))
        if text:
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for call_id, name, arguments in calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
            blocks.append(({"type": "tool_use", "id": f"toolu_{call_id}", "name": name, "input": {}}, deltas))
        events = [{"type": "message_start", "message": message}, {"type": "ping"}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "max_tokens" if reply.cut_off else "tool_use" if calls else "end_turn"}
        last = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": used.output_tokens}}
        return events, [last, {"type": "message_stop"}]


class Ollama(Chat):
    provider, content_type = "ollama", "application/x-ndjson"
    base = ""

    def key(self, headers):
        return None

    def error(self, status, message, code):
        return {"error": f"{code} {message}".strip()}

    def frame(self, event):
        return json.dumps(event).encode() + b"\n"

    def read(self, body, headers):
        require(body["model"] and body["messages"], "model and messages are required")
        require(body.get("options", {}).get("num_ctx"), "without num_ctx the prompt is silently truncated")
        system, said, waiting = "", [], []
        for message in body["messages"]:
            require(isinstance(message["content"], str), "content must be a string")
            require(message["content"] or message.get("tool_calls") or message.get("images"), "empty message")
            if message["role"] == "system":
                system = message["content"]
                continue
            expected = waiting.pop(0) if waiting else None
            require(message.get("tool_name") == expected, "results must follow their calls in order")
            require((message["role"] == "tool") == bool(expected), "a result without a call")
            for called in message.get("tool_calls", []):
                require(isinstance(called["function"]["arguments"], dict), "arguments must be an object")
                waiting.append(called["function"]["name"])
            said.append((message["role"], message["content"]))
        require(not waiting, f"calls without results: {waiting}")
        return system, checked_names([tool["function"] for tool in body.get("tools", [])]), said

    def events(self, body, reply, calls, number):
        def chunk(**message):
            return {"model": body["model"], "message": {"role": "assistant", "content": "", **message}, "done": False}

        events = [chunk(thinking=piece) for piece in pieces(reply.thinking)]
        events += [chunk(content=piece) for piece in pieces(reply.text)]
        events += [chunk(tool_calls=[{"function": {"name": name, "arguments": given}}]) for name, given in reply.calls]
        counts = {"prompt_eval_count": reply.usage.input_tokens, "eval_count": reply.usage.output_tokens}
        return events, [chunk() | counts | {"done": True, "done_reason": "length" if reply.cut_off else "stop"}]


class DeepSeek(Chat):
    provider, base = "deepseek", "/deepseek"

    def check(self, body, answers):
        require(body.get("reasoning_effort") != "none", "reasoning_effort: unknown variant `none`")
        if body.get("tools") and body.get("thinking") != {"type": "disabled"}:
            passed = all(isinstance(answer.get("reasoning_content"), str) for answer in answers)
            require(passed, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    def usage(self, used):
        return super().usage(used) | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": used.cached_tokens}


class Mistral(Chat):
    provider, base, name = "mistral", "/mistral/v1", "mistral-fake"

    def error(self, status, message, code):
        return {"object": "error", "message": message, "type": "invalid_request_error", "param": None, "code": code}

    def may_hold_parts(self, message):
        return message["role"] == "assistant"

    def check(self, body, answers):
        extra = body.keys() - {"model", "messages", "stream", "tools", "max_tokens", "reasoning_effort"}
        extra |= {key for answer in answers for key in answer} - {"role", "content", "tool_calls"}
        require(not extra, f"Extra inputs are not permitted: {extra}")
        require(body.get("reasoning_effort", "none") in ("none", "high"), "reasoning_effort is not supported")
        for called in (called for answer in answers for called in answer.get("tool_calls", [])):
            fault = f"Tool call id was {called['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            require(re.fullmatch("[a-zA-Z0-9]{9}", called["id"]), fault)

    def thoughts(self, thinking):
        parts = ({"type": "thinking", "thinking": [{"type": "text", "text": piece}]} for piece in pieces(thinking))
        return [{"content": [part]} for part in parts]

    def call_pieces(self, index, number, name, arguments):
        return [{"index": index, "id": f"m{number:08}", "function": {"name": name, "arguments": arguments}}]

    def reports_usage(self, body):
        return True


class OpenRouter(Chat):
    provider, base = "openrouter", "/openrouter/api/v1"

    def error(self, status, message, code):
        raw = json.dumps(super().error(status, message, code))
        metadata = {"raw": raw, "provider_name": "Behind"}
        return {"error": {"code": status, "message": "Provider returned error", "metadata": metadata}}

    def check(self, body, answers):
        for detail in (detail for answer in answers for detail in answer.get("reasoning_details", [])):
            require(detail.get("signature") == f"signed-{len(detail['text'])}", "Invalid signature in thinking block")

    def thoughts(self, thinking):
        block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        deltas = [{"reasoning": piece, "reasoning_details": [block | {"text": piece}]} for piece in pieces(thinking)]
        return deltas and [*deltas, {"reasoning_details": [block | {"signature": f"signed-{len(thinking)}"}]}]


class Gemini(Chat):
    provider, base = "gemini", "/v1beta/openai"
    wrong_key = 400, "Please pass a valid API key"

    def error(self, status, message, code):
        wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.001s"}
        return [
            {"error": {"code": status, "message": f"{code} {message}".strip(), "details": [wait] * (status == 429)}}
        ]

    def stream_error(self, message):
        return self.error(503, message, "")[0]

    def check(self, body, answers):
        require(body.get("reasoning_effort") != "none", "This model only works in thinking mode.")
        for first in (answer["tool_calls"][0] for answer in answers if "tool_calls" in answer):
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            valid = signature in ("c2lnbmVk", "skip_thought_signature_validator")
            require(valid, "Function call is missing a thought_signature in functionCall parts.")

    def thoughts(self, thinking):
        return []

    def call_pieces(self, index, number, name, arguments):
        signed = {} if index else {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
        return [
            {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": arguments}} | signed
        ]

    def usage(self, used):
        return super().usage(used) | {"completion_tokens": 1}  # thoughts count only in the total


APIS = {
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
    "/v1/messages": Anthropic(),
    "/api/chat": Ollama(),
} | {f"{api.base}/chat/completions": api for api in (DeepSeek(), Mistral(), OpenRouter(), Gemini())}
