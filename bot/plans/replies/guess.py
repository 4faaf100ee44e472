"""Guessing what a reply in free words means. A guess can bring up a button, and nothing else.

It is a logistic regression over words and pieces of words, which `benchmarks/replies.py` fits and measures.
"""

import json
import math
import re
from enum import StrEnum
from functools import cache
from itertools import pairwise
from typing import Any

from bot.domain.package_data import data_text
from bot.plans.format.characters import folded
from bot.plans.replies.vocabulary import vocabularies

WEIGHTS = "plans/replies/weights.json"
LONGEST_REPLY = 240  # characters; more is a message for the model
_TOKEN = re.compile(r"[^\W_]+|[^\w\s,.'’-]|\.\.\.")


class Meaning(StrEnum):
    RUN = "run"
    SAVE = "save"
    REJECT = "reject"
    STOP = "stop"
    UNDO = "undo"
    OTHER = "other"


def guess(text: str, *possible: Meaning) -> Meaning:
    """OTHER, unless it is one of those that make sense just now."""
    if not possible or not 0 < len(text) <= LONGEST_REPLY:
        return Meaning.OTHER
    found, weights = features(text), _weights()
    known = [weights[name] for name in found if name in weights]
    scores = {
        meaning: weights[""][at] + sum(each[at] for each in known) / math.sqrt(len(found))
        for at, meaning in enumerate(Meaning)
    }
    best = max(scores, key=scores.__getitem__)
    if best is Meaning.REJECT and Meaning.STOP in possible:  # "cancel it"
        return Meaning.STOP
    return best if best in possible else Meaning.OTHER


def features(text: str) -> set[str]:
    words = [re.sub(r"\d+", "0", word) for word in _TOKEN.findall(folded(text))]
    found = {f"{first} {second}" for first, second in pairwise(["^", *words, "$"])}
    for word in (f"<{each}>" for each in words):
        found |= {word, *(word[at : at + size] for size in (3, 4, 5) for at in range(len(word) - size + 1))}
    # The vocabulary's roles carry what one language's examples teach over to the others.
    closest = max(vocabularies(), key=lambda each: sum((word,) in each.phrases for word in words))
    roles = [closest.phrases.get((word,), "") for word in words]
    roles += [closest.phrases.get(pair, "") for pair in pairwise(words)]
    return found | {f"={role}" for role in roles if role} | {f"#{min(len(words) // 3, 5)}"}


@cache
def _weights() -> Any:
    """For each feature, one for each meaning. The empty name has the intercepts."""
    return json.loads(data_text(WEIGHTS))
