"""On SQLite, transactions that wait in line share one commit, since waiting for the disk is half of what each costs.

Each has a savepoint, so one that fails takes no other with it. Nobody hears of a result before the commit.
"""

import contextvars
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy.exc import DBAPIError

from bot.store import engines
from bot.store.schema import Tx

GROUP_SECONDS = 0.01  # after this long, no more join


@dataclass
class Transaction:
    work: Callable[[Tx], Any]
    writes: bool
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    outcome: Future[Any] = field(default_factory=Future)


class Line:
    def __init__(self, transact: Callable[[Callable[[Tx], Any], bool], Any]) -> None:
        self._transact = transact
        self._waiting: deque[Transaction] = deque()

    def join(self, transaction: Transaction) -> Callable[[], None]:
        """Returns what the database's one thread must call. By then a group may have taken the transaction along."""
        self._waiting.append(transaction)
        return self._serve

    def _serve(self) -> None:
        if not (self._waiting and (first := self._waiting.popleft()).outcome.set_running_or_notify_cancel()):
            return
        group = [first]
        try:
            if first.writes and self._next_writes():
                reports = self._transact(partial(self._run_group, group), True)
            else:
                reports = [
                    partial(first.outcome.set_result, first.context.run(self._transact, first.work, first.writes))
                ]
        except BaseException as error:
            reports = [partial(each.outcome.set_exception, error) for each in group]
        for report in reports:
            report()

    def _next_writes(self) -> bool:
        """A read joins no group: it must go on working on a full disk."""
        return bool(self._waiting) and self._waiting[0].writes

    def _run_group(self, group: list[Transaction], tx: Tx) -> list[Callable[[], None]]:
        deadline = time.monotonic() + GROUP_SECONDS
        reports = [_run_member(tx, group[0])]
        while self._next_writes() and time.monotonic() < deadline:
            if (following := self._waiting.popleft()).outcome.set_running_or_notify_cancel():
                group.append(following)
                reports.append(_run_member(tx, following))
        return reports


def _run_member(tx: Tx, member: Transaction) -> Callable[[], None]:
    """Returns how to tell its caller."""
    undos, sequels = tx.info["undos"], tx.info["sequels"]
    earlier_undos, earlier_sequels = len(undos), len(sequels)
    tx.info.clear()
    tx.info.update(undos=undos, sequels=sequels)
    tx.exec_driver_sql("SAVEPOINT member")
    try:
        report = partial(member.outcome.set_result, member.context.run(member.work, tx))
    except Exception as error:
        if isinstance(error, DBAPIError) and engines.diagnose(error, tx.engine):
            raise  # SQLite may have rolled the whole group back
        tx.exec_driver_sql("ROLLBACK TO member")
        while len(undos) > earlier_undos:
            undos.pop()()
        del sequels[earlier_sequels:]
        report = partial(member.outcome.set_exception, error)
    tx.exec_driver_sql("RELEASE member")
    return report
