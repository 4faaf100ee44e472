"""Reading replies in free words: fitting the guess, and measuring the whole reader.

python -m benchmarks.replies fit             # needs `pip install scikit-learn`; rewrites the shipped weights
python -m benchmarks.replies FILE.jsonl      # lines of {"text": …, "means": "run" | "save" | …}
"""

import json
import math
import sys
from collections import Counter
from pathlib import Path

from bot.plans.replies.grammar import Intent
from bot.plans.replies.guess import WEIGHTS, Meaning, features, guess
from bot.plans.replies.reader import read_answer

ROOT = Path(__file__).parents[1]
SCALE, SMALLEST_KEPT = 10, 3  # weights are whole numbers, and a feature whose largest is below this is left out
AFTER_A_CARD = (Meaning.RUN, Meaning.SAVE, Meaning.REJECT)
# A bare yes approves, and gets the button that runs.
BY_GRAMMAR = {Intent.RUN: "run", Intent.MAYBE_RUN: "run", Intent.YES: "run", Intent.SAVE: "save"}
BY_GRAMMAR |= {Intent.REJECT: "reject", Intent.LATER: "schedule", Intent.NO: "no"}


def fit():
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression

    files = sorted((ROOT / "tests/data/replies").glob("*.tsv"))
    lines = [line.split("\t") for file in files for line in file.read_text("utf-8").splitlines()]
    found = [features(text) for _, text in lines]
    counts = Counter(name for names in found for name in names)
    vectorizer = DictVectorizer()
    rows = [{name: 1 / math.sqrt(len(names)) for name in names if counts[name] > 1} for names in found]
    matrix = vectorizer.fit_transform(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype("int32"), matrix.indptr.astype("int32")
    model = LogisticRegression(C=20, max_iter=1000).fit(matrix, [list(Meaning).index(label) for label, _ in lines])
    columns = dict(zip(["", *vectorizer.feature_names_], [model.intercept_, *model.coef_.T], strict=True))
    weights = {name: [round(each * SCALE) for each in column] for name, column in columns.items()}
    kept = {name: each for name, each in weights.items() if not name or max(map(abs, each)) >= SMALLEST_KEPT}
    (ROOT / "bot" / WEIGHTS).write_text(json.dumps(kept, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")
    print(f"{len(kept)} features from {len(lines)} replies")


def reading(text, means):
    """What the person gets done, or gets the button for."""
    if means in ("stop", "undo"):
        return guess(text, Meaning(means))
    return BY_GRAMMAR.get(read_answer(text).intent) or guess(text, *AFTER_A_CARD)


def measure(file):
    lines = [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]
    for meaning in Meaning:
        readings = Counter(str(reading(line["text"], meaning)) for line in lines if line["means"] == meaning)
        print(f"{meaning:7}{readings[meaning]:4} of {readings.total():3}  {dict(readings.most_common())}")
    running = [line for line in lines if read_answer(line["text"]).intent is Intent.RUN]
    print(f"Run with no button: {len(running)}, wrongly: {sum(line['means'] != 'run' for line in running)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    fit() if sys.argv[1] == "fit" else measure(sys.argv[1])
