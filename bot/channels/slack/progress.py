"""The working status, and streamed drafts in the threads of workspaces that have agents.

A draft is a message of its own, deleted when the reply goes out or the turn ends. The reply never depends on it.
"""

import asyncio
import contextlib
import logging
import re
import time
import warnings
from dataclasses import dataclass, field

from bot.bus.channel import RetryLater
from bot.channels.slack.api import Api, Refused
from bot.channels.slack.directory import is_direct, remember
from bot.domain.chat import Address
from bot.domain.waiting import cancel, wait_until_set
from bot.i18n.texts import ENGLISH, Texts

log = logging.getLogger(__name__)

SECONDS_BETWEEN_DRAFTS = 1.0
LINE_SECONDS = 90  # Slack drops the line after two minutes
LONGEST_DRAFT = 8000
CLEAN_UP_ATTEMPTS = 8
UNAVAILABLE = {
    "not_authorized",
    "missing_scope",
    "unknown_method",
    "feature_disabled",
    "not_allowed_token_type",
    "method_deprecated",
}

# Slack parses a stream itself. A zero-width space at these places keeps it from seeing mentions and links.
_LIVE = re.compile(r"(?<=[<@])(?=.)|(?<=:)(?=/)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d])|(?<=&)(?=[#\w])")


@dataclass(frozen=True)
class Reader:
    """Who spoke last. A stream in a channel has to name them."""

    user: str
    team: str
    texts: Texts


@dataclass
class _Turn:
    anchor: str  # the message that the status hangs on
    busy: bool = True
    draft: str = ""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    status: str = ""
    line_due: float = 0.0
    stream: str = ""
    streamed: str = ""
    may_stream: bool = True


class Progress:
    def __init__(self, api: Api) -> None:
        # Its successor, which is tried first, serves agents only.
        warnings.filterwarnings("ignore", message=r"assistant\.threads\.setStatus is deprecated")
        self._api = api
        self._turns: dict[Address, _Turn] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._anchors: dict[Address, str] = {}
        self._has_status = self._has_line = self._has_streams = True

    def asked(self, address: Address, ts: str) -> None:
        """A status needs a thread, so at a direct chat's top level it hangs on the question. A command has no `ts`."""
        if is_direct(address.chat) and not address.thread:
            remember(self._anchors, address, ts)

    def posted(self, address: Address, ref: str) -> None:
        if not self._anchors.get(address) and ref[:1].isdigit():
            self.asked(address, ref.partition("/")[0])
        if turn := self._turns.get(address):
            turn.line_due = 0  # a message takes the line away

    def shown_in(self, thread: Address) -> Address:
        """The conversation whose status that thread shows."""
        top = Address(thread.platform, thread.chat)
        is_borrowed = thread not in self._turns and top in self._turns and self._turns[top].anchor == thread.thread
        return top if is_borrowed else thread

    def working(self, address: Address, draft: str, reader: Reader | None) -> None:
        if (address.thread or self._anchors.get(address)) and (self._has_status or self._has_line or self._has_streams):
            turn = self._turn(address, reader)
            turn.busy, turn.draft = True, _LIVE.sub("\u200b", draft[:LONGEST_DRAFT])[:LONGEST_DRAFT]

    def drop_draft(self, address: Address) -> None:
        if turn := self._turns.get(address):
            turn.draft = ""
            turn.changed.set()

    def rest(self, address: Address) -> None:
        if turn := self._turns.get(address):
            turn.busy = False
            self.drop_draft(address)

    def stopped(self, address: Address) -> None:
        """After its stop button, Slack shows "processing" until told otherwise, even if we know of no such turn."""
        self._turn(address, None)
        self.rest(address)

    async def close(self) -> None:
        for address in self._turns:
            self.rest(address)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)
        await cancel(*self._tasks)

    def _turn(self, address: Address, reader: Reader | None) -> _Turn:
        if address not in self._turns:
            self._turns[address] = _Turn(
                address.thread or self._anchors.get(address, ""), may_stream=bool(address.thread)
            )
            self._tasks.add(task := asyncio.create_task(self._follow(address, self._turns[address], reader)))
            task.add_done_callback(self._tasks.discard)
        return self._turns[address]

    async def _follow(self, address: Address, turn: _Turn, reader: Reader | None) -> None:
        """Bring Slack in line with the turn, again and again, until the turn has ended and left nothing behind."""
        failures = 0
        try:
            while turn.busy or failures < CLEAN_UP_ATTEMPTS:
                turn.changed.clear()
                try:
                    await self._show_draft(address, turn, reader)
                    if not turn.changed.is_set():  # else a stale draft has to go first
                        await self._show_status(address, turn)
                        await self._show_line(address, turn, reader.texts if reader else ENGLISH)
                except RetryLater as trouble:
                    failures = 0 if turn.busy else failures + 1
                    await asyncio.sleep(trouble.seconds or 0.25 * 2**failures)
                    continue
                if not turn.busy and not turn.changed.is_set():
                    return
                await wait_until_set(turn.changed, SECONDS_BETWEEN_DRAFTS)
        finally:
            del self._turns[address]

    async def _show_status(self, address: Address, turn: _Turn) -> None:
        status = "processing" if turn.busy else "active"
        if self._has_status and status != turn.status:
            method = self._api.web.agents_sessions_setStatus
            try:
                await self._api.call(method, channel_id=address.chat, thread_ts=turn.anchor, status=status)
            except Refused as refusal:
                log.debug("No agent status: %s", refusal)
                self._has_status = refusal.code not in UNAVAILABLE
            turn.status = status

    async def _show_line(self, address: Address, turn: _Turn, texts: Texts) -> None:
        """The older kind of status, which an app that is no agent may set too."""
        if self._has_status or not self._has_line or (turn.busy and time.monotonic() < turn.line_due):
            return
        method, line = self._api.web.assistant_threads_setStatus, texts.plain("slack.working") if turn.busy else ""
        try:
            await self._api.call(method, channel_id=address.chat, thread_ts=turn.anchor, status=line)
        except Refused as refusal:
            log.debug("No status line: %s", refusal)
            self._has_line = refusal.code not in UNAVAILABLE
        turn.line_due = time.monotonic() + LINE_SECONDS if line else 0

    async def _show_draft(self, address: Address, turn: _Turn, reader: Reader | None) -> None:
        api, web = self._api, self._api.web
        if turn.stream and not turn.draft.startswith(turn.streamed):
            for method in (web.chat_stopStream, web.chat_delete):
                with contextlib.suppress(Refused):
                    await api.call(method, channel=address.chat, ts=turn.stream)
            turn.stream = turn.streamed = ""
        draft = turn.draft
        more = draft[len(turn.streamed) :]
        if not (more.strip() and turn.may_stream and self._has_streams):
            return
        try:
            if turn.stream:
                await api.call(web.chat_appendStream, channel=address.chat, ts=turn.stream, markdown_text=more)
            else:
                user, team = (reader.user, reader.team) if reader else (None, None)
                place = {"channel": address.chat, "thread_ts": address.thread}
                answer = await api.call(
                    web.chat_startStream, **place, markdown_text=more, recipient_user_id=user, recipient_team_id=team
                )
                turn.stream = answer.get("ts", "")
            turn.streamed = draft
        except (Refused, RetryLater) as trouble:
            # The call may have got through, so repeating it could show the words twice.
            log.debug("No streaming: %s", trouble)
            turn.may_stream = False
            self._has_streams = str(trouble) not in UNAVAILABLE
