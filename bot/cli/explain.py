"""`planbot explain`: how the allow-list treats a command, without running it."""

import json
import sys
from typing import Any

import click

from bot.config.schema import Config
from bot.i18n.texts import ENGLISH
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import Rules, rules_for
from bot.policy.risks import command_risks


def explain(config: Config, line: str | None, as_json: bool) -> None:
    rules = rules_for(config)
    if line is not None:
        answer = _answer(line, rules)
        click.echo(json.dumps(answer) if as_json else _describe(answer))
        return
    for number, raw in enumerate(sys.stdin.buffer, 1):
        if raw.strip():
            click.echo(json.dumps(_answer_json(raw, number, rules)))


def _answer_json(raw: bytes, number: int, rules: Rules) -> dict[str, Any]:
    try:
        request = json.loads(raw)
    except (ValueError, RecursionError):
        request = None
    if isinstance(request, dict) and isinstance(request.get("cmd"), str):
        return _answer(request["cmd"], rules)
    return {"read_only": False, "error": ENGLISH.plain("policy.explain_bad_line", number=number)}


def _answer(line: str, rules: Rules) -> dict[str, Any]:
    verdict = classify(line, rules)
    too_long = verdict.reason.key == "policy.too_long"
    return {
        "read_only": verdict.read_only,
        "cmd": line,
        "access": verdict.access.name.lower() if verdict.read_only else None,
        "sudo": verdict.sudo,
        "reason": ENGLISH.tell_plain(verdict.reason),
        "hint": verdict.hint,
        "risks": [] if too_long else [ENGLISH.tell_plain(risk.phrase) for risk in command_risks(line)],
    }


def _describe(answer: dict[str, Any]) -> str:
    key = "policy.explain_read" if answer["read_only"] else "policy.explain_unknown"
    risks = ENGLISH.plain("policy.explain_risks", risks=", ".join(answer["risks"])) if answer["risks"] else ""
    return "\n".join(filter(None, [ENGLISH.plain(key, reason=answer["reason"]), answer["hint"], risks]))
