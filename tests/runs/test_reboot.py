"""Reboots of a host that has a boot id of its own, and whose `shutdown` only leaves a note. The lab does real ones."""

import subprocess
import uuid

import pytest

from bot.plans.format.plan import Reboot, Step
from bot.runs.actions.reboot import BOOT_ID
from tests.fakes.sshd import Sshd, program
from tests.fakes.waiting import until
from tests.runs.rig import Rig, lines, progress, sh

REBOOT = Step("Reboot.", "web1", Reboot())


class Machine:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.id, self.orders = folder / "boot_id", folder / "orders"

    def get_own_boot_id(self):
        self.id.write_text(f"{uuid.uuid4()}\n")
        inside = [program("nsenter"), "-t", str(self.server.pid), "-m"]
        subprocess.run([*inside, "mount", "-n", "--bind", self.id, BOOT_ID], check=True)

    def boot(self):
        self.server.drop_connections()
        self.id.write_text(f"{uuid.uuid4()}\n")


@pytest.fixture
async def machine(tmp_path):
    (shutdown := tmp_path / "shutdown").write_text(
        f'#!/bin/sh\necho "$*" >> {tmp_path}/orders\n! cat {tmp_path}/refusal 2>/dev/null\n'
    )
    shutdown.chmod(0o755)
    # Naming a shell makes sure of a mount namespace.
    with Sshd(tmp_path, extra_config=f"SetEnv PATH={tmp_path}:/usr/bin:/bin", shell=program("bash")) as server:
        yield Machine(server, tmp_path)


@pytest.fixture
async def rig(tmp_path, machine):
    async with Rig(tmp_path / "bot", hosts={"web1": machine.server.config}) as rig:
        found = await rig.inventory.get("web1").run("command -v shutdown", seconds=30)
        assert found.text.strip() == str(tmp_path / "shutdown")
        yield rig


async def test_the_run_goes_on_only_under_a_new_well_formed_boot_id(rig, machine):
    machine.get_own_boot_id()
    await rig.file(REBOOT, sh(f"cat {BOOT_ID} > {machine.folder}/next", "web1"))
    await rig.start()
    await until(machine.orders.exists)
    machine.id.write_text("System is going down\n")
    logins = machine.server.logins
    await until(lambda: machine.server.logins > logins + 1)
    machine.boot()
    assert progress(await rig.settled()) == ["done", "done"]
    assert (lines(machine.folder / "next"), lines(machine.orders)) == (lines(machine.id), ["-r", "now"])


async def test_a_restart_of_the_bot_does_not_reboot_the_host_again(rig, machine):
    machine.get_own_boot_id()
    await rig.file(REBOOT, sh("true", "web1"))
    await rig.start()
    await until(machine.orders.exists)
    await rig.shut_down()
    rig.boot()
    assert progress(await rig.settled()) == ["running", "waiting"]
    machine.boot()
    assert progress(await rig.tap("continue")) == ["done", "done"]
    assert lines(machine.orders) == ["-r", "now"]


async def test_a_host_that_stays_up_or_refuses_is_a_failure(rig, machine):
    machine.get_own_boot_id()
    run = await rig.run(Step("Reboot.", "web1", Reboot(), timeout=1))
    assert run.state == "failed" and "still on the same boot" in run.receipt
    (machine.folder / "refusal").write_text("Access denied\n")
    run = await rig.tap("retry")
    assert progress(run) == ["failed"] and "Access denied" in run.receipt


async def test_the_bots_own_machine_is_refused_before_any_step_under_whatever_name(rig, machine):
    run = await rig.run(sh(f"touch {machine.folder}/first", "web1"), Step("Reboot.", "web1", Reboot(), timeout=1))
    assert run.state == "cancelled" and "never reboot the machine" in run.receipt
    assert not machine.orders.exists() and not (machine.folder / "first").exists()
