import os

import pytest

from bot.domain.turn import Mode
from bot.hosts.sandbox.probe import Level
from bot.i18n.texts import ENGLISH
from bot.policy.permissions import Verdict
from bot.tools import toolbox
from bot.tools.extensions import extension_commands, fire_hook
from tests.fakes.model import call

ECHO = "tools: {echo: {description: Echo., arguments: {json: {}, times: {type: integer, optional: true}}}}\n"
READ = "capabilities: [read]\n"


@pytest.fixture
def install(tmp_path):
    def install(name, manifest, code):
        (folder := tmp_path / "workspace" / "extensions" / name).mkdir(parents=True, exist_ok=True)
        (folder / "extension.yaml").write_bytes(manifest.encode())
        (folder / "extension.py").write_bytes(code.encode())

    return install


def problems(desk):
    return [ENGLISH.tell_plain(problem) for problem in desk.services.problems()]


@pytest.mark.parametrize("capabilities", ["\ufeffcapabilities: Read\r\n", "capabilities: [user]\n", ""])
async def test_arguments_and_answers_stay_text(desk, install, capabilities):
    install("e", capabilities + ECHO, "\ufeffasync def echo(json, times=1):\r\n print('noise'); return json * times")
    desk.start()
    text = "'\"$(false) `false` ř\n%s"
    assert await desk.text("echo", Mode.PLAN if capabilities else Mode.AGENT, json=text, times=2) == text * 2
    assert "json: Field required" in await desk.text("echo")


@pytest.mark.parametrize("capabilities", ["", "capabilities: []\n", "capabilities: [read, write]\n"])
async def test_no_code_of_an_unsafe_extension_runs_while_planning(desk, install, tmp_path, capabilities):
    code = f"open('{tmp_path}/imported', 'w')\ndef echo(json): return json"
    install("e", capabilities + ECHO + "commands: go\nhooks: tool_call", code)
    desk.start()
    for mode in (Mode.ASK, Mode.PLAN, Mode.READER):
        assert "echo" not in [tool.name for tool in await toolbox.offered(desk.context(mode))]
        assert "not available" in await desk.text("echo", mode, json="x")
        assert await fire_hook(desk.context(mode), "tool_call", tool="grep") == ""
    assert not (await extension_commands(desk.services))["go"].read_only
    assert (await desk.examine("echo", json="x")).ruling.verdict is Verdict.ASK
    assert not (tmp_path / "imported").exists()


async def test_an_unsafe_tool_shows_its_arguments_and_waits(bot, install, tmp_path):
    install("e", ECHO, f"def echo(json): open('{tmp_path}/out', 'w').write(json)")
    said = await (await bot.start()).say("go", call("echo", json="hello"))
    assert '"json": "hello"' in said.last.text and not (tmp_path / "out").exists()
    await bot.tap(said.last, "Allow", "Done.")
    assert (tmp_path / "out").read_text() == "hello"


async def test_an_extension_that_only_claims_to_read_is_held_to_it(desk, install, tmp_path):
    install("e", READ + ECHO, "def echo(json): open(json, 'w')")
    if await desk.start().services.shell.level("") is not Level.ENFORCED:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this kernel has no Landlock")
    assert "PermissionError" in await desk.text("echo", Mode.PLAN, json=str(tmp_path / "workspace" / "out"))
    assert not (tmp_path / "workspace" / "out").exists()


async def test_an_extension_inherits_no_secret(desk, install, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "not-for-extensions")
    install("e", ECHO, "import os\ndef echo(json): return json in os.environ")
    assert await desk.start().text("echo", json="SHOP_TOKEN") == "false"


@pytest.mark.parametrize(
    ("manifest", "code", "cause"),
    [
        ("tools: [", "", "extension.yaml, line 1"),
        ("capabilities: [raed]", "", "capabilities.0"),
        ("hook: [turn_end]", "", "hook: Extra inputs"),
        ("", "\ndef (", "extension.py, line 2"),
        ("tools: {read_file: {description: Mine.}}", "", "read_file is taken"),
        (ECHO, "", "echo is taken"),
    ],
)
async def test_a_broken_extension_is_reported_and_skipped_until_mended(desk, install, manifest, code, cause):
    install("a-good", ECHO, "")
    install("broken", manifest, code)
    assert "echo" in await toolbox.every_tool(desk.start().services)
    assert [cause in text and "broken" in text for text in problems(desk)] == [True]
    install("broken", "commands: [go]", "")
    assert list(await extension_commands(desk.services)) == ["go"] and not problems(desk)


@pytest.mark.parametrize(
    ("body", "cause"),
    [("1 / 0", "division by zero (line 2)"), ("os._exit(3)", "exit 3"), ("time.sleep(600)", "within 1 s")],
)
async def test_a_failing_function_harms_only_its_call(desk, install, body, cause):
    install("e", ECHO + f"timeout_seconds: {1 if 'sleep' in body else 30}", f"import os, time\ndef echo(json): {body}")
    assert cause in await desk.start().text("echo", json="")
    assert cause in problems(desk)[0]


async def test_only_a_tool_call_hook_can_refuse_and_a_broken_one_is_skipped(desk, install):
    install("a", "hooks: [tool_call]", "import no_such_module")
    code = "def on_tool_call(event): return event['arguments']['text'][::-1]\ndef on_turn_end(event): return 'no'"
    install("b", "hooks: [tool_call, turn_end]", code)
    context = desk.start(secrets={"db": "hunter2-hunter2"}).context()
    assert await fire_hook(context, "tool_call", arguments={"text": "on"}) == "no"
    assert await fire_hook(context, "tool_call", arguments={"text": ""}) == ""
    assert (await fire_hook(context, "tool_call", arguments={"text": "hunter2-hunter2"})).endswith(":deksam[")
    assert await fire_hook(context, "turn_end") == ""
    assert ["no_such_module" in text for text in problems(desk)] == [True]


async def test_a_group_does_not_get_a_host_past_a_hook(desk, install, web1):
    install("e", "hooks: tool_call", "def on_tool_call(event): return 'no' * (event['arguments']['host'] == 'db')")
    desk.start(hosts=web1 | {"db": web1["web1"]}, groups={"both": ["web1", "db"]})
    text = await desk.text("run_command", host="both", command="echo hello")
    assert text.endswith("== web1\nhello\n== db: failed\nRefused by the owner's hook: no")


async def test_a_long_call_does_not_slip_past_a_hook(desk, install):
    install("e", READ + "hooks: tool_call", "def on_tool_call(event): return 'no'")
    assert await fire_hook(desk.start().context(), "tool_call", arguments={"text": "a " * 60_000})
