"""A small model can't steer itself, so code takes it through the phases.

It must call a tool when only one is offered, and its schema is enforced. So in Plan mode it gets one tool at a time,
and may choose only among hosts, paths and lines that it has really seen: left free, it invents them.
"""

import re
from collections.abc import Sequence
from typing import Any

from bot.domain.transcript import Message, Role, ToolSpec
from bot.domain.turn import Mode
from bot.models.repair import repair_arguments
from bot.tools.context import Context
from bot.tools.tool import Tool

EXPLORING_ROUNDS = 3
MOST_ROUNDS = 6  # it repeats itself rather than recover, and each round is slow
MOST_CHOICES = 60

_TEXT = {"type": "string"}
_PATH = re.compile(r"(?<![\w/:.-])(?:(?:~?/[\w.-]*[\w-])+|[\w./-]*\.(?!service|socket|timer)[a-z]{2,7}\b)")
_SHORT = {"type": "string", "maxLength": 120}
_SERVICE = re.compile(r"^/etc/(?!cron|systemd|default)([\w-]+)/")
_PORT = re.compile(r"\b[1-9]\d{3}\b")
_ARGUMENTS = {
    "read_file": ("path",),
    "list_dir": ("path",),
    "run_command": ("command",),
    "edit_file": ("path", "old", "new"),
    "write_file": ("path", "content"),
}


def few_tools(
    tools: Sequence[Tool], context: Context, messages: Sequence[Message], hosts: Sequence[str]
) -> tuple[ToolSpec, ...]:
    """`hosts` are those that the task names."""
    where = {"host": _one_of(hosts)} if hosts else {}
    plain = {
        tool.name: ToolSpec(tool.name, tool.description, _all_of(where | dict.fromkeys(_ARGUMENTS[tool.name], _TEXT)))
        for tool in tools
        if tool.name in _ARGUMENTS
    }
    if context.turn.mode is not Mode.PLAN:
        return tuple(plain.values())
    if context.conversation.plan:  # two tools, so that it may also answer in words
        return plain["read_file"], _plan_tool("update_plan", where, _files_read(messages))
    task = messages[max((index for index, each in enumerate(messages) if each.role is Role.USER), default=0) :]
    if (files := _files_read(task)) or context.turn.rounds >= EXPLORING_ROUNDS:
        return (_plan_tool("create_plan", where, files),)
    read = {call.id for each in task for call in each.calls if call.name == "read_file"}
    if paths := [path for each in task if each.call_id not in read for path in _PATH.findall(each.text)]:
        return (ToolSpec("read_file", "Read the file.", _all_of(where | {"path": _one_of(paths)})),)
    if not (hosts or context.turn.rounds):
        return (ToolSpec("list_dir", "List the files.", _all_of({"path": _one_of(["."])})),)
    tried = {(repair_arguments(call.arguments) or {}).get("command") for each in task for call in each.calls}
    looks = [command for command in _looks(task[0].text) if command not in tried]
    return (ToolSpec("run_command", "Look for the cause.", _all_of(where | {"command": _one_of(looks)})),)


def _looks(task: str) -> list[str]:
    """Given a free command it tries its fix at once, so it only chooses among ways to look."""
    searches = [f"grep -rIlw {port} /etc/nginx /etc/apache2 /etc/systemd /srv /opt -s" for port in _PORT.findall(task)]
    return [*searches, "nginx -t", "systemctl --failed", "df -h", "ss -ltnp", "ls /srv /etc/cron.d"]


def _files_read(messages: Sequence[Message]) -> dict[str, str]:
    calls = (call for message in messages for call in message.calls if call.name == "read_file")
    paths = {call.id: (repair_arguments(call.arguments) or {}).get("path") for call in calls}
    return {str(paths[each.call_id]): each.text for each in messages if paths.get(each.call_id) and not each.failed}


def _plan_tool(name: str, where: dict[str, Any], files: dict[str, str]) -> ToolSpec:
    """Once it has read a file it may edit that and restart its service. Offered any command, it repeats its looks."""

    def step(**fields: dict[str, Any]) -> dict[str, Any]:
        return _all_of(where | fields | {"text": _SHORT})

    steps = []
    for path, text in files.items():
        lines = _unique_lines(text)
        steps.append(step(path=_one_of([path]), old=_one_of(lines) if lines else _TEXT, new=_TEXT))
        steps += [step(command=_one_of([f"sudo systemctl restart {service}"])) for service in _SERVICE.findall(path)]
    plan = {
        "title": _SHORT,
        "context": _SHORT,
        "steps": {"type": "array", "items": {"anyOf": steps or [step(command=_TEXT)]}, "minItems": 1, "maxItems": 2},
        "verification": {"type": "array", "items": step(command=_TEXT), "maxItems": 1},
    }
    return ToolSpec(name, "File the plan.", _all_of(plan))


def _unique_lines(text: str) -> list[str]:
    """Without blank lines and comments. Empty if there are too many to list."""
    if len(lines := text.splitlines()) > MOST_CHOICES:
        return []
    return [line for line in lines if line.strip()[:1] not in "#;" and text.count(line) == 1]


def _one_of(choices: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(dict.fromkeys(choices))[:MOST_CHOICES]}


def _all_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
