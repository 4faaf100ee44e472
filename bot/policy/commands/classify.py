"""Deciding whether a whole command line is a read."""

from bot.domain.problem import Phrase
from bot.policy.commands.rules import Rules
from bot.policy.commands.verdict import Access, Verdict


def classify(command: str, rules: Rules) -> Verdict:
    return Verdict(False, Access.FILES, False, Phrase("policy.unknown_program", program=command), "Put it in the plan.")
