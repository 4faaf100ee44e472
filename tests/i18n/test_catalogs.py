import ast
import re
from datetime import UTC
from pathlib import Path

import pytest
from babel import Locale
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import bot
from bot.alerts import messages
from bot.domain.chat import Address
from bot.i18n.catalog import all_entries, shipped
from bot.i18n.texts import Texts, fixed_parts
from bot.plans.stages import Stage
from bot.runs.card_hosts import stage_lines
from bot.store.incidents import Incident

ENGLISH = all_entries("en")
SOURCE = {file: file.read_text() for file in Path(bot.__file__).parent.rglob("*.py")}


def faults(entries, language):
    yield from (f"{key}: missing" for key in ENGLISH.keys() - entries.keys())
    yield from (f"{key}: not in English" for key in entries.keys() - ENGLISH.keys())
    for key in ENGLISH.keys() & entries.keys():
        english, entry = ENGLISH[key], entries[key]
        if isinstance(english, dict) != isinstance(entry, dict):
            yield f"{key}: plural in one language only"
        elif isinstance(entry, dict):
            if needed := {*Locale.parse(language).plural_form.tags, "other"} - entry.keys():
                yield f"{key}: lacks {needed}"
            if any(
                fixed_parts(form) | {"{count}"} != fixed_parts(english["other"]) | {"{count}"}
                for form in entry.values()
            ):
                yield f"{key}: placeholders differ"
        elif not entry.strip() or fixed_parts(entry) != fixed_parts(english):
            yield f"{key}: placeholders differ: {fixed_parts(entry) ^ fixed_parts(english)}"


@pytest.mark.parametrize("language", shipped())
def test_every_catalog_matches_the_english_one(language):
    assert sorted(faults(all_entries(language), language)) == []


def test_the_check_notices_a_missing_entry_a_lost_placeholder_and_a_translated_command():
    entries = all_entries("cs") | {"chat.rejected": "Zamítnuto.", "chat.help_more": "Ostatní: {slash}pomoc all"}
    del entries["chat.stopped"]
    assert sorted(fault.split(":")[0] for fault in faults(entries, "cs")) == [
        "chat.help_more",
        "chat.rejected",
        "chat.stopped",
    ]


def calls_with_keys():
    areas = {key.partition(".")[0] for key in ENGLISH}
    for file, source in SOURCE.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and re.search(
                r"Problem|Phrase|Trouble|texts|\.plain$|\.say$", ast.unparse(node.func)
            ):
                for argument in node.args[:2]:
                    key = argument.value if isinstance(argument, ast.Constant) else None
                    if isinstance(key, str) and re.fullmatch(r"\w+\.\w+", key) and key.partition(".")[0] in areas:
                        yield f"{file.name}:{node.lineno}", key, {keyword.arg for keyword in node.keywords}


def test_the_code_uses_only_keys_that_exist_and_gives_each_its_values():
    calls = list(calls_with_keys())
    assert len(calls) > 300
    for place, key, given_values in calls:
        assert key in ENGLISH, place
        needed = set(re.findall(r"\{(\w+)", str(ENGLISH[key]))) - {"slash"}
        assert None in given_values or needed <= given_values, f"{place} {key}"


def test_plurals_follow_the_language():
    assert [Texts("cs")("chat.tokens", count=count) for count in (1, 3, 5)] == ["1 token", "3 tokeny", "5 tokenů"]


@given(st.text("ab1 _*`[]()<>#-+.!|~&;\\=:/{}", min_size=1))
def test_values_stay_text(value):
    value = f"x{value}x"
    for key, name in (("chat.heard", "text"), ("chat.skipped", "text")):
        tokens = MarkdownIt().enable(["strikethrough", "table"]).parseInline(Texts()(key, **{name: value}))[0].children
        assert "".join(token.content for token in tokens).endswith(value)
        assert {token.type for token in tokens} <= {"text", "code_inline"}


@pytest.mark.parametrize(
    ("language", "lasted", "pause"),
    [
        ("en", "26 hr 5 min", "1 min 30 sec"),
        ("ru", "26 ч 5 мин", "1 мин 30 с"),
        ("uk", "26 год 5 хв", "1 хв 30 с"),
        ("de", "26 Std. 5 Min", "1 Min. 30 Sek"),
    ],
)
def test_lengths_of_time_are_in_the_readers_language(language, lasted, pause):
    incident = Incident(1, Address.parse("telegram:1"), 0, 0, "prod", ended_at=26 * 3600 + 310)
    assert messages.times(None, incident, Texts(language), UTC).endswith(f" {lasted}.")
    assert f" {pause}" in stage_lines(Stage("web", (1,), (("a",), ("b",)), "90"), Texts(language))[-1]
