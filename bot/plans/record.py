"""What the ledger knows of a plan. Apart from the ledger, so that listing plans needn't load the database layer."""

import hashlib
from dataclasses import dataclass

from bot.plans.format.characters import normalised
from bot.plans.format.plan import State


@dataclass(frozen=True)
class PlanRecord:
    slug: str
    title: str
    state: State
    revision: int
    digest: str
    author: str  # "" for a hand-written plan
    conversation: str
    updated_at: float


def digest_of(text: str) -> str:
    return hashlib.sha256(normalised(text).encode(errors="surrogatepass")).hexdigest()
