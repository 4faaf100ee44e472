"""What the lab tries. Each scenario leaves the guest fit for the others, in any order."""

import asyncio
import multiprocessing
from contextlib import asynccontextmanager

from tests.lab.bench import Bench, fence, plan, sh
from tests.lab.image import ROOT
from tests.lab.service import service
from tests.runs import dying
from tests.runs.rig import progress

PUT_BACK = "the rollback timer put the earlier settings back"
REBOOT = fence("reboot", more="timeout=5m")
DENY = "/etc/ssh/sshd_config.d/deny.conf"
DENY_LOGIN = fence("file", "DenyUsers deploy", f"path={DENY}"), sh("sudo systemctl reload ssh")
RELOADED = "journalctl -b -u ssh -o cat | grep -c 'Received SIGHUP'"
NO_TIMER = "! find /etc/systemd/system /var/lib -maxdepth 2 -name 'planbot-timer-*' | grep ."
UNIT = """\
[Service]
ExecStart=/bin/sh -c 'sleep 5; echo shop is open; exec busybox httpd -f -p 127.0.0.1:8080 -h /etc'"""


async def sudo(guest, bench):
    """Edit a file that only root can read, and undo that."""
    await guest.root("echo 'port = 8080' >/etc/shop.ini; chmod 640 /etc/shop.ini")
    look = "cat /etc/shop.ini; stat -c '%U %a' /etc/shop.ini"
    async with bench.rig() as rig:
        edit = fence("diff", "-port = 8080\n+port = 8081", "path=/etc/shop.ini")
        await rig.begin(plan(edit, check="sudo grep 8081 /etc/shop.ini"))
        assert (await rig.settled()).state == "done", rig.said
        assert await guest.root(look) == "port = 8081\nroot 640"
        assert (await rig.undo()).state == "undone", rig.said
        assert await guest.root(look) == "port = 8080\nroot 640"


async def units(guest, bench):
    """Write a unit, start it, wait for it, read about it in the read-only shell, and undo it all."""
    steps = (
        fence("file", UNIT, "path=/etc/systemd/system/shop.service"),
        sh("sudo systemctl daemon-reload", "reload=yes"),
        sh("sudo systemctl start shop", undo="sudo systemctl stop shop"),
        sh("curl -fsS http://127.0.0.1:8080/hostname", "wait=1m"),
    )
    async with bench.rig() as rig:
        await rig.begin(plan(*steps, check="systemctl is-active shop"))
        assert (await rig.settled()).state == "done", rig.said
        for command, answer in {
            "systemctl status shop": "active (running)",
            "journalctl -u shop": "shop is open",
            "sudo journalctl -u shop": "shop is open",
        }.items():
            assert answer in (said := (await rig.read(command)).text), said
        for command in ("systemctl stop shop", "sudo systemctl stop shop"):
            assert not (await rig.read(command)).ok
        await guest.root("systemctl is-active shop")
        assert (await rig.undo()).state == "undone", rig.said
    assert await guest.root("systemctl show shop --value -p LoadState -p ActiveState") == "not-found\ninactive"


async def install(guest, bench):
    """Install a package, and undo that."""
    async with bench.rig() as rig:
        step = sh("sudo apt-get install -y lab-tool", undo="sudo apt-get purge -y lab-tool")
        await rig.begin(plan(step, check="lab-tool"))
        assert (await rig.settled()).state == "done", rig.said
        assert await guest.root("lab-tool") == "1.0"
        assert (await rig.undo()).state == "undone", rig.said
    await guest.root("test ! -e /usr/bin/lab-tool")


async def upgrade(guest, bench):
    """The upgrade runbook reboots in mid-plan. A second run has no need to."""
    runbook, before = (ROOT / "examples/runbooks/upgrade-packages.md").read_text(), guest.reboots
    for _ in range(2):
        await bench.run(runbook)
        assert (await guest.root("lab-core"), guest.reboots) == ("1.1", before + 1)


async def killed(guest, bench):
    """SIGKILL ends the bot during a reboot. It goes on with no second one."""
    rig, before = bench.rig(), guest.reboots
    await rig.begin(plan(sh("echo before >>marks"), REBOOT, sh("echo after >>marks")))
    bot = multiprocessing.get_context("spawn").Process(target=dying.work, args=(bench.folder, bench.settings()))
    bot.start()
    try:
        await guest.gone_down(before + 1)
    finally:
        bot.kill()
        await asyncio.to_thread(bot.join)
    await guest.booted()
    async with rig:
        run = await rig.settled()
        assert (run.state, progress(run)[:3]) == ("interrupted", ["done", "done", "waiting"]), rig.said
        assert (await rig.tap("continue")).state == "done", rig.said
    assert (await guest.root("cat ~deploy/marks"), guest.reboots) == ("before\nafter", before + 1)


