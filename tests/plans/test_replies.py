import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.plans.format.characters import folded
from bot.plans.replies.reader import Answer, Intent, read_answer

# Both sets are model-labelled.
FILES = [Path(__file__).parents[1] / "data/approval-phrases.jsonl", Path(__file__).parent / "more-answers.jsonl"]
SETS = [[json.loads(line) for line in file.read_text("utf-8").splitlines()] for file in FILES]
GO_AHEADS = [line["text"] for line in SETS[1] if line["intent"] == "run"]


@pytest.mark.parametrize("lines", SETS)
def test_no_other_answer_is_taken_for_a_go_ahead_or_an_approval(lines):
    for line in lines:
        intent = read_answer(line["text"]).intent
        assert intent in (line["intent"], Intent.OTHER, Intent.UNCLEAR, Intent.MAYBE_RUN), line


@pytest.mark.parametrize("lines", SETS)
@pytest.mark.parametrize("spelt", [str, folded, str.upper])
def test_answers_in_shipped_languages_are_understood(lines, spelt):
    wanted = [line for line in lines if line["intent"] not in ("change", "other") and line["lang"] not in ("zh", "ja")]
    missed = [line for line in wanted if not read_answer(spelt(line["text"])).intent.endswith(line["intent"])]
    assert len(missed) <= len(wanted) * 0.05, missed


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("run move-shop.md", Answer(Intent.RUN, "move-shop.md")),
        ("Spusť workspace/plans/My_Plan.md.", Answer(Intent.RUN, "workspace/plans/My_Plan.md")),
        ("execute the plan move-shop now", Answer(Intent.RUN, "move-shop")),
        ("run the `backup` plan", Answer(Intent.RUN, "backup")),
        ("move-shop ausführen", Answer(Intent.RUN, "move-shop")),
        ("run tests", Answer(Intent.RUN, "tests")),
        ("approve move-shop", Answer(Intent.YES, "move-shop")),
        ("cancel move-shop", Answer(Intent.REJECT, "move-shop")),
        ("Run it tonight at 2", Answer(Intent.LATER, when="tonight at 2")),
        ("spusť move-shop zítra v 6:30", Answer(Intent.LATER, "move-shop", "zítra v 6:30")),
        ("yes, exeucte it", Answer(Intent.MAYBE_RUN)),
        ("not now", Answer(Intent.NO)),
        ("fire when ready captain", Answer(Intent.OTHER)),
        ("make it happen", Answer(Intent.UNCLEAR)),
        ("run a.md b.md", Answer(Intent.OTHER)),
        ("run it " * 50, Answer(Intent.OTHER)),
        ("", Answer(Intent.OTHER)),
    ],
)
def test_names_times_and_slips_are_told_apart(text, answer):
    assert read_answer(text) == answer


SPOILERS = ["{}?", '"{}"', "~{}~", "> {}", "{}...", "{} 🙄", "{} /s", "don't {}", "{} not", "ne {}", "nie {}", "не {}"]
SPOILERS += ["no, {}", "{} nicht", "{} tomorrow", "{} zítra", "{} later", "{} if safe", "he said {}", "{} 2", "`{} x`"]


def test_a_go_ahead_with_a_doubt_added_never_runs():
    spoilt = [spoiler.format(text) for text in GO_AHEADS for spoiler in SPOILERS]
    assert [text for text in spoilt if read_answer(text).intent is Intent.RUN] == []


@settings(max_examples=200)
@given(st.text(max_size=30), st.sampled_from(GO_AHEADS))
def test_any_text_is_read_and_a_question_never_runs(noise, go_ahead):
    assert read_answer(noise).plan in noise
    assert read_answer(f"{go_ahead}{noise}?").intent is Intent.OTHER
