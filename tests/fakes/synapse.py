"""A real Synapse on loopback, and people who use it through matrix-nio. `.ci/synapse` installs it."""

import asyncio
import base64
import contextlib
import io
import json
import os
import secrets
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import nio
import pytest
from nio.crypto.attachments import decrypt_attachment

from tests.fakes.waiting import free_port, until

PYTHON = Path(os.environ.get("PLANBOT_SYNAPSE") or Path(__file__).parents[2] / ".venv/synapse/bin/python")
NAME = "localhost:8448"  # so that every id holds two colons
UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


class Synapse:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        if not PYTHON.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Synapse is not installed. Run .ci/synapse")
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        settings = {
            "server_name": NAME,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "federation_domain_whitelist": [],
            "send_federation": False,
            "trusted_key_servers": [],
            "report_stats": False,
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "media_store_path": str(self.folder / "media"),
            "signing_key": f"ed25519 a {base64.b64encode(secrets.token_bytes(32)).decode().rstrip('=')}",
            "macaroon_secret_key": secrets.token_hex(16),
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "presence": {"enabled": False},
            **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), UNLIMITED),
        }
        (file := self.folder / "homeserver.yaml").write_text(json.dumps(settings))
        with (log := self.folder / "log").open("w") as stream:
            command = [PYTHON, "-m", "synapse.app.homeserver", "-c", file]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=stream, stderr=stream)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.1)
        self.__exit__()
        pytest.fail(log.read_text()[-3000:])

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


@dataclass
class Shown:
    """A message as a client shows it, after its edits."""

    id: str
    room: str
    thread: str
    content: dict
    encrypted: bool

    @property
    def text(self):
        return self.content["body"]

    @property
    def buttons(self):
        """The reactions, by their labels."""
        lines = (line.partition(" ") for line in self.text.splitlines())
        return {label: key for key, _, label in lines if key.endswith("\u20e3")}


class Person:
    def __init__(self, client, bot):
        self.client, self.id, self._bot = client, client.user_id, bot
        self.messages, self.reactions = [], []  # the bot's

    async def follow(self):
        client = self.client
        while True:
            answer = await client.sync(5000, {"room": {"timeline": {"limit": 500}}})
            if client.should_query_keys:
                await client.keys_query()
            for room in answer.rooms.invite:
                await client.join(room)
            for room, news in answer.rooms.join.items():
                for event in news.timeline.events:
                    if event.source["sender"] == self._bot:
                        self._show(room, event)

    def _show(self, room, event):
        content = event.source["content"]
        relation = content.get("m.relates_to", {})
        if event.source["type"] == "m.reaction":
            self.reactions.append((relation["event_id"], relation["key"]))
        elif "m.new_content" in content:
            for message in self.messages:
                if message.id == relation["event_id"]:
                    message.content = content["m.new_content"]
        elif "body" in content:
            self.messages.append(Shown(event.event_id, room, relation.get("event_id", ""), content, event.decrypted))

    async def room(self, *others, encrypted=False):
        """A new room with the bot, once everyone is in it."""
        state = [nio.EnableEncryptionBuilder().as_dict()] * encrypted
        invited = [self._bot, *(other.id for other in others)]
        room = (await self.client.room_create(invite=invited, initial_state=state)).room_id
        for person in (self, *others):
            await until(lambda rooms=person.client.rooms: room in rooms and _joined(rooms[room]) > len(invited))
        return room

    async def send(self, room, content, kind="m.room.message"):
        return (await self.client.room_send(room, kind, content, ignore_unverified_devices=True)).event_id

    async def say(self, room, text, thread="", **more):
        relation = {"m.relates_to": {"rel_type": "m.thread", "event_id": thread}} if thread else {}
        return await self.send(room, {"msgtype": "m.text", "body": text} | relation | more)

    async def react(self, room, event, key):
        relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
        return await self.send(room, {"m.relates_to": relation}, "m.reaction")

    async def tap(self, message, label):
        return await self.react(message.room, message.id, message.buttons[label])

    async def sees(self, words, after=0):
        def found():
            return next((message for message in self.messages[after:] if words in message.text), None)

        return await until(found, explain=lambda: "\n".join(message.text for message in self.messages))

    async def share(self, room, name, data):
        secret = self.client.rooms[room].encrypted
        stored, keys = await self.client.upload(io.BytesIO(data), encrypt=secret, filesize=len(data))
        place = {"file": keys | {"url": stored.content_uri}} if secret else {"url": stored.content_uri}
        await self.send(room, {"msgtype": "m.file", "body": name, **place})

    async def download(self, message):
        file = message.content.get("file", message.content)
        data = (await self.client.download(file["url"])).body
        if message.encrypted:
            return decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
        return data


def _joined(room):
    return len(room.users) - len(room.invited_users)


class Matrix:
    """One test's accounts: the bot's, and two people's."""

    def __init__(self, synapse, folder):
        self.url, self._folder, self._stack = synapse.url, folder, contextlib.AsyncExitStack()

    async def __aenter__(self):
        bot = await self._register("planbot", nio.AsyncClientConfig(encryption_enabled=False))
        self.bot, self.token = bot.user_id, bot.access_token
        self.jana, self.petr = await self._person("jana"), await self._person("petr")
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def config(self, **overrides):
        account = {"homeserver": self.url, "user": self.bot, "token": self.token}
        return account | {"allow": [self.jana.id, self.petr.id]} | overrides

    async def _register(self, name, options=None):
        client = nio.AsyncClient(self.url, store_path=str(self._folder), config=options)
        self._stack.push_async_callback(client.close)
        answer = await client.register(f"{name}-{secrets.token_hex(3)}", secrets.token_hex(8))
        assert isinstance(answer, nio.RegisterResponse), answer
        await client.set_displayname(name)
        return client

    async def _person(self, name):
        person = Person(await self._register(name), self.bot)
        await person.client.keys_upload()
        self._stack.callback(asyncio.create_task(person.follow()).cancel)
        return person
