from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import digest_of

ONE, TWO = "# One\n", "# Two\n"


def test_only_a_change_of_text_makes_a_revision(either_database):
    def story(tx):
        first = ledger.move(tx, ledger.record(tx, "p", ONE, "One", author="a", conversation="chat"), State.APPROVED)
        assert ledger.record(tx, "p", "\ufeff# One\r\n", "Other") == first
        second = ledger.record(tx, "p", TWO + "\0", "Two", author="b")
        assert (second.state, second.revision, second.author, second.conversation) == (State.PENDING, 2, "a", "chat")
        assert digest_of(ledger.text_of(tx, "p", 2)) == second.digest

    either_database.blocking(story)


def test_undoing_an_old_run_leaves_a_newer_state_alone(database):
    def state_after_undo(tx, state, text):
        ledger.move(tx, ledger.record(tx, "p", text, ""), state)
        ledger.conclude(tx, "p", 1, State.UNDONE)
        return ledger.get(tx, "p").state

    assert database.blocking(state_after_undo, State.DONE, ONE) is State.UNDONE
    assert database.blocking(state_after_undo, State.APPROVED, ONE) is State.APPROVED
    assert database.blocking(state_after_undo, State.DONE, TWO) is State.DONE


def test_plans_are_found_newest_first(either_database):
    def story(tx):
        ledger.move(tx, ledger.record(tx, "old", ONE, "Old", author="a"), State.APPROVED)
        ledger.record(tx, "new", ONE, "New")
        filters = [{}, {"states": [State.APPROVED]}, {"author": "a"}, {"conversation": "other"}, {"limit": 1}]
        return [[plan.slug for plan in ledger.find(tx, **wanted)] for wanted in filters]

    assert either_database.blocking(story) == [["new", "old"], ["old"], ["old"], [], ["new"]]
