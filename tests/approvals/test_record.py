import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy import create_engine

from bot.approvals import record
from bot.approvals.rights import Actor, Person
from bot.bus import questions
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import digest_of
from bot.store import audit
from bot.store.schema import metadata

ONE, TWO = "# One\n", "# Two\n"


def actor(person):
    return Actor(Person(person), Address("telegram", person), "en", 0, 0)


def show(tx, person, text):
    ledger.mark_shown(tx, "p", digest_of(text))
    questions.ask(tx, actor(person).address, record.CARD, "Card", [], topic="p", subject={"digest": digest_of(text)})


def approve(tx, person, text):
    record.approve(tx, actor(person), ledger.idle(tx, "p", digest_of(text)), digest_of(text))


def spend(tx, text, needed=1):
    plan = ledger.idle(tx, "p", digest_of(text))
    record.spend(tx, plan, people := record.approvers(tx, plan, plan.digest), needed, set())
    return people


def resume(tx, person, text):
    record.resume(tx, ledger.idle(tx, "p", digest_of(text)), digest_of(text), [person], set())


def refusal(work, *arguments):
    with pytest.raises(Problem) as raised:
        work(*arguments)
    return raised.value.phrase.key


def test_an_approval_is_spent_once_and_all_is_logged(either_database):
    def story(tx):
        ledger.record(tx, "p", ONE, "One", author="a")
        show(tx, "a", ONE)
        approve(tx, "a", ONE)
        approve(tx, "a", ONE)
        assert refusal(spend, tx, ONE, 2) == "plans.more_approvers"
        assert spend(tx, ONE) == ["a"]
        assert refusal(spend, tx, ONE) == "plans.already_running"
        assert refusal(ledger.record, tx, "p", TWO, "Two") == "plans.changed_while_running"
        ledger.conclude(tx, "p", 1, State.FAILED)
        assert refusal(spend, tx, ONE) == "plans.not_approved"
        resume(tx, "b", ONE)
        ledger.conclude(tx, "p", 1, State.DONE)
        assert refusal(resume, tx, "b", ONE) == "plans.wrong_state"
        return [(entry["event"], entry["person"]) for entry in audit.entries(tx, plan="p")]

    events = [("created", "a"), ("approved", "a"), ("run_started", "a"), ("approved", "b"), ("run_started", "b")]
    assert either_database.blocking(story) == events


def test_an_approval_names_one_spec_of_one_revision(either_database):
    def story(tx):
        plan = ledger.record(tx, "p", ONE, "One")
        show(tx, "a", ONE)
        approve(tx, "a", ONE)
        assert record.approvers(tx, plan, "the same text on other hosts") == []
        ledger.record(tx, "p", TWO, "Two")
        assert refusal(approve, tx, "a", ONE) == "plans.changed"
        assert record.approvers(tx, ledger.record(tx, "p", ONE, "One"), plan.digest) == []
        assert refusal(approve, tx, "a", ONE) == "plans.not_shown"

    either_database.blocking(story)


def test_a_card_of_an_earlier_text_is_no_sight_of_the_present_one(database):
    def story(tx):
        for person, text in (("a", ONE), ("b", TWO)):
            ledger.record(tx, "p", text, "")
            show(tx, person, text)
        return refusal(approve, tx, "a", TWO)

    assert database.blocking(story) == "plans.not_shown"


def test_the_latest_writer_is_found_behind_a_long_history(database):
    def story(tx):
        ledger.record(tx, "p", ONE, "One", author="a")
        ledger.record(tx, "p", TWO, "Two", author="a")
        for _ in range(1001):
            audit.append(tx, "verify_started", plan="p")
        plan = ledger.record(tx, "p", ONE, "One", author="b")
        ledger.mark_shown(tx, "p", plan.digest)
        return [record.has_seen(tx, actor(person), plan, plan.digest) for person in "ab"]

    assert database.blocking(story) == [False, True]


texts, people = st.sampled_from([ONE, ONE, ONE, TWO]), st.sampled_from("ab")


class AnyOrderOfMoves(RuleBasedStateMachine):
    """Keeps its own account of who agreed to what, and holds every run against it."""

    def __init__(self, tx, runs):
        super().__init__()
        self.tx, self.runs = tx, runs
        ledger.record(tx, "p", ONE, "")
        self.text, self.seen, self.agreed, self.ran, self.running = ONE, {}, set(), False, False

    def teardown(self):
        self.tx.rollback()

    def attempt(self, move, *arguments):
        try:
            return move(self.tx, *arguments) or True
        except Problem:
            return False

    @rule(text=texts)
    def edit(self, text):
        if self.attempt(ledger.record, "p", text, "") and text != self.text:
            assert not self.running
            self.text, self.agreed, self.ran = text, set(), False

    @rule(person=people)
    def show(self, person):
        show(self.tx, person, self.text)
        self.seen[person] = self.text

    @rule(text=texts, person=people)
    def approve(self, text, person):
        if self.attempt(approve, person, text):
            assert text == self.text == self.seen[person]
            self.agreed.add(person)

    @rule(person=people, needed=st.integers(1, 2))
    def run_from_the_card(self, person, needed):
        self.show(person)
        self.approve(self.text, person)
        self.spend(self.text, needed)

    @rule()
    def reject(self):
        if self.attempt(record.reject, ledger.get(self.tx, "p"), "a"):
            self.agreed = set()

    @rule(text=texts, needed=st.integers(0, 2))
    def spend(self, text, needed):
        if approvers := self.attempt(spend, text, needed):
            assert len(self.agreed) >= max(needed, 1) and sorted(approvers) == sorted(self.agreed)
            self.start(text)

    @rule(text=texts, person=people)
    def resume(self, text, person):
        if self.attempt(resume, person, text):
            assert self.ran
            self.start(text)

    def start(self, text):
        assert text == self.text and not self.running
        self.agreed, self.ran, self.running = set(), True, True
        self.runs.append(text)

    @rule(behind=st.sampled_from([0, 0, 1]), state=st.sampled_from([State.DONE, State.FAILED, State.UNDONE]))
    def conclude(self, behind, state):
        ledger.conclude(self.tx, "p", ledger.get(self.tx, "p").revision - behind, state)
        self.running &= bool(behind)

    @invariant()
    def only_spending_makes_it_run(self):
        assert (ledger.get(self.tx, "p").state is State.RUNNING) == self.running


def test_no_path_leads_to_a_run_without_a_persons_approval_of_that_text():
    runs = []
    with create_engine("sqlite://").connect() as tx:
        metadata.create_all(tx)
        tx.commit()
        limits = settings(max_examples=70, stateful_step_count=40)
        run_state_machine_as_test(lambda: AnyOrderOfMoves(tx, runs), settings=limits)
    assert len(runs) > 10
