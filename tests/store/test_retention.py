import time

import pytest
from sqlalchemy import select

from bot.bus import jobs, questions
from bot.domain.chat import Address
from bot.domain.transcript import Message, Role, ToolCall, Usage
from bot.plans import ledger
from bot.store import audit, retention, spending, subagents, transcripts
from bot.store.subagents import State
from bot.store.tables import slots

HERE, DAY = Address("telegram", "1"), 86400
CALL = Message(Role.ASSISTANT, calls=(ToolCall("c", "read_file", "{}"),))
TURN = Message(Role.USER, "hi"), CALL, Message(Role.TOOL, "x", call_id="c"), Message(Role.ASSISTANT, "done")


@pytest.mark.parametrize("batch", [3, 200])
async def test_old_turns_go_whole_and_a_session_that_waits_stays(either_database, monkeypatch, batch):
    monkeypatch.setattr(retention, "BATCH", batch)
    do = either_database.do
    for session in ("mixed", "old", "waiting"):
        await do(transcripts.begin, session, HERE, session)
        await do(transcripts.append, session, *TURN, *TURN[: 4 if session == "old" else 2])
    await do(transcripts.post_mail, "old", "news")
    await do(questions.ask, HERE, "permission", "?", [], subject={"turn": {"session": "waiting"}})
    line = time.time()
    await do(transcripts.append, "mixed", *TURN[2:])
    await retention.apply(either_database, line + 30 * DAY, 30)
    assert (await do(transcripts.read, "mixed")).messages == TURN
    assert (await do(transcripts.read, "waiting")).messages == TURN[:2]
    assert {session.id for session in await do(transcripts.listed, HERE)} == {"mixed", "waiting"}
    assert not await do(transcripts.waiting_mail, "old") and not await do(transcripts.last, "old")


async def test_what_is_settled_goes_and_the_record_stays(either_database):
    def fill(tx):
        ledger.record(tx, "p", "text", "Title")
        jobs.first_sight(tx, "key")
        spending.add(tx, Usage(1, 1), task="t", session="s", person="p")
        for name in ("working", "done"):
            subagents.add(tx, name, HERE, "t", "brief", False, {})
        subagents.advance(tx, "done", (State.WORKING,), State.DONE)
        asked = [questions.ask(tx, HERE, kind, "?", [], topic="p") for kind in ("plan", "plan", "offer", "offer")]
        for question in asked:
            tx.execute(slots.insert().values(conversation=HERE.key, slot=question.slot, sent_at=time.time()))
        for question in asked[:3]:
            questions.close(tx, question)
        return asked

    def check(tx):
        assert [bool(questions.get(tx, each.id)) for each in asked] == [False, True, False, True]
        assert tx.scalars(select(slots.c.slot)).all() == [asked[3].slot]
        assert subagents.get(tx, "working") and not subagents.get(tx, "done")
        assert jobs.first_sight(tx, "key") and not spending.on_task(tx, "t").tokens
        assert ledger.get(tx, "p") and audit.entries(tx)

    asked = await either_database.do(fill)
    await retention.apply(either_database, time.time() + 6 * DAY, 30)
    assert not await either_database.do(jobs.first_sight, "key")
    await retention.apply(either_database, time.time() + 31 * DAY, 30)
    await either_database.do(check)
