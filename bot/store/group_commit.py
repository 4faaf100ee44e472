"""On SQLite, transactions that wait in line share one commit, since waiting for the disk is half of what each costs.

Each has a savepoint, so one that fails takes no other with it. Nobody hears of a result before the commit.
"""

import contextvars
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy.exc import DBAPIError

from bot.store import engines
from bot.store.schema import Tx

GROUP_SECONDS = 0.01  # after this long, no more join

Report = Callable[[], None]  # tells a caller how its transaction ended


@dataclass
class Transaction:
    work: Callable[[Tx], Any]
    writes: bool
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    outcome: Future[Any] = field(default_factory=Future)


class Line:
    """`thread` has one worker. `transact` runs a function in a transaction, and is told whether it writes."""

    def __init__(self, thread: Executor, transact: Callable[[Callable[[Tx], Any], bool], Any]) -> None:
        self._thread, self._transact = thread, transact
        self._waiting: deque[Transaction] = deque()

    def join(self, transaction: Transaction) -> Future[Any]:
        self._waiting.append(transaction)
        try:
            self._thread.submit(self._serve)
        except RuntimeError:  # it has been shut down
            transaction.outcome.cancel()
            raise
        return transaction.outcome

    def _serve(self) -> None:
        while self._waiting:
            if (first := self._waiting.popleft()).outcome.set_running_or_notify_cancel():
                (self._run_together if first.writes and self._next_writes() else self._run_alone)(first)

    def _next_writes(self) -> bool:
        """A read joins no group: it must go on working on a full disk."""
        return bool(self._waiting) and self._waiting[0].writes

    def _run_alone(self, transaction: Transaction) -> None:
        try:
            result = transaction.context.run(self._transact, transaction.work, transaction.writes)
        except BaseException as error:
            transaction.outcome.set_exception(error)
        else:
            transaction.outcome.set_result(result)

    def _run_together(self, first: Transaction) -> None:
        group = [first]
        try:
            reports = self._transact(partial(self._run_group, group), True)
        except BaseException as error:
            reports = [partial(each.outcome.set_exception, error) for each in group]
        for report in reports:
            report()

    def _run_group(self, group: list[Transaction], tx: Tx) -> list[Report]:
        """Takes those that wait into `group`."""
        deadline, reports = time.monotonic() + GROUP_SECONDS, list[Report]()
        while report := _run_member(tx, group[-1]):
            reports.append(report)
            if time.monotonic() > deadline or not (following := self._take_write()):
                return reports
            group.append(following)
        return [*reports, partial(self._run_alone, group[-1])]  # so that the trouble is diagnosed, and is its own

    def _take_write(self) -> Transaction | None:
        while self._next_writes():
            if (following := self._waiting.popleft()).outcome.set_running_or_notify_cancel():
                return following
        return None


def _run_member(tx: Tx, member: Transaction) -> Report | None:
    """None if it has met trouble with the database, such as a damaged row."""
    undos, sequels = tx.info["undos"], tx.info["sequels"]
    earlier_undos, earlier_sequels = len(undos), len(sequels)
    tx.info.clear()
    tx.info.update(undos=undos, sequels=sequels)
    tx.exec_driver_sql("SAVEPOINT member")
    report: Report | None
    try:
        report = partial(member.outcome.set_result, member.context.run(member.work, tx))
    except Exception as error:
        if not getattr(tx.connection.driver_connection, "in_transaction", False):
            raise  # SQLite has rolled the whole group back
        tx.exec_driver_sql("ROLLBACK TO member")
        while len(undos) > earlier_undos:
            undos.pop()()
        del sequels[earlier_sequels:]
        is_trouble = isinstance(error, DBAPIError) and engines.diagnose(error, tx.engine)
        report = None if is_trouble else partial(member.outcome.set_exception, error)
    tx.exec_driver_sql("RELEASE member")
    return report
