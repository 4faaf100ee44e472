"""Order, gates and undo order, with no host and no database."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.plans.format.plan import Step, Write
from bot.runs import history
from bot.runs.run import Progress, blank_journal
from bot.runs.scheduler import Ask, End, Start, choose, decided, schedule, ways_on
from bot.runs.scheduler import asked as scheduler_asked
from bot.runs.spec import Changes, Kind, Spec, Task
from bot.runs.undo_order import early_reloads, undo_order
from tests.runs.rig import compiled, sh, unstarted

hosts = st.sampled_from("abc")
outcomes = st.sampled_from([Progress.DONE] * 5 + [Progress.UNCHANGED, Progress.FAILED, Progress.UNKNOWN])


@st.composite
def specs(draw):
    waves = draw(
        st.lists(
            st.lists(st.tuples(hosts, st.sampled_from([Kind.COMMAND] * 3 + [Kind.CHECK])), min_size=1, max_size=4),
            min_size=1,
            max_size=4,
        )
    )
    placed = [
        (wave, host, kind)
        for wave, each in enumerate(waves)
        for host, kind in sorted(each, key=lambda pair: pair[1] is Kind.CHECK)
    ]
    return Spec(
        "p", "", "", tuple(Task(kind, n, sh("x", host), 9, wave) for n, (wave, host, kind) in enumerate(placed))
    )


def play(run, data):
    """Carry out what the scheduler allows, with outcomes and their order drawn at random."""
    working = []
    while isinstance(next_up := schedule(run), Start) or working:
        for entry in next_up.entries if isinstance(next_up, Start) else ():
            earlier = [each for each in run.entries[: entry.position] if not each.settled]
            holding = [
                each for each in earlier if each.task.host == entry.task.host or each.task.wave < entry.task.wave
            ]
            assert entry.progress is Progress.WAITING
            assert all(entry.task.kind is each.task.kind is Kind.CHECK and each.failed for each in holding)
            working.append(replace(entry.afresh(), progress=Progress.RUNNING, tries=entry.tries + 1))
            run = run.having(working[-1])
        ended = working.pop(data.draw(st.integers(0, len(working) - 1)))
        run = run.having(replace(ended, progress=data.draw(outcomes)))
    return run, next_up


@given(specs(), st.data())
def test_nothing_starts_before_what_it_follows_or_twice_unless_a_person_retries(spec, data):
    run, retries = unstarted(spec), 0
    for _ in range(6):
        run, end = play(run, data)
        assert (end == End("done")) == all(entry.settled for entry in run.entries)
        assert all(entry.tries <= 1 + retries for entry in run.entries)
        if end == End("done"):
            break
        choice = data.draw(st.sampled_from([way for way in ways_on(run) if way not in ("undo", "leave")]))
        retries += choice == "retry"
        run = run.having(*map(decided, choose(run, choice)))


@given(specs())
def test_step_by_step_starts_no_step_without_its_own_yes(spec):
    run, asked = replace(unstarted(spec), review=True), set()
    while not isinstance(next_up := schedule(run), End):
        if isinstance(next_up, Ask):
            asked |= {each.position for each in scheduler_asked(run)}
            run = run.having(*(replace(each, decision="step") for each in scheduler_asked(run)))
            continue
        assert all(entry.position in asked or entry.task.kind is Kind.CHECK for entry in next_up.entries)
        run = run.having(*(replace(entry, progress=Progress.DONE) for entry in next_up.entries))


@given(st.lists(st.tuples(hosts, st.sampled_from([Changes.FILES, Changes.RELOAD, Changes.ANYTHING])), max_size=9))
def test_undo_is_strict_reverse_but_for_reloads_and_they_pass_only_files_and_reloads_of_their_host(kinds):
    backwards = [Task(Kind.COMMAND, n, sh("x", host), 9, changes=changes) for n, (host, changes) in enumerate(kinds)]
    ordered = undo_order(backwards)
    others = [task.number for task in ordered if task.changes is not Changes.RELOAD]
    assert others == sorted(others) and sorted(task.number for task in ordered) == list(range(len(kinds)))
    for host in "abc":
        was, now = ([task for task in tasks if task.host == host] for tasks in (backwards, ordered))
        fixed = [
            [(at, task.number) for at, task in enumerate(each) if task.changes is Changes.ANYTHING]
            for each in (was, now)
        ]
        assert fixed[0] == fixed[1]


def undo_of(*steps):
    run = unstarted(compiled(*steps))
    run = run.having(*(replace(entry, progress=Progress.DONE, tries=1) for entry in blank_journal(run.spec)))
    return history.undo_tasks([], run)


FILE = Step("Write.", "a", Write("f", "x"))
RELOAD = sh("sudo systemctl reload shop", "a", undo="sudo nginx -t && sudo systemctl reload shop")
HEALTH = Step("Switch.", "a", Write("health", "x"))
DRAIN = sh("sed -i s/up/down/ health", "a", undo="sed -i s/down/up/ health")
ENABLE = sh(DRAIN.undo, "a", undo=DRAIN.action.command)


@pytest.mark.parametrize(
    ("steps", "order"),
    [
        ([FILE, FILE, RELOAD], [2, 1, 3]),
        ([FILE, RELOAD, FILE, RELOAD], [3, 4, 1, 2]),
        ([FILE, sh("nginx -t", "a"), RELOAD], [1, 3]),
        ([FILE, sh("systemctl daemon-reload", "a", reload=True), RELOAD], [1, 2, 3]),
        ([replace(FILE, host="b"), RELOAD], [2, 1]),
        ([FILE, sh("./up", "a", undo="./down && systemctl restart shop")], [2, 1]),
        ([FILE, sh("./migrate", "a", undo="./migrate --back"), RELOAD], [3, 2, 1]),
        ([sh("ln -sf v2 now", "a", undo="ln -sf v1 now"), RELOAD], [1, 2]),
        ([DRAIN, FILE, RELOAD, ENABLE], [4, 2, 3, 1]),
        ([HEALTH, FILE, RELOAD, HEALTH], [4, 2, 3, 1]),
        ([FILE, RELOAD, FILE], [3, 1, 2]),
        ([FILE, sh("nft -f v2", "a", undo="nft -f v1"), sh("nft -f v3", "a", undo="nft -f v2")], [3, 2, 1]),
    ],
)
def test_a_pure_reload_waits_for_the_files_just_before_it_and_no_longer(steps, order):
    assert [task.number for task in undo_of(*steps)] == order


def test_a_reload_that_could_not_wait_for_its_file_is_pointed_out():
    assert not early_reloads(undo_of(FILE, RELOAD))
    assert [task.number for task in early_reloads(undo_of(FILE, sh("./a", "a", undo="./b"), RELOAD))] == [3]
    assert [task.number for task in early_reloads(undo_of(FILE, sh("./a", "a", undo="./b"), FILE, RELOAD))] == [4]
    assert not early_reloads(undo_of(DRAIN, FILE, RELOAD, ENABLE))


@pytest.mark.parametrize("command", ["sudo nginx -t", "cd /srv && /usr/sbin/sshd -t -f conf 2>&1", "sleep 1\ntrue"])
def test_a_config_test_changes_nothing(command):
    assert compiled(sh(command)).tasks[0].changes is Changes.NOTHING


@pytest.mark.parametrize("command", ["PATH=/srv cat a", "LD_PRELOAD=b.so nginx -t", "flock l cat a", "cat a 1<>b"])
def test_a_variable_wrapper_or_redirection_may_make_it_a_change(command):
    assert compiled(sh(command)).tasks[0].changes is Changes.ANYTHING
