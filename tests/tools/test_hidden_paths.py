"""`read_only.hide` on a host that is not the bot's own machine."""

import json
import subprocess

import pytest

from bot.agent import gate
from bot.app import services_for
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode, Turn
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Abilities, Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.hosts.ssh import own_machine
from bot.hosts.ssh.disk import RemoteDisk
from bot.policy.commands.rules import load_rules
from bot.store.conversations import Conversation
from bot.tools.context import Context
from tests.fakes.machines import config_in
from tests.fakes.sshd import Sshd

MODEL = {"provider": "openai-compatible", "base_url": "http://127.0.0.1:1", "name": "unused"}
REFUSED = "is out of reach"


@pytest.fixture(autouse=True)
def _on_another_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(own_machine, "_BOOT_ID", "/proc/sys/kernel/random/uuid")  # it differs at each reading


@pytest.fixture
async def tools_for(tmp_path):
    started = []

    def start(host, *hide):
        config = config_in(tmp_path, {"web1": host}, read_only={"hide": hide}, model=MODEL)
        started.append(services := services_for(config))
        assert services.inventory.protected  # read now, so that a link made later is only the host's

        async def use(tool, **arguments):
            context = Context(services, Turn(Address("t", "1"), "s", Mode.AGENT, "p", "t"), Conversation("s"))
            cleared = await gate.examine(ToolCall("1", tool, json.dumps({"host": "web1", **arguments})), context)
            return (cleared if isinstance(cleared, gate.Failure) else await gate.run(cleared, context)).text

        return use

    yield start
    for services in started:
        await services.close()
        services.database.close()


def shop_in(folder):
    for name in ("vault/deep/note", "wages", "vault-door", "wages.txt"):
        (file := folder / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("word: open\n" if name in ("vault-door", "wages.txt") else "word: HUSH\n")
    return folder / "shop"


@pytest.mark.parametrize("files_only", [False, True])
async def test_no_tool_reads_a_hidden_file_by_its_name_or_through_a_link(tmp_path, web1, tools_for, files_only):
    shop = shop_in(tmp_path)
    (shop / "to-file").symlink_to("wages")
    (shop / "to-folder").symlink_to("vault/deep")
    use = tools_for({**web1["web1"], "files_only": files_only}, shop / "vault", shop / "wages")
    for name in ("wages", "vault/deep/note", "to-file", "to-folder/note", "absent/../wages"):
        assert REFUSED in await use("read_file", path=f"{shop}/{name}")
    file = str(shop / "wages")
    assert REFUSED in await use("grep", path=file, pattern="word")
    assert REFUSED in await use("send_file", path=file)
    assert REFUSED in await use("edit_file", path=file, old="word", new="other")
    assert REFUSED in await use("write_file", path=file, content="other")
    assert REFUSED in await use("apply_patch", patch=f"*** Update File: {file}\n@@\n-word\n+other")
    assert REFUSED in await use("move_file", path=file, to=f"{shop}/moved")
    for tool in ("list_dir", "fetch_files"):
        assert REFUSED in await use(tool, path=f"{shop}/to-folder")
    assert await use("read_file", path=f"{shop}/vault-door") == "word: open\n"


async def test_a_search_of_the_folder_above_leaves_hidden_files_out(tmp_path, web1, tools_for):
    shop = shop_in(tmp_path)
    (shop / "to-file").symlink_to("wages")
    use = tools_for(web1["web1"], shop / "vault", shop / "wages")
    found = await use("grep", path=str(shop), pattern="word")
    assert found.count("word: open") == 2 and "HUSH" not in found
    names = ["to-file", "vault-door", "wages.txt"]
    assert (await use("glob", path=str(shop), pattern="*")).split() == [f"{shop}/{name}" for name in names]
    assert [line.split()[0] for line in (await use("list_dir", path=str(shop))).splitlines()] == names
    assert "Copied 2 file(s)" in await use("fetch_files", path=str(shop))


async def test_a_hidden_path_is_followed_to_where_it_leads_on_the_host_now(tmp_path, web1, tools_for):
    releases, current = [shop_in(tmp_path / name) for name in "12"], tmp_path / "current"
    current.symlink_to(tmp_path / "elsewhere")  # what it is on the bot's machine says nothing about the host
    use = tools_for(web1["web1"], current / "wages")
    for shop in releases:
        assert "HUSH" in await use("read_file", path=f"{shop}/wages")
        current.unlink()
        current.symlink_to(shop)
        assert REFUSED in await use("read_file", path=f"{shop}/wages")
        printed = await use("run_command", command=f"cat {shop}/wages")
        assert "Permission denied" in printed or "nothing ran" in printed


async def test_a_command_with_no_sandbox_is_checked_against_where_a_hidden_path_leads(tmp_path, web1):
    async def no_sandbox(host):
        return Abilities(Level.CHECKED)

    inventory = Inventory(config_in(tmp_path, web1, read_only={"hide": [tmp_path / "current/wages"]}))
    assert inventory.protected  # read before the link is made, so that only the host has it
    (tmp_path / "current").symlink_to(shop := shop_in(tmp_path))
    with pytest.raises(Problem) as refusal:
        await ReadOnlyShell(inventory, load_rules(), probe=no_sandbox).run("web1", f"cat {shop}/wages", seconds=30)
    await inventory.close()
    assert refusal.value.phrase.key == "sandbox.hidden"


async def test_a_hidden_file_is_not_committed_where_git_would_show_it(tmp_path, web1, tools_for):
    use = tools_for(web1["web1"], tmp_path / "current/wages")
    (tmp_path / "current").symlink_to(shop := shop_in(tmp_path))
    subprocess.run(["git", "init", "-q", shop], check=True)
    assert REFUSED in await use("git_change", action="commit", message="m", paths="wages", repo=str(shop))


@pytest.mark.parametrize("sftp", ["", "Subsystem sftp /bin/false"], ids=["sftp", "no_sftp"])
async def test_sudo_opens_no_hidden_file(tmp_path, tools_for, sftp):
    with Sshd(tmp_path, unprivileged=True, sudo=True, extra_config=sftp) as server:
        (shop := shop_in(server.home)).chmod(0o700)
        use = tools_for(server.config, shop / "link")
        (shop / "link").symlink_to("wages")
        assert await use("read_file", path="shop/wages.txt") == "word: open\n"
        assert REFUSED in await use("read_file", path="shop/wages")


@pytest.mark.parametrize("hidden", [[], ["vault"]])
async def test_the_host_is_asked_once_a_call_for_each_hidden_path(tmp_path, web1, tools_for, monkeypatch, hidden):
    shop, asked, real_path = shop_in(tmp_path), [], RemoteDisk.real_path
    use = tools_for(web1["web1"], *(shop / name for name in hidden))
    await use("list_dir", path=str(shop))
    monkeypatch.setattr(RemoteDisk, "real_path", lambda disk, path: asked.append(path) or real_path(disk, path))
    assert "word: open" in await use("grep", path=str(shop), pattern="word")
    assert asked == [str(shop / name) for name in hidden]
