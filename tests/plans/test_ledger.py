import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy import create_engine

from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import digest_of
from bot.store import audit
from bot.store.schema import metadata

ONE, TWO = "# One\n", "# Two\n"


def approved(tx, text=ONE, person="a", slug="p"):
    plan = ledger.record(tx, slug, text, "Title", author="a", conversation="chat")
    ledger.mark_shown(tx, slug, plan.digest)
    return ledger.approve(tx, slug, plan.digest, person, "chat")


def refusal(work, *arguments, **options):
    with pytest.raises(Problem) as raised:
        work(*arguments, **options)
    return raised.value.phrase.key


def test_a_plan_goes_from_pending_to_undone_and_all_is_logged(either_database):
    def story(tx):
        digest = approved(tx).digest
        assert ledger.spend(tx, "p", digest) == ledger.Permit("p", 1, digest, ONE, ("a",))
        assert refusal(ledger.spend, tx, "p", digest) == "plans.already_running"
        assert refusal(ledger.record, tx, "p", TWO, "Two") == "plans.changed_while_running"
        assert ledger.conclude(tx, "p", 1, State.FAILED).state is State.FAILED
        assert refusal(ledger.spend, tx, "p", digest) == "plans.not_approved"
        assert ledger.resume(tx, "p", digest, "b").approvers == ("b",)
        ledger.conclude(tx, "p", 1, State.DONE)
        assert refusal(ledger.resume, tx, "p", digest, "b") == "plans.wrong_state"
        ledger.conclude(tx, "p", 1, State.UNDONE)
        return [(entry["event"], entry["person"]) for entry in audit.entries(tx, plan="p")]

    assert either_database.blocking(story) == [
        ("created", "a"),
        *(("approved", "a"), ("run_started", "a"), ("run_ended", "")),
        *(("approved", "b"), ("run_started", "b"), ("run_ended", "")),
        ("undone", ""),
    ]


def test_a_change_voids_approvals_even_when_changed_back(either_database):
    def story(tx):
        first = approved(tx)
        assert ledger.record(tx, "p", "\ufeff# One\r\n", "Other") == first
        second = ledger.record(tx, "p", TWO + "\0", "Two", author="b")
        assert (second.state, second.revision, second.author, second.conversation) == (State.PENDING, 2, "a", "chat")
        assert digest_of(ledger.text_of(tx, "p", 2)) == second.digest
        assert refusal(ledger.approve, tx, "p", first.digest, "a", "") == "plans.changed"
        ledger.record(tx, "p", ONE, "One")
        assert (ledger.approvers(tx, "p"), ledger.last_shown(tx, "p")) == ((), 1)
        assert refusal(ledger.approve, tx, "p", first.digest, "a", "") == "plans.not_shown"

    either_database.blocking(story)


def test_two_approvals_must_come_from_two_people(either_database):
    def story(tx):
        digest = approved(tx).digest
        approved(tx)
        assert refusal(ledger.spend, tx, "p", digest, needed=2) == "plans.more_approvers"
        approved(tx, person="b")
        assert ledger.spend(tx, "p", digest, needed=2).approvers == ("a", "b")

    either_database.blocking(story)


def test_undoing_an_old_run_leaves_a_newer_state_alone(database):
    def story(tx):
        ledger.spend(tx, "p", approved(tx).digest)
        ledger.conclude(tx, "p", 1, State.DONE)
        approved(tx)
        assert ledger.conclude(tx, "p", 1, State.UNDONE).state is State.APPROVED
        ledger.record(tx, "p", TWO, "Two")
        assert ledger.conclude(tx, "p", 1, State.DONE).state is State.PENDING
        assert refusal(ledger.conclude, tx, "p", 2, State.DONE) == "plans.wrong_state"

    database.blocking(story)


def test_plans_are_found_newest_first(either_database):
    def story(tx):
        approved(tx, slug="old")
        ledger.record(tx, "new", ONE, "New")
        filters = [{}, {"states": [State.APPROVED]}, {"author": "a"}, {"conversation": "other"}, {"limit": 1}]
        return [[plan.slug for plan in ledger.find(tx, **wanted)] for wanted in filters]

    assert either_database.blocking(story) == [["new", "old"], ["old"], ["old"], [], ["new"]]


texts, people = st.sampled_from([ONE, ONE, ONE, TWO]), st.sampled_from(["a", "b", ""])


class AnyOrderOfMoves(RuleBasedStateMachine):
    """Keeps its own account of who agreed to what, and holds every run against it."""

    def __init__(self, tx, runs):
        super().__init__()
        self.tx, self.runs = tx, runs
        ledger.record(tx, "p", ONE, "")
        self.text, self.seen, self.agreed, self.ran, self.running = ONE, False, set(), False, False

    def teardown(self):
        self.tx.rollback()

    def attempt(self, move, *arguments, **options):
        try:
            return move(self.tx, "p", *arguments, **options)
        except Problem:
            return None

    @rule(text=texts)
    def edit(self, text):
        if self.attempt(ledger.record, text, "") and text != self.text:
            assert not self.running
            self.text, self.seen, self.agreed, self.ran = text, False, set(), False

    @rule(text=texts)
    def show(self, text):
        self.attempt(ledger.mark_shown, digest_of(text))
        self.seen |= text == self.text

    @rule(text=texts, person=people, from_a_card=st.booleans())
    def approve(self, text, person, from_a_card):
        if from_a_card:
            self.show(text)
        if self.attempt(ledger.approve, digest_of(text), person, ""):
            assert person and text == self.text and self.seen
            self.agreed.add(person)

    @rule(person=people, needed=st.integers(1, 2))
    def run_from_the_card(self, person, needed):
        self.approve(self.text, person, from_a_card=True)
        self.spend(self.text, needed)

    @rule()
    def reject(self):
        if self.attempt(ledger.reject, "a"):
            self.agreed = set()

    @rule(text=texts, needed=st.integers(0, 2))
    def spend(self, text, needed):
        if permit := self.attempt(ledger.spend, digest_of(text), needed=needed):
            assert len(self.agreed) >= max(needed, 1) and sorted(permit.approvers) == sorted(self.agreed)
            self.start(permit, text)

    @rule(text=texts, person=people)
    def resume(self, text, person):
        if permit := self.attempt(ledger.resume, digest_of(text), person):
            assert person and self.ran
            self.start(permit, text)

    def start(self, permit, text):
        assert permit.text == text == self.text and not self.running
        self.agreed, self.ran, self.running = set(), True, True
        self.runs.append(permit)

    @rule(behind=st.sampled_from([0, 0, 1]), state=st.sampled_from(State))
    def conclude(self, behind, state):
        if self.attempt(ledger.conclude, ledger.get(self.tx, "p").revision - behind, state) and not behind:
            self.running = False

    @invariant()
    def only_a_permit_makes_it_run(self):
        assert (ledger.get(self.tx, "p").state is State.RUNNING) == self.running


def test_no_path_leads_to_a_run_without_a_persons_approval_of_that_text():
    runs = []
    with create_engine("sqlite://").connect() as tx:
        metadata.create_all(tx)
        tx.commit()
        limits = settings(max_examples=70, stateful_step_count=40)
        run_state_machine_as_test(lambda: AnyOrderOfMoves(tx, runs), settings=limits)
    assert len(runs) > 10
