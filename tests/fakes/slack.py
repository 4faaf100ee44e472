"""A Slack workspace on loopback: the Web API, Socket Mode and signed HTTP, strict about the documented limits."""

import asyncio
import contextlib
import hashlib
import hmac
import html
import itertools
import json
import re
import socket
import time
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.fakes.waiting import free_port, until

BOT, TEAM = "UBOT", "T1"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-made-up", "xapp-made-up", "made-up-signing-secret"
POSTING_BURST = 20
TRIGGER_SECONDS = 3
EMOJI = {
    "👍": "+1",
    "👎": "-1",
    "👌": "ok_hand",
    "✅": "white_check_mark",
    "🚀": "rocket",
    "🙂": "slightly_smiling_face",
}


class Refusal(Exception):
    """An `ok: false` answer."""


@dataclass
class Call:
    method: str
    arguments: dict


@dataclass
class Shown:
    """A message of the bot's, kept up to date as it is edited."""

    chat: str
    thread: str | None
    ts: str
    fallback: str = ""
    blocks: list = field(default_factory=list)
    file: tuple[str, str] | None = None
    streaming: bool = False
    ever_offered: dict = field(default_factory=dict)

    @property
    def text(self):
        return seen(self.blocks) if self.blocks else html.unescape(self.fallback)

    @property
    def buttons(self):
        return [button["text"]["text"] for button in _buttons(self.blocks)]

    def show(self, fallback, blocks):
        self.fallback, self.blocks = fallback, blocks
        self.ever_offered |= {button["text"]["text"]: button for button in _buttons(blocks)}


def seen(blocks):
    """The words that a person reads in these blocks."""
    lines = []
    for block in blocks:
        if block["type"] == "rich_text":
            lines += ["".join(leaf.get("text") or leaf["url"] for leaf in run["elements"]) for run in block["elements"]]
        elif block["type"] == "context":
            lines += [element["text"] for element in block["elements"]]
        elif block["type"] in ("section", "header"):
            lines.append(block["text"]["text"])
        elif block["type"] == "input":
            lines.append(block["label"]["text"])
    return "\n".join(lines)


def _buttons(blocks):
    return [button for block in blocks if block["type"] == "actions" for button in block["elements"]]


def _require(condition, error="invalid_blocks"):
    if not condition:
        raise Refusal(error)


