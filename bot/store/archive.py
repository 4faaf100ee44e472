"""Full-text search over plans and receipts.

The index is a plain table, so that it works alike on both databases and moves between them in a backup.
"""

import math
import re
import time
import unicodedata
from collections import Counter
from dataclasses import dataclass

from sqlalchemy import Column, Double, Table, Text, func, select

from bot.store import locks
from bot.store.schema import Tx, Words, metadata

documents = Table(
    "documents",
    metadata,
    Column("key", Text, primary_key=True),
    Column("slug", Text, nullable=False),
    Column("text", Words, nullable=False),
    Column("at", Double, nullable=False),
)

terms = Table(
    "terms",
    metadata,
    Column("term", Text, primary_key=True),
    Column("document", Text, primary_key=True, index=True),
)

STEM_LETTERS = 6  # enough to drop most endings, in any of our languages
MOST_QUERY_TERMS = 20
MOST_CHARACTERS = 100_000  # of a text's distinct words; others wait while they are indexed


@dataclass(frozen=True)
class Found:
    slug: str
    text: str
    at: float


def keep(tx: Tx, kind: str, slug: str, text: str) -> None:
    """Index a plan's newest text, or its newest receipt."""
    locks.plan(tx, slug)
    key = f"{kind}:{slug}"
    tx.execute(documents.delete().filter_by(key=key))
    tx.execute(terms.delete().filter_by(document=key))
    tx.execute(documents.insert(), {"key": key, "slug": slug, "text": text, "at": time.time()})
    tx.execute(terms.insert(), [{"term": term, "document": key} for term in _terms(f"{kind} {slug} {text}")])


def search(tx: Tx, query: str, limit: int = 5) -> list[Found]:
    """The best matches, where a rare word counts for more than a common one."""
    total = tx.execute(select(func.count()).select_from(documents)).scalar_one()
    scores: Counter[str] = Counter()
    for term in _terms(query)[:MOST_QUERY_TERMS]:
        holders = tx.scalars(select(terms.c.document).filter_by(term=term)).all()
        scores.update(dict.fromkeys(holders, round(1000 * math.log(1 + total / max(len(holders), 1)))))
    best = [key for key, _ in scores.most_common(limit * 20)]
    rows = sorted(tx.execute(select(documents).where(documents.c.key.in_(best))), key=lambda r: (-scores[r.key], -r.at))
    return [Found(row.slug, row.text, row.at) for row in rows[:limit]]


def _terms(text: str) -> list[str]:
    distinct = " ".join(dict.fromkeys(text.split()))[:MOST_CHARACTERS].casefold()
    folded = "".join(char for char in unicodedata.normalize("NFKD", distinct) if not unicodedata.combining(char))
    words = re.findall(r"[^\W_]{2,}", folded)
    return list(dict.fromkeys(word[:STEM_LETTERS] if word.isalpha() else word[:40] for word in words))
