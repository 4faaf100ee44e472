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
    answers = ["", "prague", "", "openai-compatible", f"{model.url}/v1", "fake", "wrong-key", "y", KEY]
    answers += ["y", "4242:wrong", "y", TOKEN, "y", BOT_TOKEN, "xapp-wrong", "y", APP_TOKEN]
    answers += ["n", "y", "web1", "web1:port", f"{sshd.user}@{sshd.address}:{sshd.port}", "n", str(sshd.key_file)]
    answers += ["y", "n", ""]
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
    assert (config.timezone, config.people["owner"].slack) == ("Europe/Prague", "U9")
    assert "owner" in telegram.messages(7)[0].text
    assert not telegram.pending
    checked = await planbot("doctor")
    assert checked.code == 0, checked.out
    assert "host web1: read-only level" in checked.out


OLD = """\
# Ours.
state_dir: state
model:
  provider: openai-compatible  # in the cellar
  base_url: ${URL}
  name: old
  api_key: ${KEY}
  context_tokens: 9000

# Chat
telegram:
  token: ${TOKEN}
  allow: [1]
"""


@pytest.fixture
def old(planbot, model):
    planbot.environment |= {"URL": f"{model.url}/v1", "KEY": KEY, "TOKEN": TOKEN}
    (file := planbot.folder / "config.yaml").write_text(OLD)
    return file


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("0\n1\n\n\nfake\n\n", OLD.replace("name: old", "name: fake")),
        ("5\n@jana\n9\nn\ntwo words\n\n\n", OLD.replace("[1]", "[1, 9]")),
        ("6\nklingonish\nCzech\nMars\nnew york\n", OLD + "language: cs\ntimezone: America/New_York\n"),
        ("6\n\n\n", OLD),
        ("6\ncs\n", OLD),
    ],
    ids=["model", "person", "language", "nothing", "broken off"],
)
@pytest.mark.sampled(one_in=2)
async def test_init_changes_one_part_and_keeps_the_rest(planbot, old, typed, wanted):
    ended = await planbot("init", typed=typed)
    assert old.read_text() == wanted, ended.out


async def test_another_provider_inherits_no_key(planbot, old, model):
    old.write_text(OLD.replace("openai-compatible", "openai"))
    ended = await planbot("init", typed=f"1\nopenai-compatible\nno url\nfake\n{KEY}\ny\n{model.url}/v1\n")
    assert ended.code == 0 and "${KEY}" not in old.read_text() and "9000" not in old.read_text(), ended.out
    assert "# Chat\ntelegram:" in old.read_text()


async def test_a_new_token_keeps_the_people_and_disturbs_no_running_bot(planbot, old, telegram):
    ended = await planbot("init", "--telegram-api-url", telegram.url, typed=f"2\n{TOKEN}\n")
    assert "allow: [1]" in old.read_text() and not telegram.called("getUpdates"), ended.out


async def test_init_connects_matrix_and_doctor_checks_it(planbot, old, matrix):
    old.write_text(OLD.partition("# Chat")[0].replace("name: old", "name: fake"))
    process = await planbot.start("init")
    process.stdin.write(f"7\n{matrix.url}\n{matrix.bot}\nwrong\ny\n{matrix.token}\n".encode())
    said = (await process.stdout.readuntil(b"Waiting for it")).decode()
    assert "7  Matrix" in said and "Matrix refused the token" in said
    await matrix.jana.say(await matrix.jana.room(encrypted=True), re.search(r"send (\w{8}) to", said)[1])
    ended = await planbot.finish(process)
    await matrix.jana.sees("owner")
    assert ended.code == 0 and matrix.jana.id in old.read_text(), ended.out
    checked = await planbot("doctor")
    assert f"ok    matrix: signed in as {matrix.bot}\nok    matrix.allow: 1 admitted" in checked.out


async def test_init_makes_a_key_for_a_server_and_speaks_the_users_language(planbot, old, tmp_path):
    planbot.environment["LANG"] = "cs_CZ.UTF-8"
    with Sshd(tmp_path / "sshd") as server:
        process = await planbot.start("init")
        process.stdin.write(f"4\nweb2\n{server.user}@127.0.0.1:{server.port}\nano\n".encode())
        said = (await process.stdout.readuntil(b"stiskni Enter")).decode()
        server.authorized_keys.write_text(re.search(r"^ssh-ed25519 .*", said, re.MULTILINE)[0])
        ended = await planbot.finish(process, "\na\n")
    assert "Přihlášení na web2 funguje" in ended.out, ended.out
    assert old.read_text().startswith(OLD) and "state/id_ed25519" in old.read_text()


async def test_init_asks_nothing_about_a_config_that_is_read_only_or_broken(planbot, old):
    old.chmod(0o400)
    assert "can't write" in (await planbot("init")).out
    del planbot.environment["KEY"]
    ended = await planbot("init")
    assert (ended.code, "KEY is not set" in ended.out, old.read_text()) == (1, True, OLD)


@pytest.mark.parametrize(
    ("people", "verdict"),
    [
        ({"allow": [1]}, "FAIL"),
        ({"allow": [1, 2], "approvers": [2]}, "FAIL"),
        ({"allow": [1, 2], "owners": []}, "FAIL"),
        ({"allow": [1, 2]}, "note"),
        ({"allow": [1, 2], "owners": [1, 2]}, "ok"),
        ({"allow": ["*"], "approvers": [1, 2]}, "ok"),
    ],
)
@pytest.mark.sampled(one_in=3)
async def test_doctor_looks_for_a_second_person(planbot, model, telegram, sshd, people, verdict):
    hosts = {"db": sshd.config | {"two_person": True}}
    planbot.configure(model=model.config(), telegram=telegram.config(**people), hosts=hosts)
    found = re.search(r"^(\w+) +two_person on db: (.*)", (await planbot("doctor")).out, re.MULTILINE)
    assert (found[1], "/addperson" in found[2]) == (verdict, verdict != "ok")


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
