"""A folder of plans or runbooks, kept the same on all workers. Of two edits that cross, the later gets a new name."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from bot.bus import outbox
from bot.domain.chat import Address
from bot.domain.problem import Phrase, Problem
from bot.i18n.texts import ENGLISH, Texts
from bot.plans import ledger
from bot.plans.folder import MAX_BYTES, PlanFolder
from bot.store import conversations
from bot.store.database import Database
from bot.store.mirror import DELETED, Digests, Mirror, digest_of
from bot.store.schema import Tx

log = logging.getLogger(__name__)

_SET_ASIDE = re.compile(r"(.+)-conflict-[0-9a-f]{6}")


class PlanMirror(Mirror):
    def __init__(self, database: Database, workspace: Path, kind: str) -> None:
        super().__init__(database, kind, workspace / kind / ".planbot-mirror")
        self._folder = PlanFolder(workspace, kind)
        self._digests: dict[tuple[str, int, int, int], str | None] = {}

    def present(self) -> Digests:
        """Only files that have changed are read."""
        stamps, known = self._folder.stamps(), self._digests
        self._digests = found = {stamp: known.get(stamp) or self._digest(stamp[0]) for stamp in stamps}
        return {stamp[0]: digest for stamp, digest in found.items()}

    def load(self, name: str) -> bytes | None:
        if (file := self._folder.path(name)).is_symlink() or not file.is_file():
            return None
        try:
            with file.open("rb") as stream:
                return stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise Problem("plans.unreadable", path=str(file), reason=error.strerror) from None

    def store(self, changes: Mapping[str, bytes | None], replaceable: Digests) -> None:
        for slug, data in changes.items():
            if (digest := digest_of(self.load(slug))) not in (DELETED, replaceable[slug]):
                short = slug.encode()[:200].decode(errors="ignore")
                self._folder.keep_as(slug, f"{short}-conflict-{digest[:6]}")
            self._folder.replace(slug, data)

    def announce(self, tx: Tx, name: str) -> None:
        if not (found := _SET_ASIDE.fullmatch(name)):
            return
        news = Phrase("plans.edits_crossed", path=self._folder.shown_path(found[1]), kept=self._folder.shown_path(name))
        log.warning("%s", ENGLISH.tell_plain(news))
        if self._folder.kind == "plans" and (plan := ledger.get(tx, found[1])) and plan.conversation:
            place = Address.parse(plan.conversation)
            outbox.say(tx, place, Texts(conversations.get(tx, place).language, place.platform).tell(news))

    def _digest(self, slug: str) -> str | None:
        try:
            return digest_of(self.load(slug))
        except Problem:
            return None
