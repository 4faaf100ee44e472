"""SIGKILL at every write to the journal of a rollout in three waves, and of its undo."""

import asyncio
import itertools
import multiprocessing
import signal

import pytest

from bot.plans.format.plan import Check, Edit, Step
from bot.runs import journal
from bot.runs.spec import Kind
from tests.fakes.fleet import fleet
from tests.runs import dying
from tests.runs.rig import Rig, lines, sh

pytestmark = pytest.mark.timeout(900)  # each test kills some twenty bots, one after another

HOSTS = ("web1", "web2", "web3", "web4")
SPARED = "web4"  # from the edit, by its `unless`
STEPS = (
    sh("echo out >> {{host:dir}}/log", "web", via="lb1", waves="1,2", undo="echo in >> {{host:dir}}/log"),
    sh("echo $$ | tee -a {{host:dir}}/made", "web", save="made", undo="echo {{output:made}} >> {{host:dir}}/unmade"),
    # It would match a second time too.
    Step("Edit.", "web", Edit("{{host:dir}}/conf", "start", "start\n{{output:made}}"), unless="ls {{host:dir}}/spare"),
)
GATE = Check("It has its own value.", "web", "grep -x {{output:made}} {{host:dir}}/conf || ls {{host:dir}}/spare")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(dying.PRELOADED)
    return context


class Trial:
    """One rollout, on hosts and with a database of its own."""

    def __init__(self, folder, server, hosts):
        hosts.mkdir()
        self.folder, self.hosts, self.settings = folder, hosts, fleet(server, hosts, len(HOSTS))
        for name in HOSTS:
            (hosts / name / "conf").write_text("start\n")
        (hosts / SPARED / "spare").touch()

    def rig(self):
        return Rig(self.folder, **self.settings)

    def read(self, name):
        return {host: lines(self.hosts / host / name) for host in HOSTS}

    def times(self, run, task):
        """How often the host shows that the task has run."""
        log, conf, made, unmade = (self.read(name)[task.subject] for name in ("log", "conf", "made", "unmade"))
        if run.purpose == "undo":
            return [log.count("in"), len(unmade), int(conf == ["start"])][task.number - 1]
        return [log.count("out"), len(made), len(conf) - 1][task.number - 1]

    async def crash(self, processes, rig, point, after_commit):
        """Let a bot die over the run that `rig` asked for, and finish it. Returns the report, or None if it lived."""
        bot = processes.Process(target=dying.work, args=(self.folder, self.settings, point, after_commit))
        bot.start()
        await asyncio.to_thread(bot.join)
        assert bot.exitcode in (0, -signal.SIGKILL)
        left = (await rig.do(journal.of_plan, "plan"))[0]
        async with rig:
            run = report = await rig.settled()
            self.check_report(left, run)
            if run.state not in ("done", "undone"):
                assert run.state == "interrupted" and run.receipt in rig.said
                run = await rig.tap("continue")
            assert run.state == await rig.state() == ("undone" if run.purpose == "undo" else "done"), run.receipt
        return report if bot.exitcode else None

    def check_report(self, left, run):
        for was, entry in zip(left.entries, run.entries, strict=True):
            assert was.progress != "waiting" or entry.progress == "waiting", "it went on by itself"
            if entry.task.kind is not Kind.CHECK:
                possible = {"waiting": [0], "unchanged": [0], "done": [1], "running": [0, 1]}
                possible |= {"unknown": [0, 1]} if entry.task.kind is Kind.RESTORE else {}  # it is simply repeated
                assert self.times(run, entry.task) in possible[entry.progress], (entry, run.receipt)


@pytest.mark.slow
@pytest.mark.parametrize("after_commit", [False, True])
async def test_killed_at_every_journal_point_no_step_runs_twice_on_any_host(
    tmp_path, web1, remote, processes, after_commit
):
    reached = set()
    for point in itertools.count(1):
        trial = Trial(tmp_path / str(point), web1, remote / str(point))
        rig = trial.rig()
        await rig.file(*STEPS, checks=[GATE])
        await rig.start()
        report = await trial.crash(processes, rig, point, after_commit)
        made = trial.read("made")
        assert trial.read("log") == {host: ["out"] for host in HOSTS} and all(len(each) == 1 for each in made.values())
        assert trial.read("conf") == {host: ["start", *made[host]] for host in HOSTS} | {SPARED: ["start"]}
        if report is None:
            break
        reached.add(next((each.task.wave for each in report.entries if not each.settled), None))
    assert point > 12 and reached >= {0, 1, 2}


@pytest.mark.slow
@pytest.mark.parametrize("after_commit", [False, True])
async def test_an_undo_that_is_killed_takes_each_step_back_once(tmp_path, web1, remote, processes, after_commit):
    for point in itertools.count(1):
        trial = Trial(tmp_path / str(point), web1, remote / str(point))
        async with trial.rig() as rig:
            await rig.run(*STEPS, checks=[GATE])
        rig = trial.rig()
        await rig.do(rig.runs.undo, rig.actor(), "plan")
        report = await trial.crash(processes, rig, point, after_commit)
        assert trial.read("log") == {host: ["out", "in"] for host in HOSTS}
        assert trial.read("unmade") == trial.read("made")
        assert trial.read("conf") == {host: ["start"] for host in HOSTS}
        if report is None:
            break
    assert point > 6  # how many there are depends on which hosts share a transaction
