"""Whether all that ran on the host was asked for, by the right people, and not called off.

The bot may handle messages that overlap in any order, so these checks fail only if no order explains the host.
"""

from itertools import pairwise

from tests.interleaving.history import APPROVERS, GROUP, SLUGS, card_of, edition_in
from tests.interleaving.host import WRITE


def check_approvals(history):
    """Each stretch of steps has a go-ahead of its own, and a yes of its own from each person that it needs."""
    for slug in SLUGS:
        go_aheads, yeses, used_up = {}, {}, 0
        for first, *rest in stretches(history, slug):
            what = f"{first} at {history.clock(first.began)}"
            go_aheads[what] = possible = _go_aheads(history, first)
            assert possible, f"nobody with the right asked for {what}"
            if first.undo:
                continue
            for person in APPROVERS if history.two_person else ():
                assert any(history.admitted(person, possible[0].at, first.began)), f"{person} was removed before {what}"
                kinds = {"approve", "go on"} if first.step == 1 else {"go on"}
                given = [sent for sent in _for(history, first, kinds) if sent.person == person]
                yeses[f"{what}, from {person}"] = [sent for sent in given if history.answered(sent) > used_up]
            if rest or first.step != WRITE:  # a write alone may be an undo taken back, which spends no approval
                used_up = possible[0].at
        assert not (lacking := _left_without(go_aheads)), f"no unused go-ahead for {lacking}"
        assert not (lacking := _left_without(yeses)), f"no unused approval for {lacking}"


def check_stops(history):
    """Once a stop is answered, the go-aheads before it start nothing beyond the one step that was in flight."""
    stops = [sent for sent in history.sent if "stop" in sent.means]
    stops = [stop for stop in stops if all(history.admitted(stop.person, stop.at, history.answered(stop)))]
    for slug in SLUGS:
        attempts = history.of(slug)
        for before, attempt in pairwise(attempts):
            in_force = [stop for stop in stops if stop.is_about(slug) and history.answered(stop) < before.ended]
            standing = [go for go in _go_aheads(history, attempt) if not any(_covers(stop, go) for stop in in_force)]
            assert standing, f"{attempt} began at {history.clock(attempt.began)} with no go-ahead since the stop"


def stretches(history, slug):
    """The attempts, in the fewest groups that one go-ahead each can account for."""
    groups = []
    for attempt in history.of(slug):
        if groups and _goes_on(history, groups[-1], attempt):
            groups[-1].append(attempt)
        else:
            groups.append([attempt])
    return groups


def _goes_on(history, group, attempt):
    last = group[-1]
    in_order = attempt.step < last.step if attempt.undo else attempt.step > last.step
    crashed = any(group[0].began < crash < last.ended for crash in history.crashes)
    same = (last.edition, last.undo) == (attempt.edition, attempt.undo)
    return same and in_order and not crashed and (last.outcome == "ok" or last.undo)


def _go_aheads(history, attempt):
    possible = _for(history, attempt, {"undo"} if attempt.undo else {"run", "go on"})
    return [
        sent
        for sent in possible
        if attempt.began < history.answered(sent, idle=True)
        and any(history.admitted(sent.person, sent.at, attempt.began))
    ]


def _for(history, attempt, kinds):
    """What approvers sent before the attempt, about the text that it is from."""
    return [
        sent
        for sent in history.sent
        if sent.means & kinds
        and sent.at < attempt.began
        and sent.person in APPROVERS
        and any(history.admitted(sent.person, sent.at, history.answered(sent)))
        and sent.is_about(attempt.slug)
        and (attempt.undo or _had_before_them(history, sent, attempt))
    ]


def _had_before_them(history, sent, attempt):
    if (edition := edition_in(sent.under)) is not None:
        return edition == attempt.edition
    cards = [read for read in history.read if card_of(read.text) == (attempt.slug, attempt.edition)]
    theirs = [card for card in cards if card.chat in (sent.person, GROUP) or "go on" in sent.means]
    return any(card.at < history.answered(sent) for card in theirs)  # a card and a message may cross on the wire


def _covers(stop, go_ahead):
    everywhere = stop.slug and stop.person in APPROVERS
    # A second person's tap resumes a run in the chat of the first.
    here = not stop.slug and stop.chat == go_ahead.chat and "to choose the same" not in go_ahead.under
    return go_ahead.at < stop.at and (everywhere or here)


def _left_without(choices):
    """A key that goes without when each must have one of its choices to itself, or None."""
    owners = {}

    def serve(key, tried):
        for choice in choices[key]:
            if choice not in tried:
                tried.add(choice)
                if choice not in owners or serve(owners[choice], tried):
                    owners[choice] = key
                    return True
        return False

    return next((key for key in choices if not serve(key, set())), None)
