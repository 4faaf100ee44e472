import re
import socket

import pytest

from bot.config.load import load_config
from tests.fakes.model import KEY
from tests.fakes.slack import APP_TOKEN, BOT_TOKEN, FakeSlack
from tests.fakes.sshd import Sshd
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.fakes.waiting import until


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
async def telegram():
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
async def slack():
    async with FakeSlack() as server:
        yield server


async def test_init_tries_each_part_pairs_the_owner_and_leaves_doctor_nothing_to_fix(
    planbot, model, telegram, slack, sshd
):
    process = await planbot.start("init", "--telegram-api-url", telegram.url, "--slack-api-url", f"{slack.url}/api/")
    provider = ["openai-compatible", f"{model.url}/v1", "fake"]
    answers = [
        "",
        *provider,
        "wrong-key",
        "y",
        *provider,
        KEY,
        "y",
        "4242:wrong",
        "y",
        TOKEN,
        "y",
        BOT_TOKEN,
        APP_TOKEN,
    ]
    answers += ["y", "web1", sshd.address, str(sshd.port), sshd.user, str(sshd.key_file), "", "y", "n", ""]
    process.stdin.write("\n".join(answers).encode())

    async def next_code():
        said = (await process.stdout.readuntil(b"Waiting for it")).decode()
        return said, re.search(r"send (\w{8}) to", said)[1]

    said, code = await next_code()
    assert "Telegram rejects the bot token" in said
    telegram.say("/start", chat=5)
    telegram.say("AAAAAAAA", chat=6)
    telegram.say(f"/start {code}", chat=-8, user=8)
    telegram.say(f"/start {code}", chat=7)
    _, code = await next_code()
    await until(lambda: slack.listening)
    await slack.say(code.lower(), user="U9")
    ended = await planbot.finish(process)

    assert (ended.code, "SHA256:" in ended.out, "planbot run\n" in ended.out) == (0, True, True), ended.out
    config = load_config(file := planbot.folder / "home/.config/planbot/config.yaml")
    assert file.stat().st_mode & 0o777 == 0o600
    assert (config.telegram.allow, config.slack.allow, config.model.api_key) == (("7",), ("U9",), KEY)
    assert "owner" in telegram.messages(7)[0].text
    assert not telegram.pending
    checked = await planbot("doctor")
    assert checked.code == 0, checked.out
    assert "host web1: read-only level" in checked.out


async def test_init_replaces_a_config_only_when_told_to_and_keeps_the_old_one(planbot):
    planbot.configure(state_dir="state", language="cs")
    old = (file := planbot.folder / "config.yaml").read_text()
    assert ((await planbot("init", typed="\n")).code, file.read_text()) == (1, old)
    assert (await planbot("init", typed="y\n\nnone\nn\nn\nn\n")).code == 0
    (backup,) = (planbot.folder / "state").glob("config-*.yaml")
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (old, 0o600)
    assert (load_config(file).state_dir, load_config(file).language) == (planbot.folder / "state", "auto")


async def test_doctor_folds_a_fleet_and_says_what_the_inventory_left_out(planbot, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hosts = f"web[01:60]:{closed.getsockname()[1]} ansible_host=127.0.0.1\nwin1 ansible_connection=winrm\n"
        (planbot.folder / "hosts.ini").write_text(hosts)
        planbot.configure(model=model.config(), inventory="hosts.ini")
        ended = await planbot("doctor")
    assert (ended.code, re.findall(r"^FAIL  (.+?):", ended.out, re.MULTILINE)) == (1, ["host web01–web60"])
    assert "note  inventory: Left out, as not reached over SSH: win1." in ended.out


async def test_doctor_names_every_fault_with_its_fix(planbot, model, telegram, slack, sshd):
    telegram.webhook = {"url": "https://elsewhere.example.org"}
    planbot.configure(
        model=model.config(api_key="a-wrong-key"),
        models={"spare": model.config()},
        roles={"fallback": "spare"},
        telegram=telegram.config(allow=[]),
        slack=slack.config(bot_token="xoxb-wrong"),
        hosts={"web1": sshd.config | {"known_hosts": "none"}},
    )
    (planbot.folder / "config.yaml").chmod(0o644)
    (skill := planbot.workspace / "skills/broken").mkdir(parents=True)
    (skill / "SKILL.md").write_text("no frontmatter")
    ended = await planbot("doctor")
    faults = dict(re.findall(r"^FAIL  (.+?): (.*)", ended.out, re.MULTILINE))
    fixes = {
        "config": "chmod 600",
        "model": "key",
        "telegram": "deleteWebhook",
        "telegram.allow": "learn your id",
        "slack": "xoxb- token",
        "host web1": "/hosts",
        "skills": "broken",
    }
    assert (ended.code, set(faults)) == (1, set(fixes)), ended.out
    assert [part for part, fix in fixes.items() if fix not in faults[part]] == []
    assert "a-wrong-key" not in ended.out
    assert not telegram.called("getUpdates")