def _check_text(text, longest):
    _require(text["type"] in ("plain_text", "mrkdwn") and 0 < len(text["text"].encode("utf-16-le")) // 2 <= longest)


def check_blocks(blocks, most=50):
    _require(len(blocks) <= most)
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    _require(len(ids) == len(set(ids)) and all(len(each) <= 255 for each in ids))
    for block in blocks:
        match block["type"]:
            case "section":
                _check_text(block["text"], 3000)
            case "header":
                _check_text(block["text"], 150)
            case "input":
                _check_text(block["label"], 2000)
            case "context":
                _require(0 < len(block["elements"]) <= 10)
                for element in block["elements"]:
                    _check_text(element, 3000)
            case "actions":
                _require(0 < len(block["elements"]) <= 25)
                _require(len({button["action_id"] for button in block["elements"]}) == len(block["elements"]))
                for button in block["elements"]:
                    _check_text(button["text"], 75)
                    _require(0 < len(button["value"]) <= 2000 and len(button["action_id"]) <= 255)
                    _require(button.get("style", "primary") in ("primary", "danger"))
            case "rich_text":
                _require(block["elements"])
                for run in block["elements"]:
                    _require(run["type"] in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"))
                    _require(run["elements"])
                    for leaf in run["elements"]:
                        _require(leaf.get("text", "link") and len(leaf.get("url", "")) <= 3000)
                        _require(set(leaf.get("style", ())) <= {"bold", "italic", "strike", "code"})
            case _:
                _require(False)


def _typed(text):
    """The text and blocks of what a person typed. Slack spells emoji by name."""
    markup, leaves = "", []
    for piece in filter(None, re.split(f"([{''.join(EMOJI)}])", text)):
        if name := EMOJI.get(piece):
            markup += f":{name}:"
            leaves.append({"type": "emoji", "name": name, "unicode": f"{ord(piece):x}"})
        else:
            markup += html.escape(piece, quote=False)
            leaves.append({"type": "text", "text": piece})
    return markup, [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": leaves}]}]


class FakeSlack:
    """The bot's chat with the user `U7` is `D7`."""

    def __init__(self, transport="socket", agent=False):
        self.transport = transport
        self.agent = agent  # whether the workspace has streaming and agent status
        self.calls = []
        self.too_early = []  # calls made to a channel that a 429 had closed
        self.notified = []  # mentions that would have pinged somebody
        self.ephemeral = []  # texts shown to one person only
        self.modals, self.homes, self.statuses = [], {}, {}
        self.lines = {}  # the older kind of status, by chat and thread
        self.left_in_chat = []  # slash commands that everybody in their chat can read
        self.users = {}  # id -> (name, locale)
        self.not_in = set()  # channels that the bot has not been invited to, and people's chats with each other
        self.longest_blocks = 11_000
        self.stalled = {}  # method -> an event that its answer waits for
        self.ack_seconds = 3
        self._shown, self._said, self._files, self._uploads = [], [], {}, {}
        self._described = {}
        self._failures, self._closed_until, self._posts = defaultdict(list), {}, defaultdict(float)
        self._sockets, self._acks, self._tickets, self._triggers = [], {}, set(), set()
        self._numbers, self._last_ts, self._bot_port = itertools.count(1), 0, free_port()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/link/{ticket}", self._link)
        app.router.add_post("/upload/{id}", self._upload)
        app.router.add_get("/files/{id}", self._download)
        app.router.add_post("/respond", self._respond)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        return self

    async def __aexit__(self, *_):
        await self._http.close()
        await self._runner.cleanup()

    def config(self, **overrides):
        receiving = {"app_token": APP_TOKEN}
        if self.transport == "http":
            receiving = {"signing_secret": SIGNING_SECRET, "listen": f"127.0.0.1:{self._bot_port}"}
        return {"bot_token": BOT_TOKEN, "api_url": f"{self.url}/api/", "allow": ["U1"], **receiving, **overrides}

    @property
    def listening(self):
        if self.transport == "socket":
            return bool(self._sockets)
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._bot_port)) == 0

    def messages(self, chat="D1", thread=None):
        return [shown for shown in self._shown if (shown.chat, shown.thread) == (chat, thread or None)]

    def called(self, method):
        return [call.arguments for call in self.calls if call.method == method]

    def fail(self, method, status, times=1, retry_after=None):
        """`status` is an HTTP status (200 gives a body that is not JSON), or one of Slack's error codes."""
        self._failures[method] += [(status, retry_after)] * times

    # What people do

    async def say(self, text, *, chat="D1", user="U1", thread=None, mention=False):
        """Returns the message's ts. For a slash command in a channel, that of the thread which the bot opened."""
        if text.startswith("/") and not thread and not mention:
            return await self._command(text, chat, user)
        markup, blocks = _typed(text)
        event = self.message(f"<@{BOT}> " * mention + markup, chat=chat, user=user, thread=thread, blocks=blocks)
        if mention and not chat.startswith("D"):
            await self.event({key: event[key] for key in event.keys() - {"channel_type"}} | {"type": "app_mention"})
        await self.event(event)
        return event["ts"]

    def message(self, markup, *, chat="D1", user="U1", thread=None, **more):
        """Put a message in the history, and return its event without delivering it."""
        kind = "im" if chat.startswith("D") else "channel"
        event = {"type": "message", "channel": chat, "channel_type": kind, "user": user, "text": markup, "team": TEAM}
        event |= {"ts": self._ts(), **more}
        if thread:
            parent = next((each["user"] for each in self._history(chat) if each["ts"] == thread), user)
            event |= {"thread_ts": thread, "parent_user_id": parent}
        self._said.append(event)
        return event

    def file(self, name, content, media_type="text/plain", **more):
        """A file for a message's `files`."""
        self._files[id := f"F{next(self._numbers)}"] = content
        link = f"{self.url}/files/{id}"
        return {"id": id, "name": name, "mimetype": media_type, "size": len(content), "url_private": link, **more}

    def connect_file(self, *arguments, **more):
        """The same in a channel shared with another organisation."""
        file = self.file(*arguments, **more)
        self._described[file["id"]] = file
        return {"id": file["id"], "mode": "file_access", "file_access": "check_file_info", "created": 0, "user": ""}

    async def tap(self, message, label, *, user="U1"):
        action = message.ever_offered[label] | {"block_id": "b", "action_ts": self._ts()}
        payload = {
            "type": "block_actions",
            "channel": {"id": message.chat},
            "message": self._stored(message),
            "actions": [action],
        }
        assert await self.deliver("interactive", payload | self._interaction(user)) is not None, "not acknowledged"

    async def submit(self, text, *, user="U1"):
        """Fill in the modal that was opened last."""
        view = self.modals[-1]
        block = next(block for block in view["blocks"] if block["type"] == "input")
        values = {block["block_id"]: {block["element"]["action_id"]: {"type": "plain_text_input", "value": text}}}
        payload = {"type": "view_submission", "view": view | {"state": {"values": values}}}
        assert await self.deliver("interactive", payload | self._interaction(user)) is not None, "not acknowledged"

    async def event(self, event, *, attempts=range(4)):
        """Deliver an event, retrying as Slack does until it is acknowledged. Returns whether it was."""
        payload = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{next(self._numbers)}", "event": event}
        for attempt in attempts:
            if await self.deliver("events_api", payload, attempt) is not None:
                return True
        return False

    async def deliver(self, kind, payload, attempt=0, *, secret=SIGNING_SECRET, age=0):
        """One delivery. Returns the acknowledgement's body, or None without one."""
        await until(lambda: self.listening)
        with contextlib.suppress(TimeoutError, aiohttp.ClientError, ConnectionError):
            async with asyncio.timeout(self.ack_seconds):
                if self.transport == "socket":
                    return await self._envelope(kind, payload, attempt)
                return await self._signed_post(kind, payload, attempt, secret, age)
        return None

    async def frame(self, text):
        await self._sockets[-1].send_str(text)

    async def disconnect(self, warn=True):
        """End the Socket Mode connection, as Slack does every few hours."""
        link = self._sockets.pop()
        await (link.send_json({"type": "disconnect", "reason": "refresh_requested"}) if warn else link.close())

    async def _command(self, text, chat, user):
        command, _, rest = text.partition(" ")
        if command not in ("/plan", "/planbot"):  # the only two that the manifest registers
            command, rest = "/planbot", text[1:]
        before = len(self.messages(chat))
        payload = {"command": command, "text": html.escape(rest, quote=False), "channel_id": chat, "user_id": user}
        payload |= {"team_id": TEAM, "trigger_id": self._trigger(), "response_url": f"{self.url}/respond"}
        name = {"D": "directmessage", "G": "mpdm-ann--bob--eve-1"}.get(chat[0], "general")
        answer = await self.deliver("slash_commands", payload | {"channel_name": name})
        assert answer is not None, "not acknowledged"
        if answer.get("response_type") == "in_channel":
            self.left_in_chat.append(text)
        if answer.get("text"):
            self.ephemeral.append(html.unescape(answer["text"]))
        opened = self.messages(chat)[before:]
        return opened[0].ts if opened and not chat.startswith("D") else self._ts()

    def _interaction(self, user):
        return {"team": {"id": TEAM}, "user": {"id": user, "team_id": TEAM}, "trigger_id": self._trigger()}

    def _trigger(self):
        self._triggers.add(trigger := f"trigger.{self._ts()}")
        return trigger

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    # The two transports

    async def _envelope(self, kind, payload, attempt):
        self._acks[id := f"envelope-{next(self._numbers)}"] = ack = asyncio.get_running_loop().create_future()
        envelope = {"type": kind, "envelope_id": id, "payload": payload, "retry_attempt": attempt}
        await self._sockets[-1].send_json(envelope | {"retry_reason": "timeout" if attempt else ""})
        return await ack

    async def _signed_post(self, kind, payload, attempt, secret, age):
        body, media_type = json.dumps(payload), "application/json"
        if kind != "events_api":
            body = urlencode({"payload": body} if kind == "interactive" else payload)
            media_type = "application/x-www-form-urlencoded"
        stamp = str(int(time.time() - age))
        signature = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {"Content-Type": media_type, "X-Slack-Request-Timestamp": stamp}
        headers |= {"X-Slack-Signature": f"v0={signature}"} | ({"X-Slack-Retry-Num": str(attempt)} if attempt else {})
        url = f"http://127.0.0.1:{self._bot_port}/slack/events"
        async with self._http.post(url, data=body, headers=headers) as response:
            return json.loads(await response.text() or "{}") if response.status == 200 else None

    async def _link(self, request):
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.match_info["ticket"])
        link = web.WebSocketResponse()
        await link.prepare(request)
        await link.send_json({"type": "hello", "num_connections": len(self._sockets) + 1})
        self._sockets.append(link)
        try:
            async for frame in link:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    answer = frame.json()
                    if (ack := self._acks.pop(answer["envelope_id"], None)) and not ack.done():
                        ack.set_result(answer.get("payload") or {})
        finally:
            if link in self._sockets:
                self._sockets.remove(link)
        return link

    # The Web API

    async def _api(self, request):
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else await request.post()
        arguments = {**request.query, **(body or {})}
        self.calls.append(call := Call(method, arguments))
        if method in self.stalled:
            await self.stalled[method].wait()
        chat = arguments.get("channel") or arguments.get("channel_id")
        if chat and (wait := self._closed_until.get(chat, 0) - time.monotonic()) > 0:
            self.too_early.append(call)
            return self._failure(chat, 429, int(wait) + 1)
        if self._failures[method]:
            return self._failure(chat, *self._failures[method].pop(0))
        if method == "chat.postMessage" and self._floods(chat):
            return self._failure(chat, 429, 1)
        try:
            token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
            _require(request.headers.get("Authorization") == f"Bearer {token}", "invalid_auth")
            _require(chat not in self.not_in, "not_in_channel" if str(chat).startswith("C") else "channel_not_found")
            _require(handler := getattr(self, "_on_" + method.replace(".", "_"), None), "unknown_method")
            return web.json_response({"ok": True, **(handler(**arguments) or {})})
        except Refusal as refusal:
            return web.json_response({"ok": False, "error": str(refusal)})

    def _failure(self, chat, status, retry_after):
        if isinstance(status, str):
            return web.json_response({"ok": False, "error": status})
        if status != 429:
            return web.Response(status=status, text="<html>upstream trouble</html>", content_type="text/html")
        self._closed_until[chat] = time.monotonic() + (retry_after or 1)
        headers = {"Retry-After": str(retry_after or 1)}
        return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)

    def _floods(self, chat):
        paid_until = max(self._posts[chat], time.monotonic()) + 1
        if paid_until - time.monotonic() > POSTING_BURST:
            return True
        self._posts[chat] = paid_until
        return False

    def _check_message(self, text, blocks, options):
        _require(text or blocks, "no_text")
        _require(len(text.encode()) <= 4000, "msg_too_long")
        check_blocks(blocks)
        _require(len(seen(blocks)) <= self.longest_blocks, "msg_blocks_too_long")
        written = json.dumps(blocks)
        self.notified += re.findall(r'"type": "(?:user|usergroup|broadcast)"', written)
        markup = [block["text"]["text"] for block in blocks if block.get("text", {}).get("type") == "mrkdwn"]
        self._notice(" ".join([text, *markup]), options.get("link_names") or options.get("parse") != "none")

    def _notice(self, markup, names_too):
        self.notified += re.findall(r"<[!@][\w^]+" + r"|@(?:here|channel|everyone)" * bool(names_too), markup)

    def _find(self, chat, ts):
        found = [shown for shown in self._shown if (shown.chat, shown.ts) == (chat, ts)]
        _require(found, "message_not_found")
        return found[0]

    def _add(self, chat, thread, **more):
        self._shown.append(shown := Shown(chat, thread or None, self._ts(), **more))
        return shown

    def _stored(self, shown):
        message = {"user": BOT, "bot_id": "B1", "ts": shown.ts, "text": shown.fallback, "blocks": shown.blocks}
        has_replies = any(each.get("thread_ts") == shown.ts for each in self._said)
        return message | ({"thread_ts": shown.thread or shown.ts} if shown.thread or has_replies else {})

    def _history(self, chat):
        ours = [self._stored(shown) for shown in self._shown if shown.chat == chat]
        return sorted(ours + [each for each in self._said if each["channel"] == chat], key=lambda each: each["ts"])

    def _on_auth_test(self, **_):
        return {"user": "planbot", "user_id": BOT, "bot_id": "B1", "team_id": TEAM, "team": "Test"}

    def _on_apps_connections_open(self, **_):
        self._tickets.add(ticket := str(next(self._numbers)))
        return {"url": f"{self.url.replace('http', 'ws')}/link/{ticket}"}

    def _on_users_info(self, user, include_locale=None, **_):
        name, locale = self.users.get(user, (f"user {user}", "en-US"))
        found = {"id": user, "name": user.lower(), "profile": {"display_name": name}}
        return {"user": found | ({"locale": locale} if include_locale in ("1", "true") else {})}

    def _on_conversations_open(self, users, **_):
        return {"channel": {"id": f"D{users[1:]}"}}

    def _on_conversations_replies(self, channel, ts, limit=100, cursor=0, **_):
        thread = [each for each in self._history(channel) if ts in (each["ts"], each.get("thread_ts"))]
        _require(thread, "thread_not_found")
        end = int(cursor) + int(limit)
        following = str(end) if end < len(thread) else ""
        return {"messages": thread[int(cursor) : end], "response_metadata": {"next_cursor": following}}

    def _on_chat_postMessage(self, channel, text="", blocks=(), thread_ts=None, **options):
        self._check_message(text, list(blocks), options)
        shown = self._add(channel, thread_ts)
        shown.show(text, list(blocks))
        self.lines.pop((channel, thread_ts), None)
        return {"channel": channel, "ts": shown.ts}

    def _on_chat_update(self, channel, ts, text="", blocks=None, **options):
        shown = self._find(channel, ts)
        _require(not shown.streaming, "streaming_state_conflict")
        self._check_message(text, blocks or [], options)
        shown.show(text, shown.blocks if blocks is None else blocks)
        return {"channel": channel, "ts": ts}

    def _on_chat_delete(self, channel, ts, **_):
        self._shown.remove(self._find(channel, ts))

    def _on_chat_startStream(self, channel, thread_ts, markdown_text="", **options):
        _require(self.agent, "not_authorized")
        named = {"recipient_user_id", "recipient_team_id"} <= options.keys()
        _require(channel.startswith("D") or named, "missing_recipient_team_id")
        shown = self._add(channel, thread_ts, streaming=True)
        self._on_chat_appendStream(channel, shown.ts, markdown_text)
        return {"channel": channel, "ts": shown.ts}

    def _on_chat_appendStream(self, channel, ts, markdown_text, **_):
        shown = self._find(channel, ts)
        _require(shown.streaming, "message_not_in_streaming_state")
        _require(markdown_text, "no_text")
        _require(len(shown.fallback + markdown_text) <= 12_000, "msg_too_long")
        shown.fallback += markdown_text
        self._notice(shown.fallback, names_too=True)

    def _on_chat_stopStream(self, channel, ts, **_):
        shown = self._find(channel, ts)
        _require(shown.streaming, "message_not_in_streaming_state")
        shown.streaming = False

    def _on_agents_sessions_setStatus(self, channel_id, status, thread_ts=None, **_):
        _require(self.agent, "not_authorized")
        _require(status in ("processing", "active", "suspended", "closed"), "invalid_arguments")
        _require(thread_ts, "thread_ts_required")
        self.statuses[channel_id, thread_ts] = status

    def _on_assistant_threads_setStatus(self, channel_id, status, thread_ts=None, **_):
        _require(thread_ts, "invalid_thread_ts")
        self.lines[channel_id, thread_ts] = status

    def _on_views_open(self, trigger_id, view, **_):
        _require(trigger_id in self._triggers, "invalid_trigger_id")
        self._triggers.remove(trigger_id)
        _require(time.time() - float(trigger_id.partition(".")[2]) < TRIGGER_SECONDS, "expired_trigger_id")
        _check_text(view["title"], 24)
        _check_text(view["submit"], 24)
        _require(len(view["private_metadata"]) <= 3000)
        check_blocks(view["blocks"], most=100)
        self.modals.append(view | {"id": f"V{next(self._numbers)}"})

    def _on_views_publish(self, user_id, view, **_):
        check_blocks(view["blocks"], most=100)
        self.homes[user_id] = seen(view["blocks"])

    def _on_files_info(self, file, **_):
        _require(file in self._described, "file_not_found")
        return {"file": self._described[file]}

    def _on_files_getUploadURLExternal(self, filename, length, **_):
        _require(int(length) > 0, "invalid_arguments")
        self._uploads[id := f"F{next(self._numbers)}"] = filename
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def _on_files_completeUploadExternal(self, files, channel_id, thread_ts=None, **_):
        files = json.loads(files)
        for each in files:
            self._add(channel_id, thread_ts, file=(self._uploads.pop(each["id"]), self._files[each["id"]].decode()))
        return {"files": files}

    async def _upload(self, request):
        self._files[request.match_info["id"]] = await request.read()
        return web.Response(text="OK")

    async def _download(self, request):
        self.calls.append(Call("download", dict(request.headers)))
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or request.match_info["id"] not in self._files:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")  # with status 200, as Slack does
        return web.Response(body=self._files[request.match_info["id"]])

    async def _respond(self, request):
        self.ephemeral.append(html.unescape((await request.json())["text"]))
        return web.Response(text="ok")
