"""Order, gates and undo order, with no host and no database."""

from dataclasses import replace
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.plans.format.plan import Check, Step, Write
from bot.runs import history
from bot.runs.run import Progress, blank_journal
from bot.runs.scheduler import Ask, End, Start, blocks_its_host, choose, decided, following, schedule, stuck, ways_on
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


NAMES = [f"h{number}" for number in range(5)]
FLEET = {"hosts": {name: {"address": "192.0.2.1"} for name in (*NAMES, "lb")}, "groups": {"web": NAMES}}
KINDS = [
    sh("./a", "web", undo="./b"),
    sh("./out", "web", via="lb", undo="./in"),
    Step("Write.", "web", Write("f", "x")),
    sh("systemctl reload shop", "web", reload=True),
    sh("true", "web", wait=5),
    sh("./once", "lb", undo="./back"),
]


@st.composite
def rollouts(draw):
    sizes = draw(st.sampled_from(["", "all", "2", "1,all"]))
    steps = [replace(step, waves=sizes) for step in draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=5))]
    return compiled(*steps, checks=(Check("Gate.", "web", "true"),) * draw(st.integers(0, 2)), **FLEET)


def roll(run, data):
    """As the executor does: each host goes on by itself, and the scheduler is asked when all have come to rest."""
    while isinstance(next_up := schedule(run), Start):
        ahead, blocked = list(next_up.entries), set()
        while ahead:
            entry = ahead.pop(data.draw(st.integers(0, len(ahead) - 1)))
            if entry.task.host in blocked:
                continue
            earlier = [each for each in run.entries[: entry.position] if not each.settled]
            holding = [
                each for each in earlier if each.task.wave < entry.task.wave or each.task.subject == entry.task.subject
            ]
            assert all(entry.task.kind is each.task.kind is Kind.CHECK and each.failed for each in holding)
            assert not any(each.in_doubt and each.task.host == entry.task.host for each in run.entries)
            ended = replace(entry.afresh(), progress=data.draw(outcomes), tries=entry.tries + 1)
            blocked |= {ended.task.host} if blocks_its_host(ended) else set()
            ahead += filter(None, [following(run := run.having(ended), ended)])
    return run, next_up


@given(rollouts(), st.data())
def test_a_rollout_keeps_its_order_and_repeats_only_what_a_person_was_asked_about(spec, data):
    run = unstarted(spec)
    for _ in range(8):
        run, end = roll(run, data)
        if end == End("done"):
            break
        choice = data.draw(st.sampled_from([way for way in ways_on(run) if way not in ("undo", "leave")]))
        before, run = run, run.having(*map(decided, choose(run, choice)))
        again = [
            old
            for old, new in zip(before.steps, run.steps, strict=True)
            if old.tries and new.progress == "waiting" != old.progress
        ]
        for old in (each for each in again if each.task.kind is not Kind.WAIT):
            assert choice == "retry" and old in stuck(before)
            assert old.failed or "look" in ways_on(before)


@given(rollouts())
def test_an_undo_takes_no_more_hosts_at_once_than_the_rollout_did_and_leaves_nothing_out(spec):
    run = unstarted(spec)
    run = run.having(*(replace(entry, progress=Progress.DONE, tries=1) for entry in run.entries))
    tasks = [task for task in history.undo_tasks([], run) if task.kind is not Kind.WAIT]
    assert sorted(task.source for task in tasks) == [
        each.position for each in run.steps if each.task.kind is not Kind.WAIT
    ]
    assert [task.wave for task in tasks] == sorted(task.wave for task in tasks)
    for _, wave in groupby(tasks, lambda task: task.wave):
        assert len({spec.tasks[task.source].wave for task in wave}) == 1


def test_reloads_that_wait_for_a_stage_of_all_hosts_at_once_still_go_wave_by_wave():
    steps = replace(KINDS[2], waves="all"), KINDS[5], replace(KINDS[3], waves="1,2")
    run = unstarted(compiled(*steps, **FLEET))
    tasks = history.undo_tasks(
        [], run.having(*(replace(each, progress=Progress.DONE, tries=1) for each in run.entries))
    )
    waves = [[task.number for task in wave] for _, wave in groupby(tasks, lambda task: task.wave)]
    assert waves == [[2], [1] * 5, [3, 3], [3, 3], [3]]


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


OUT = sh("./out {{host:name}}", "web", via="lb", undo="./in {{host:name}}")
IN = sh(OUT.undo, "web", via="lb", undo=OUT.command)
WRITE, RESTART, WAIT, ELSEWHERE = KINDS[2:]


def fleet_undo(*steps, reached=None):
    run = unstarted(compiled(*steps, **FLEET))
    run = run.having(*(replace(entry, progress=Progress.DONE, tries=1) for entry in run.entries[:reached]))
    return history.undo_tasks([], run)


@pytest.mark.parametrize(
    ("steps", "order"),
    [
        ([WRITE, ELSEWHERE, OUT, RESTART, WAIT, IN], [1, 6, 4, 5, 3]),
        ([WRITE, OUT, RESTART, RESTART, IN], [1, 5, 3, 4, 2]),
        ([WRITE, ELSEWHERE, replace(OUT, via=""), RESTART, replace(IN, via="")], [1, 5, 4, 3]),
        ([OUT, WRITE, RESTART, IN], [4, 2, 3, 1]),
        ([OUT, RESTART, IN], [3, 2, 1]),
        ([WRITE, OUT, RESTART, replace(IN, undo="./other")], [4, 3, 2, 1]),
        ([WRITE, OUT, KINDS[0], RESTART, IN], [5, 4, 3, 2, 1]),
    ],
)
def test_a_restart_waits_for_its_file_together_with_the_steps_that_take_its_host_out_and_back(steps, order):
    tasks = fleet_undo(*steps)
    assert all([task.number for task in tasks if task.subject == name] == order for name in NAMES)
    assert bool(early_reloads(tasks)) == (steps[0] is WRITE and order[-1] == 1)


def test_a_host_whose_restart_failed_gets_its_file_and_is_back_before_the_next_leaves():
    tasks = fleet_undo(WRITE, ELSEWHERE, OUT, RESTART, IN, reached=11)
    assert [task.number for task in tasks[:6]] == [2, 1, 1, 1, 1, 1]
    assert [(task.subject, task.number) for task in tasks[6:]] == [
        ("h1", 4),
        ("h1", 3),
        ("h0", 5),
        ("h0", 4),
        ("h0", 3),
    ]


def test_a_proxys_reload_waits_for_what_a_rollout_wrote_there_or_is_pointed_out():
    write, reload = replace(WRITE, via="lb"), replace(RESTART, host="lb")
    assert [task.number for task in fleet_undo(write, reload)] == [1] * 5 + [2]
    assert not early_reloads(fleet_undo(write, reload))
    assert {
        task.number for task in early_reloads(fleet_undo(replace(WRITE, host="lb"), replace(RESTART, via="lb")))
    } == {2}


def test_another_services_reload_does_not_hide_an_early_one():
    other = sh("systemctl reload other", "a", reload=True)
    assert [task.number for task in early_reloads(undo_of(FILE, other, sh("./a", "a", undo="./b"), RELOAD))] == [4]
    assert not early_reloads(undo_of(FILE, other, FILE, RELOAD))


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