async def nft(guest, bench):
    """A harmless rule is kept, and one that drops SSH is rolled back."""
    await bench.run(plan(sh("sudo nft add rule inet filter input udp dport 69 drop")), rollback_seconds=60)
    assert "udp dport 69 drop" in (before := await guest.root("nft list ruleset"))
    said = await bench.run(plan(sh("sudo nft add rule inet filter input tcp dport 22 drop")), exits=1)
    assert PUT_BACK in said, said
    assert await guest.root(f"nft list ruleset; {NO_TIMER}") == before


async def sshd(guest, bench):
    """A setting of sshd that refuses the account is rolled back."""
    assert PUT_BACK in (said := await bench.run(plan(*DENY_LOGIN), exits=1)), said
    await guest.root(f"test ! -e {DENY}; {NO_TIMER}")


async def logout(guest, bench):
    """The same with the bot gone, where logind kills all of an account's processes when it logs out."""
    async with _logind(guest, "KillUserProcesses=yes"), _locked_out_and_gone(guest, bench):
        await guest.until(f"! pgrep -u deploy sshd && test -e {DENY}", seconds=25)


async def power(guest, bench):
    """A lock-out with the bot gone, and the host is reset with no shutdown before the timer has fired."""
    async with _locked_out_and_gone(guest, bench):
        boot = await guest.root(f"sync {DENY}; cat /proc/sys/kernel/random/boot_id")
        await guest.attempt("(sleep 1; echo b >/proc/sysrq-trigger) >/dev/null 2>&1 &")
        await guest.until(f"! grep {boot} /proc/sys/kernel/random/boot_id && test -e {DENY}")


async def reboot(guest, bench):
    """A reboot loads a firewall that drops SSH. The timer restores the file and reboots again."""
    look, reboots = "cat /etc/nftables.conf", guest.reboots
    before = await guest.root(look)
    assert PUT_BACK in (said := await bench.run(plan(_at_boot("tcp dport 22"), REBOOT), exits=1)), said
    assert (await guest.root(f"{look}; {NO_TIMER}"), guest.reboots) == (before, reboots + 2)


async def kept(guest, bench):
    """A reboot loads a harmless firewall, and the login after it cancels the timer."""
    reboots = guest.reboots
    await bench.run(plan(_at_boot("udp dport 111"), REBOOT), rollback_seconds=60)
    assert "udp dport 111 drop" in await guest.root(f"nft list ruleset; {NO_TIMER}") and guest.reboots == reboots + 1
    assert "rollback timer" in await guest.root("journalctl -b -u 'planbot-timer-*'")


async def step(guest, bench):
    """logind kills a step when the bot hangs up, and the report admits it. KillExcludeUsers spares the step."""
    for spared in ("root", "deploy"):
        rig = Bench(guest, bench.folder / spared).rig()
        async with _logind(guest, f"KillUserProcesses=yes\nKillExcludeUsers={spared}"), rig:
            await rig.begin(plan(sh(f"touch began-{spared}; sleep 15; touch ended-{spared}")))
            await guest.until(f"test -e ~deploy/began-{spared}")
            await rig.vanish()
            await guest.until("! pgrep -u deploy -fx 'sleep 15'")
            rig.boot()
            reported = progress(await rig.settled())[0] == "done"
            ended = not (await guest.attempt(f"test -e ~deploy/ended-{spared}")).returncode
            assert reported == ended == (spared == "deploy"), rig.said


def _at_boot(match):
    rule = f"table inet lab {{ chain input {{ type filter hook input priority 0; {match} drop; }}; }}"
    return fence("diff", f" flush ruleset\n+{rule}", "path=/etc/nftables.conf")


@asynccontextmanager
async def _logind(guest, settings):
    folder, restart = "/run/systemd/logind.conf.d", "systemctl restart systemd-logind"
    await guest.root(f"mkdir -p {folder}; cat >{folder}/lab.conf; {restart}", f"[Login]\n{settings}\n".encode())
    yield
    await guest.root(f"rm {folder}/lab.conf; {restart}")


@asynccontextmanager
async def _locked_out_and_gone(guest, bench):
    """The block runs while the timer counts down with no bot."""
    async with bench.rig(rollback_seconds=30) as rig:
        reloads = await guest.root(f"{RELOADED} || true")
        await rig.begin(plan(*DENY_LOGIN))
        await guest.until(f'test "$({RELOADED})" -gt {reloads}')
        await rig.vanish()
        yield
        await guest.until(f"test ! -e {DENY} && {NO_TIMER}")
        rig.boot()
        assert progress(await rig.settled())[:2] == ["rolled_back"] * 2 and PUT_BACK in rig.said, rig.said


SCENARIOS = {
    each.__name__: each
    for each in (sudo, units, install, nft, sshd, logout, step, upgrade, killed, power, reboot, kept, service)
}
