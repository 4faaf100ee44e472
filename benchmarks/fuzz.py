"""Coverage-guided fuzzing of our parsers: `pip install atheris`, then `python -m benchmarks.fuzz TARGET [SECONDS]`.

Commands are only classified, never run. A finding is saved as `crash-…` in the folder that is printed first.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bot"]):
    from bot.channels.slack.passages import split as slack_split
    from bot.channels.telegram.delivery import split as telegram_split
    from bot.domain.chat import Address, Outbound
    from bot.domain.problem import Problem
    from bot.domain.transcript import Completion, Message, Prompt, Role, ToolSpec
    from bot.models.repair import repair_arguments
    from bot.models.text_protocol import with_written_calls
    from bot.plans.format.parse import parse
    from bot.plans.format.render import render
    from bot.policy.commands.classify import classify
    from bot.policy.commands.rules import load_rules
    from bot.policy.risks import command_risks, named_paths

from tests.fakes.telegram import parse_html, units

RULES = load_rules()
PLAN = (
    "# T\n## Kontext\nWhy.\n## Postup\n1. A\n   ```diff host=w path=/a\n   -a\n   +b\n   ```\n2. B\n"
    '   ```sh timeout=5\n   x\n   ```\n   ```sh undo\n   y\n   ```\n3. C\n   ```file path="a b"\n   z\n   ```\n'
    "## Ověření\n- D\n  ```sh\n  true\n  ```\n"
)
MARKDOWN = "# H\n**a** _b_ `c` [d](e) <f> 😀\n\n1. x\n   ```sh\n   y\n   ```\n> q\n\n|a|b|\n|-|-|\n|1|2|\n"


def plan_file(text):
    """Only a Problem comes out, and what is read can be written back with the same actions."""
    try:
        plan = parse(text)
        again = parse(render(plan, workspace=Path("/nonexistent")))
    except Problem:
        return
    assert [(step.host, step.action) for step in again.steps] == [(step.host, step.action) for step in plan.steps]


def tool_protocol(text):
    prompt = Prompt("", (), (ToolSpec("read_file", "", {}),))
    for invited in (True, False):
        for call in with_written_calls(Completion(Message(Role.ASSISTANT, text)), prompt, invited).message.calls:
            assert isinstance(call.name, str)
            assert isinstance(call.arguments, str)
    assert isinstance(repair_arguments(text), dict | None)


def command_rules(text):
    """A line that is a read stops being one once a removal follows it."""
    command_risks(text), named_paths(text)
    if classify(text, RULES).read_only:
        assert not classify(f"{text}\n\nrm x", RULES).read_only


def splitting(text):
    """One input in 64 is repeated until it must be cut; more would leave no time for the rest."""
    long = text and zlib.crc32(text.encode()) % 64 == 0
    message = Outbound(Address("any", "1"), text * (1 + 4500 // len(text)) if long else text)
    for part in telegram_split(message):
        assert units(parse_html(part.text)[0]) <= 4096
    assert all(len(part.text) <= 12_000 for part in slack_split(message))


def corpus(name):
    return [json.loads(line)["cmd"] for line in Path(f"tests/data/{name}.jsonl").read_text().splitlines()]


TARGETS = {
    "plan": (plan_file, [PLAN]),
    "protocol": (tool_protocol, ['Hi.\n```tool_call\n{"name": "read_file", "arguments": {"path": \'a\',}}\n```']),
    "commands": (command_rules, corpus("reads") + corpus("writes")),
    "splitting": (splitting, [MARKDOWN]),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"Name a target: {', '.join(TARGETS)}")
    (check, seeds), seconds = TARGETS[sys.argv[1]], [*sys.argv[2:], "60"][0]
    print(folder := Path(tempfile.mkdtemp(prefix="planbot-fuzz-")), flush=True)
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_text(seed)
    flags = [
        f"-max_total_time={seconds}",
        "-max_len=600",
        "-timeout=10",
        "-rss_limit_mb=1000",
        f"-artifact_prefix={folder}/",
    ]
    atheris.Setup([sys.argv[0], str(folder), *flags], lambda data: check(data.decode(errors="replace")))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
