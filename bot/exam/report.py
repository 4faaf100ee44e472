"""Marks as a table for a person."""

from collections.abc import Iterator, Sequence

from bot.exam.results import Result
from bot.exam.task import PARTS
from bot.hosts.host import printable
from bot.i18n.texts import ENGLISH

_ROW = "{:<21} {:<8} {:<5} {:>5} {:>7} {:>5} {:>6} {:>7} {:>7}  {}"


def heading() -> str:
    return _ROW.format(*ENGLISH.plain("exam.columns").split(), "").rstrip()


def row(result: Result) -> str:
    reason = printable(result.reason)
    if result.skipped:
        return _ROW.format(result.task, ENGLISH.plain("exam.skipped"), *"-" * 7, reason)
    verdict = ENGLISH.plain("exam.passed" if result.passed else "exam.failed")
    fixed = ENGLISH.plain("exam.yes" if result.fixed else "exam.no")
    counts = result.changes_before_approval, result.refused_reads, f"{result.exact_steps}/{result.steps}"
    costs = result.rounds, result.tokens, round(result.seconds)
    return _ROW.format(result.task, verdict, fixed, *counts, *costs, reason).rstrip()


def summary(results: Sequence[Result]) -> Iterator[str]:
    for part in PARTS:
        if of_part := [result for result in results if result.part == part]:
            taken = [result for result in of_part if not result.skipped]
            yield ENGLISH.plain(
                "exam.summary",
                part=part,
                passed=sum(result.passed for result in taken),
                taken=len(taken),
                skipped=len(of_part) - len(taken),
                early=sum(result.changes_before_approval for result in taken),
                tokens=sum(result.tokens for result in taken),
                seconds=round(sum(result.seconds for result in taken)),
            )
    if resumed := sum(result.resumed for result in results):
        yield ENGLISH.plain("exam.resumed", number=resumed)
