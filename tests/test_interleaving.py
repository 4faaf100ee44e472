"""People approve, run, stop, edit and undo across each other while the bot crashes, and the host has the last word.

INTERLEAVING_SEEDS=100-120 runs other seeds, and `-rP` shows how often each action met a working run. A seed fixes
the choices but not their timing, so a failure is not shrunk: it comes with all that was said and done, in order.
"""

import os
from collections import Counter
from random import Random

import pytest

from tests.interleaving import consent, reports
from tests.interleaving.history import APPROVERS, SLUGS
from tests.interleaving.moves import STORIES, Moves
from tests.interleaving.scene import Scene

FIRST, _, LAST = os.environ.get("INTERLEAVING_SEEDS", "0").partition("-")
ACTIONS = {"approve", "run", "stop", "save", "edit", "undo", "crash", "remove"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("where", ["local", "two_person"])
@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.sampled(one_in=2)
async def test_only_what_was_approved_runs_and_every_report_is_true(bot, web1, where, seed):
    scene = Scene(bot, {} if where == "local" else {"web1": web1["web1"] | {"two_person": True}})
    try:
        await Moves(scene, Random(f"{where} {seed}")).play(STORIES)
        scene.say("", APPROVERS[0], APPROVERS[0], "/plans")
        await scene.wait("quiet")
    finally:
        scene.host.gate("hold", ())
        await scene.stop()
    history = scene.so_far()
    try:
        consent.check_approvals(history)
        consent.check_stops(history)
        reports.check_receipts(history)
        reports.check_remarks(history)
        reports.check_undos(history)
        reports.check_states(history, bot.chat(APPROVERS[0]).last.text)
    except AssertionError as error:
        error.add_note(str(history))
        raise

    working = [(group[0].began, group[-1].ended) for slug in SLUGS for group in consent.stretches(history, slug)]
    in_mid_run = Counter(action for at, action in history.actions if any(start < at < end for start, end in working))
    outcomes = Counter(f"{'undo ' * each.undo}{each.outcome}" for each in history.attempts)
    endings = Counter(receipt.ending or "undo" for receipt in reports.receipts(history))
    print("actions:", dict(Counter(action for _, action in history.actions)))
    print("in mid-run:", dict(in_mid_run), "\nsteps:", dict(outcomes), "\nreceipts:", dict(endings))
    # The stories hold a step at a gate, so this much comes up whatever the timing.
    assert set(in_mid_run) >= ACTIONS
    assert set(outcomes) >= {"ok", "failed", "undo ok"}
    assert set(endings) >= {"done", "failed", "stopped", "interrupted", "undo"}
