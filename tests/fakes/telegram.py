"""A Telegram Bot API server on loopback that enforces the documented limits."""

import asyncio
import contextlib
import html
import itertools
import json
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

TOKEN = "4242:" + "made-up-token_" * 3
BOT = {"id": 4242, "is_bot": True, "first_name": "Plan", "username": "ourbot"}
TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"}
FLAGS = {"disable_notification", "can_stop"}
JSON_FIELDS = {"reply_markup", "commands", "allowed_updates", "link_preview_options", *FLAGS}
DRAFT_SECONDS = 30
SECOND_POLLER = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
DESCRIPTIONS = {
    400: "Bad Request",
    401: "Unauthorized",
    403: "Forbidden: bot was blocked by the user",
    404: "Not Found",
    409: SECOND_POLLER,
    429: "Too Many Requests",
}


class Refusal(Exception):
    def __init__(self, status, description="", **parameters):
        self.status, self.parameters = status, parameters
        self.description = description or DESCRIPTIONS.get(status, "Bad Gateway")


def require(condition, complaint):
    if not condition:
        raise Refusal(400, f"Bad Request: {complaint}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def parse_html(source):
    """The text that a person sees, and its entities as (tag, text) pairs."""
    text, entities, opened = "", [], []
    for number, piece in enumerate(re.split(r"(<[^<>]*>)", source)):
        if number % 2 == 0:
            require(not re.search(r"[<>]|&(?!(lt|gt|amp|quot|#\d+);)", piece), "can't parse entities: bare symbol")
            text += html.unescape(piece)
        elif piece.startswith("</"):
            require(opened and opened[-1][0] == piece[2:-1], "can't parse entities: unmatched end tag")
            tag, start = opened.pop()
            if not (tag == "code" and opened and opened[-1][0] == "pre"):
                entities.append((tag, text[start:]))
        else:
            tag, around = piece[1:-1].split(" ")[0], {name for name, _ in opened}
            require(tag in TAGS, f'can\'t parse entities: unsupported start tag "{tag}"')
            allowed = {"code": {"pre", "blockquote"}, "pre": {"blockquote"}}.get(tag, TAGS - {"code", "pre", tag})
            require(around <= allowed, f"can't parse entities: {tag} inside {around}")
            opened.append((tag, len(text)))
    require(not opened, "can't parse entities: can't find end tag")
    return text, entities


@dataclass
class Call:
    method: str
    params: dict
    time: float = field(default_factory=time.monotonic)
    status: int = 200


@dataclass
class Shown:
    """One of the bot's messages, as the person sees it now."""

    id: int
    chat: int
    thread: int | None
    text: str = ""
    file: tuple[str, str] | None = None
    silent: bool = False
    entities: list = field(default_factory=list)
    keyboard: list = field(default_factory=list)
    versions: list = field(default_factory=list)  # every text that it has had
    data: dict = field(default_factory=dict)  # by label, for every button that it has had
    deleted: bool = False
    at: float = field(default_factory=time.time)

    @property
    def buttons(self):
        return [button["text"] for row in self.keyboard for button in row]


class FakeTelegram:
    """A negative chat id is a group. In a private chat the user's id is the chat's."""

    def __init__(self):
        self.token = TOKEN
        self.calls = []
        self.pending = []  # updates that the bot has not confirmed
        self.menus = {}  # by language code; "" is the default
        self.webhook = {}
        self.webhook_error = ""
        self.migrated = {}
        self.long_polls = True
        self.update_ids = itertools.count(1000)
        self._ids = itertools.count(1)
        self._shown = defaultdict(list)
        self._files = {}
        self._faults = defaultdict(list)
        self._flooded = {}
        self._poll = None
        self._drafts = {}  # by chat and topic: the call that made it
        self._wanted = ()  # `allowed_updates` holds until a call changes it
        self._queries = set()

    async def __aenter__(self):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_route("*", "/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/files/{id}", self._serve_file)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def config(self, **overrides):
        return {"token": TOKEN, "api_url": self.url, "allow": [1, 2, 3, 4], "sends_per_second": 1000, **overrides}

    # The person's side

    def say(self, text, *, chat=1, user=None, thread=None, **raw_fields):
        message = {**_envelope(next(self._ids), chat, thread), "from": _user(user or abs(chat))}
        if text:
            message["text"] = text
            message["entities"] = [
                {
                    "type": "mention" if found[0][0] == "@" else "bot_command",
                    "offset": units(text[: found.start()]),
                    "length": len(found[0]),
                }
                for found in re.finditer(r"(?<!\S)(/\w+(@\w+)?|@\w+)", text, re.ASCII)
            ]
        message |= raw_fields
        self.push({"edited_message" if "edit_date" in message else "message": message})
        return message

    def send_album(self, files, caption="", **fields):
        """A message for each of `{name: content}`. As in Telegram's apps, the caption goes with the last document."""
        group = fields.pop("media_group_id", None) or f"album{next(self._ids)}"
        for number, (name, content) in enumerate(files.items(), 1):
            words = {"caption": caption} if caption and number == len(files) else {}
            self.say("", document=self.add_file(content) | {"file_name": name}, media_group_id=group, **words, **fields)

    def tap(self, message, label, *, user=None, name=""):
        sender = _user(user or abs(message.chat)) | ({"first_name": name} if name else {})
        query = {"id": str(next(self._ids)), "from": sender, "chat_instance": "1"}
        self.push({"callback_query": {**query, "message": self.wire(message), "data": message.data[label]}})

    def draft(self, chat=1, thread=None):
        """What the person sees being written, which blocks Send on Android. Only a new message or time ends it."""
        call = self._drafts.get((chat, thread))
        return _content(call.params)[0] if call and time.monotonic() - call.time < DRAFT_SECONDS else None

    def stop_draft(self, chat=1, thread=None):
        params = self._drafts.pop((chat, thread)).params
        assert params.get("can_stop"), "the draft has no stop button"
        place = {"id": chat, "type": "private", "first_name": f"User{chat}"}
        stopped = {"chat": place, "draft_id": int(params["draft_id"])}
        if not self._wanted or "stopped_message_generation" in self._wanted:
            self.push({"stopped_message_generation": stopped | ({"message_thread_id": thread} if thread else {})})

    def push(self, update):
        if isinstance(query := update.get("callback_query"), dict):
            self._queries.add(query.get("id"))
        self.pending.append({"update_id": next(self.update_ids), **update})
        if self._poll and not self._poll.done():
            self._poll.set_result(None)

    def add_file(self, content):
        """For `say("", document=add_file(b"x") | {"file_name": "x.log"})`."""
        name = f"file{next(self._ids)}"
        self._files[name] = content
        return {"file_id": name, "file_unique_id": name, "file_size": len(content)}

    def messages(self, chat=1, thread=None):
        return [shown for shown in self._shown[chat] if shown.thread == thread and not shown.deleted]

    def wire(self, shown):
        """The message as Telegram spells it, for `reply_to_message`."""
        return {**_envelope(shown.id, shown.chat, shown.thread), "from": BOT, "text": shown.text}

    def called(self, method):
        return [call for call in self.calls if call.method == method]

    @property
    def listening(self):
        return bool(self._poll or self.webhook)

    async def post_to_webhook(self, secret=None):
        """Offer the oldest update to the webhook. Returns the status; 200 confirms it."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook["secret_token"] if secret is None else secret}
        async with aiohttp.request("POST", self.webhook["url"], json=self.pending[0], headers=headers) as answer:
            if answer.status == 200:
                self.pending.pop(0)
            return answer.status

    # Faults

    def fail(self, method, status, times=1, retry_after=None, description=""):
        """With `retry_after`, every call to the same chat is refused for that long."""
        parameters = {"retry_after": retry_after} if retry_after else {}
        self._faults[method] += [Refusal(status, description, **parameters) for _ in range(times)]

    def garbage(self, method, times=1, body=b"<html>\xff Bad Gateway", status=200):
        self._faults[method] += [web.Response(body=body, status=status) for _ in range(times)]

    def hang(self, method, times=1, seconds=math.inf):
        self._faults[method] += [float(seconds)] * times

    # The bot's side

    async def _serve(self, request):
        call = Call(request.match_info["method"], await _params(request))
        self.calls.append(call)
        chat = call.params.get("chat_id")
        fault = self._faults[call.method].pop(0) if self._faults[call.method] else None
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401)
            if isinstance(fault, float):
                fault = await asyncio.sleep(fault)
            if isinstance(fault, web.Response):
                return fault
            if fault:
                if chat and fault.parameters:
                    self._flooded[chat] = time.monotonic() + fault.parameters["retry_after"]
                raise fault
            self._check_chat(chat)
            self._wanted = call.params.get("allowed_updates", self._wanted)
            if not (handler := getattr(self, f"_api_{call.method}", None)):
                raise Refusal(404)
            return web.json_response({"ok": True, "result": await handler(call.params)})
        except Refusal as refusal:
            call.status = refusal.status
            body = {"ok": False, "error_code": refusal.status, "description": refusal.description}
            extra = {"parameters": refusal.parameters} if refusal.parameters else {}
            return web.json_response(body | extra, status=refusal.status)

    def _check_chat(self, chat):
        if (wait := self._flooded.get(chat, 0) - time.monotonic()) > 0:
            raise Refusal(429, retry_after=math.ceil(wait))
        if chat in self.migrated:
            complaint = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, complaint, migrate_to_chat_id=self.migrated[chat])

    async def _serve_file(self, request):
        content = self._files.get(request.match_info["id"])
        known = content is not None and request.match_info["token"] == self.token
        return web.Response(body=content) if known else web.Response(status=404)

    async def _api_getUpdates(self, params):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        if self._poll and not self._poll.done():
            self._poll.set_exception(Refusal(409))
        offset = int(params.get("offset", 0))
        self._confirm(offset)
        if not self.pending and self.long_polls and (timeout := int(params.get("timeout", 0))):
            poll = self._poll = asyncio.get_running_loop().create_future()
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(poll, timeout)
            finally:
                if self._poll is poll:
                    self._poll = None
            self._confirm(offset)
        return self.pending[: min(int(params.get("limit", 100)), 100)]

    def _confirm(self, offset):
        self.pending = [update for update in self.pending if update["update_id"] >= offset]

    async def _api_getMe(self, params):
        return BOT

    async def _api_setWebhook(self, params):
        require(re.fullmatch(r"[\w-]{1,256}", params["secret_token"], re.ASCII), "secret token is invalid")
        self.webhook = params
        return True

    async def _api_getWebhookInfo(self, params):
        info = {"url": self.webhook.get("url", ""), "pending_update_count": len(self.pending)}
        error = {"last_error_date": int(time.time()), "last_error_message": self.webhook_error}
        return info | (error if self.webhook_error else {})

    async def _api_setMyCommands(self, params):
        require(re.fullmatch("([a-z]{2})?", params.get("language_code", "")), "invalid language code specified")
        require(len(params["commands"]) <= 100, "BOT_COMMANDS_TOO_MUCH")
        for entry in params["commands"]:
            require(re.fullmatch("[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(entry["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.menus[params.get("language_code", "")] = {e["command"]: e["description"] for e in params["commands"]}
        return True

    async def _api_answerCallbackQuery(self, params):
        require(params.get("callback_query_id") in self._queries, "query ID is invalid")
        require(len(params.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self._queries.remove(params["callback_query_id"])
        return True

    async def _api_sendChatAction(self, params):
        require(params.get("action") == "typing", "wrong parameter action in request")
        return True

    async def _api_sendMessageDraft(self, params):
        require(params["chat_id"] > 0 and int(params["draft_id"]), "TEXTDRAFT_PEER_INVALID")
        _content(params)
        self._drafts[params["chat_id"], _thread(params)] = Call("sendMessageDraft", params)
        return True

    async def _api_getFile(self, params):
        require(params["file_id"] in self._files, "invalid file_id")
        require(len(self._files[params["file_id"]]) <= 20 * 2**20, "file is too big")
        return {"file_id": params["file_id"], "file_unique_id": "x", "file_path": f"files/{params['file_id']}"}

    async def _api_sendMessage(self, params):
        return self._add(params, *_content(params))

    async def _api_sendDocument(self, params):
        document = params["document"]
        name, content = params[document.removeprefix("attach://")] if isinstance(document, str) else document
        require(content, "file must be non-empty")
        return self._add(params, "", [], (name, content.decode()))

    async def _api_editMessageText(self, params):
        shown, content, keyboard = self._find(params), _content(params), _keyboard(params)
        require(not shown.file, "there is no text in the message to edit")
        require((*content, keyboard) != (shown.text, shown.entities, shown.keyboard), "message is not modified")
        shown.text, shown.entities = content
        shown.versions.append(shown.text)
        return self._set_buttons(shown, keyboard)

    async def _api_editMessageReplyMarkup(self, params):
        shown, keyboard = self._find(params), _keyboard(params)
        require(keyboard != shown.keyboard, "message is not modified")
        return self._set_buttons(shown, keyboard)

    def _add(self, params, text, entities, file=None):
        keyboard, thread = _keyboard(params), _thread(params)
        self._drafts.pop((params["chat_id"], thread), None)
        silent = params.get("disable_notification", False)
        shown = Shown(next(self._ids), params["chat_id"], thread, text, file, silent, entities, versions=[text])
        self._shown[shown.chat].append(shown)
        return self._set_buttons(shown, keyboard)

    def _set_buttons(self, shown, keyboard):
        shown.keyboard = keyboard
        shown.data |= {button["text"]: button["callback_data"] for row in keyboard for button in row}
        return self.wire(shown)

    def _find(self, params):
        found = [s for s in self._shown[params["chat_id"]] if s.id == int(params["message_id"]) and not s.deleted]
        require(found, "message to edit not found")
        return found[0]


async def _params(request):
    if request.content_type == "application/json":
        params = await request.json()
    else:
        params = {}
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    params[name] = (value.filename, value.file.read())
            else:
                params[name] = json.loads(value) if name in JSON_FIELDS else value
    return params | ({"chat_id": int(params["chat_id"])} if "chat_id" in params else {})


def _content(params):
    source = params.get("text", "")
    require(params.get("parse_mode") in (None, "HTML"), "unsupported parse_mode")
    text, entities = parse_html(source) if params.get("parse_mode") else (source, [])
    require(text.strip(), "message text is empty")
    require(units(text) <= 4096, "message is too long")
    require(len(entities) <= 100, "ENTITIES_TOO_LONG")
    return text, entities


def _thread(params):
    return int(params.get("message_thread_id", 0)) or None


def _keyboard(params):
    rows = params.get("reply_markup", {}).get("inline_keyboard", [])
    require(sum(map(len, rows)) <= 100 and all(len(row) <= 8 for row in rows), "reply markup is too long")
    for button in itertools.chain(*rows):
        require(button["text"] and 1 <= len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
    return rows


def _envelope(message_id, chat, thread):
    place = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
    topic = {"message_thread_id": thread, "is_topic_message": True} if thread else {}
    return {"message_id": message_id, "date": int(time.time()), "chat": place, **topic}


def _user(user):
    return {"id": user, "is_bot": False, "first_name": f"User{user}"}
