"""A Telegram, a model and a proxy on loopback. Unlike the tests' fakes they accept any client and cost almost nothing.

A person's message carries a tag such as Q17Q, and the model answers it with A17A.
"""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections import Counter, defaultdict, deque

from aiohttp import web

TOKEN = "4242424242:" + "made-up-token_" * 3
BOT = {"id": 4242424242, "is_bot": True, "first_name": "Bench", "username": "benchbot"}
PLAN_TASK = "write the note and its copies"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@contextlib.asynccontextmanager
async def serving(handler):
    """Yields the address."""
    runner = web.ServerRunner(web.Server(handler, access_log=None, handler_cancellation=True), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def refuse(request):
    """A proxy that forwards nothing, so that a call to the outside fails at once."""
    return web.Response(status=403)


class Telegram:
    """Has no rate limits."""

    def __init__(self):
        self.polled = asyncio.Event()
        self._pending = deque()
        self._arrived = asyncio.Event()
        self._answers = defaultdict(asyncio.get_running_loop().create_future)
        self._awaited = {}
        self._ids = itertools.count(1)

    def ask(self, chat):
        """Send a message. Returns its tag, and a future for the moment at which the chat first shows the answer."""
        tag = next(self._ids)
        self._push(tag, chat, f"Hello, how are you doing today? Q{tag}Q")
        return tag, self._answers[chat, tag]

    def say(self, chat, text, awaited):
        """Send `text`. Returns a future for the moment at which the chat shows the words `awaited`."""
        self._push(next(self._ids), chat, text)
        self._awaited[chat] = awaited
        return self._answers[chat, 0]

    def _push(self, number, chat, text):
        sender = {"id": chat, "is_bot": False, "first_name": "User"}
        self._pending.append({"update_id": number, "message": {**_message(number, chat, text), "from": sender}})
        self._arrived.set()

    async def handle(self, request):
        method = request.path.rpartition("/")[2]
        body = await request.json() if request.content_type == "application/json" else await request.post()
        result = await self._call(method, {**request.query, **body})
        if result is None:
            return web.json_response({"ok": False, "error_code": 404, "description": "Not Found"}, status=404)
        return web.json_response({"ok": True, "result": result})

    async def _call(self, method, params):
        match method:
            case "getUpdates":
                return await self._updates(params)
            case "sendMessage" | "editMessageText":
                return self._show(params)
            case "getMe":
                return BOT
            case "getWebhookInfo":
                return {"url": "", "has_custom_certificate": False, "pending_update_count": len(self._pending)}
            case "deleteWebhook":
                if str(params.get("drop_pending_updates")).lower() == "true":
                    self._pending.clear()
                return True
            case "sendChatAction" | "sendMessageDraft" | "deleteMessage" | "editMessageReplyMarkup":
                return True
        return True if method.startswith("set") else None

    async def _updates(self, params):
        self.polled.set()
        while self._pending and self._pending[0]["update_id"] < int(params.get("offset", 0)):
            self._pending.popleft()
        if not self._pending:
            self._arrived.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(float(params.get("timeout", 0))):
                    await self._arrived.wait()
        return list(itertools.islice(self._pending, int(params.get("limit", 100))))

    def _show(self, params):
        chat, text = int(params["chat_id"]), params["text"]
        is_awaited = chat in self._awaited and self._awaited[chat] in text
        for tag in [0] if is_awaited else re.findall(r"A(\d+)A", text):
            if (answer := self._answers.pop((chat, int(tag)), None)) and not answer.done():
                answer.set_result(time.monotonic())
        return {**_message(int(params.get("message_id") or next(self._ids)), chat, text), "from": BOT}


class Model:
    """Speaks Chat Completions. A request with no tools is a side request, such as for a title or a summary."""

    def __init__(self):
        self.delay = 0.0
        self.asked = Counter()  # requests by tag
        self.first_request = None

    async def handle(self, request):
        if request.path == "/v1/models":
            models = [{"id": "mock", "object": "model", "context_length": 200_000}]
            return web.json_response({"object": "list", "data": models})
        if request.path != "/v1/chat/completions":
            return web.json_response({"error": {"message": "Not found"}}, status=404)
        body = json.loads(await request.content.read())
        message = {"role": "assistant", "content": await self._answer(body) if body.get("tools") else "Greetings"}
        if body.get("tools") and PLAN_TASK in text_of(body, "user"):
            message = {"role": "assistant", "content": None, "tool_calls": [_planning_call(body)]}
        if not body.get("stream"):
            return web.json_response(_completion("chat.completion", message=message, finish_reason="stop"))
        chunks = [
            _completion("chat.completion.chunk", delta=message, finish_reason=None) | {"usage": None},
            _completion("chat.completion.chunk", delta={}, finish_reason="stop"),
        ]
        events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
        return web.Response(text=events, content_type="text/event-stream")

    async def _answer(self, body):
        self.first_request = self.first_request or body
        answered = set(re.findall(r"A(\d+)A", text_of(body, "assistant")))
        tags = [tag for tag in re.findall(r"Q(\d+)Q", text_of(body, "user")) if tag not in answered]
        self.asked.update(map(int, tags))
        if self.delay:
            await asyncio.sleep(self.delay)
        return " ".join(["Answer", *(f"A{tag}A" for tag in tags)])


def _planning_call(body):
    """One look, and then a plan of a file, two commands and a check."""
    steps = [{"text": "Write it.", "path": "note.txt", "content": f"{time.time()}\n"}]
    steps += [{"text": "Copy it.", "command": f"cp note.txt {name}", "undo": f"rm {name}"} for name in ("one", "two")]
    plan = {"title": "Note", "context": "It was asked for.", "steps": steps}
    plan["verification"] = [{"text": "They agree.", "command": "cmp note.txt two"}]
    name, arguments = ("create_plan", plan) if text_of(body, "tool") else ("list_dir", {})
    return {"index": 0, "id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def text_of(body, *roles):
    contents = (message.get("content") or "" for message in body["messages"] if message["role"] in roles)
    return "\n".join(c if isinstance(c, str) else "".join(part.get("text", "") for part in c) for c in contents)


def _completion(kind, **choice):
    head = {"id": "chatcmpl-1", "object": kind, "created": int(time.time()), "model": "mock"}
    return {**head, "choices": [{"index": 0, **choice}], "usage": USAGE}


def _message(number, chat, text):
    return {"message_id": number, "date": int(time.time()), "chat": {"id": chat, "type": "private"}, "text": text}
