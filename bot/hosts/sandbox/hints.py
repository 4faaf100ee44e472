"""Advice for the model when a command ran into the sandbox."""

import re

from bot.hosts.commands import Outcome
from bot.policy.commands.verdict import Verdict

IN_THE_PLAN = "If it changes something, put it in the plan as a step. Don't look for another way to do it now."
_DENIED = re.compile(
    r"permission denied|operation not permitted|read-?only (?:file system|database)|unable to open database"
    r"|inappropriate ioctl|invalid cross-device|no new privileges|^sudo: |could ?n[o']t (?:connect|resolve|create)"
    r"|(?:cannot|failed to|unable to|can't) (?:connect|create)|name resolution|must be root",
    re.IGNORECASE | re.MULTILINE,
)


def advice(verdict: Verdict, outcome: Outcome | None) -> str:
    if outcome is None:
        return verdict.hint
    # After `;` or `|` the exit code is the last command's, so a complaint on stderr counts by itself.
    said = outcome.stderr if outcome.ok else outcome.stdout[-2000:] + outcome.stderr
    if not _DENIED.search(said.decode(errors="replace")):
        return ""
    if verdict.read_only and verdict.sudo:
        return "sudo runs without a password or not at all. Read what you can without it, and never ask for a password."
    if verdict.read_only:
        return (
            "The account may lack the right to read this: try `sudo -n` in front. "
            "The bot's own config, keys and database are always hidden."
        )
    return (
        "This shell is read-only: it can write only in $TMPDIR, and can't change metadata, signal processes, "
        "open sockets or use sudo. A line gets sockets or sudo only if all of it is on the allow-list. "
        f"{verdict.hint} {IN_THE_PLAN}"
    )
