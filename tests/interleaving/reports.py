"""Whether what the bot said agrees with the host.

A message is read some time after it was written, so it must be true of some moment in between.
"""

import re
from dataclasses import dataclass

from tests.interleaving.history import SLUGS, Read
from tests.interleaving.host import WRITE

_FORWARD = re.compile(r"\w+ \(revision \d+\) (?:is |was )?(done|failed|stopped|interrupted)\.")
_LINE = re.compile(r"Step (\d), \w+ (\w+) edition (\d+)(?: \(\w+\))?: (running|[a-z ]+)")  # or "running for 0:07"
_NO_CLAIM = ("skipped", "left as it is", "outcome unknown", "not repeated")


@dataclass(frozen=True)
class Receipt:
    read: Read
    slug: str
    edition: int
    ending: str  # of a run; "" for an undo, or an undo taken back
    steps: dict[int, str]


def receipts(history):
    for read in history.read:
        if "Approved by" in read.text and (lines := _LINE.findall(read.text)):
            ending = found[1] if (found := _FORWARD.match(read.text)) else ""
            yield Receipt(read, lines[0][1], int(lines[0][2]), ending, {int(line[0]): line[3] for line in lines})


def check_receipts(history):
    """Each receipt is true, and each attempt is on one."""
    reported = set()
    for receipt in receipts(history):
        true_of = [view for view in _views(history, receipt) if _agrees(history, receipt, *view)]
        assert true_of, f"the host does not bear out the receipt at {history.clock(receipt.read.at)}"
        for _, latest in true_of:
            reported |= {latest.get(step) for step, said in receipt.steps.items() if said != "not started"}
    for attempt in history.attempts:
        assert attempt in reported, f"no receipt tells of {attempt} at {history.clock(attempt.began)}"


def check_remarks(history):
    for read in history.read:
        since, wrong = history.written_after(read), f"untrue at {history.clock(read.at)}: {read.text}"
        if found := re.search(r"nothing has run\..*/execute\S* (\w+)", read.text):
            assert not [each for each in history.of(found[1]) if each.began < since], wrong
        if found := re.match(r"(\w+) is not running\.|Nothing is running\.", read.text):
            attempts = history.of(found[1]) if found[1] else history.attempts
            assert not [each for each in attempts if each.began < since and read.at < each.ended], wrong


def check_undos(history):
    """An undo command does not succeed more often than its step was tried."""
    doubts = [(r.slug, r.edition, step) for r in receipts(history) for step, said in r.steps.items() if _in_doubt(said)]
    for key in {(each.slug, each.edition, each.step) for each in history.attempts}:
        same = [each for each in history.attempts if (each.slug, each.edition, each.step) == key]
        undone, tried = sum(each.undo and each.outcome == "ok" for each in same), sum(not each.undo for each in same)
        assert undone <= tried + doubts.count(key), f"{same[0]} was undone {undone} times"


def check_states(history, listing):
    """`listing` is the answer to /plans, once everything has come to rest."""
    for slug in SLUGS:
        state, edition = re.search(rf"{slug} \(([a-z ]+)\): {slug} edition (\d+)", listing).groups()
        attempts = [each for each in history.of(slug) if each.edition == int(edition)]
        told = [each for each in receipts(history) if (each.slug, each.edition) == (slug, int(edition))]
        run = _by_step(_runs(attempts)[-1])
        commands = [each for each in _by_step(attempts).values() if each.step != WRITE]
        skipped = {step for each in told for step, said in each.steps.items() if said == "skipped"}
        written = _is_written(attempts)
        holds = {
            "waiting for approval": not attempts,
            "approved": any("approve" in sent.means and sent.is_about(slug) for sent in history.sent),
            "done": written and all(step in skipped or _outcome(run.get(step)) == "ok" for step in (1, 3)),
            "failed": any(each.ending == "failed" for each in told),
            "stopped": any(each.ending == "stopped" for each in told),
            "interrupted": any(each.ending == "interrupted" for each in told),
            "undone": not written and all(each.undo and each.outcome == "ok" for each in commands),
            "partly undone": any(not each.ending for each in told),
        }
        assert holds.get(state), f"{slug} is said to be {state}"
        if state in ("done", "failed", "stopped", "interrupted") and attempts:
            assert not attempts[-1].undo or any(each.ending for each in told[-1:]), f"{slug} is {state} after an undo"


def _views(history, receipt):
    """What the receipt may be about: the attempts up to a moment, and of those the latest of each step."""
    attempts = [each for each in history.of(receipt.slug) if each.edition == receipt.edition]
    since = history.written_after(receipt.read)
    fewest, most = (sum(each.began < at for each in attempts) for at in (since, receipt.read.at))
    for count in range(fewest, most + 1):
        so_far = attempts[:count]
        yield so_far, {}  # a run that has not touched the host
        if not receipt.ending:
            yield so_far, _by_step(so_far)
            continue
        *earlier, latest = _runs(so_far)
        yield so_far, _by_step(latest)
        for run in earlier:  # one that a crash left behind can be looked into after the next has started
            if any(each.began < crash < each.ended for each in run for crash in history.crashes):
                yield so_far, _by_step(run)


def _agrees(history, receipt, so_far, latest):
    def is_true(step, said):
        attempt, undoing = latest.get(step), not receipt.ending and said != "put back"
        attempt = attempt if attempt and attempt.undo == undoing else None
        outcome = _outcome(attempt) if attempt and attempt.ended < receipt.read.at else ""
        match said:
            case "done" | "undone" | "put back":
                return outcome == "ok"
            case "failed":
                return outcome == "failed"
            case "unchanged":
                return attempt is None and _is_written(so_far)
            case "not started":  # said of a retry too; an attempt that it hides is then on no receipt
                return outcome != "ok" or undoing
            case "stopped":
                return attempt is None or bool(outcome)
            case "running":
                return bool(history.crashes)
        return said in _NO_CLAIM

    whole = receipt.ending != "done" or set(receipt.steps.values()) <= {"done", "unchanged", "skipped"}
    return whole and all(is_true(step, said) for step, said in receipt.steps.items())


def _runs(attempts):
    runs = [[]]
    for attempt in (each for each in attempts if not each.undo):
        runs += [[]] if attempt.step == 1 else []
        runs[-1].append(attempt)
    return runs


def _by_step(attempts):
    return {each.step: each for each in attempts}


def _outcome(attempt):
    return attempt.outcome if attempt else ""


def _is_written(attempts):
    write = _by_step(attempts).get(WRITE)
    return write is not None and not write.undo


def _in_doubt(said):
    return said in ("stopped", "outcome unknown")
