import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.channels.slack import blocks, markup
from bot.channels.slack.api import Identity
from bot.channels.slack.passages import plain, read, split
from bot.domain.chat import Address, Button, Outbound
from bot.domain.markdown import escape, fence, utf16_length
from tests.fakes.slack import check_blocks, seen

DM = Address("slack", "D1")
BITS = [
    *("word", "a_b", "<host>", "&", "&amp;", "🙂", "č", " ", "  ", "\t", "\n", "\n\n", "\r\n", "\\", "!", "x" * 70),
    *("`", "```", "\n```\n", "\n~~~\n", "*", "**", "**bold** ", "`co de`", "~~", "\n# ", "\n> ", "\n- ", "\n7. "),
    *(
        "\n   ",
        "\n    ",
        "[a](https://example.com/?a&b)",
        "https://example.com/x",
        "\n|a|b|\n|-|-|\n|1|2|\n",
        "\n---\n",
    ),
]
documents = st.lists(st.sampled_from(BITS), min_size=10, max_size=90).map("".join)


def letters(markdown):
    """Every character but white space, with whether it is in a code block."""
    return [(each, part.kind == "code") for part in read(markdown) for each in part.text if not each.isspace()]


@settings(max_examples=150)
@given(documents, st.integers(60, 200))
def test_parts_fit_and_lose_nothing(text, room):
    parts = split(Outbound(DM, text, (Button("Run", "run"),)), room)
    assert [letter for part in parts for letter in letters(part.text)] == letters(text)
    assert [bool(part.buttons) for part in parts] == [False] * (len(parts) - 1) + [True]
    for part in parts:
        check_blocks(content := blocks.message(part)["blocks"])
        assert seen(content) == plain(read(part.text))
        assert utf16_length(seen(content)) <= room


@given(st.lists(st.text(" \t`~*<>&\\a🙂", max_size=15).map("a{}".format), min_size=1, max_size=40))
def test_code_is_cut_between_lines_and_stays_exact(lines):
    parts = split(Outbound(DM, fence("\n".join(lines))), 60)
    assert "\n".join(plain(read(part.text)) for part in parts) == "\n".join(lines)


def test_a_command_that_fits_one_part_is_not_cut():
    command = "cd /srv\n" * 7 + "ls"
    parts = split(Outbound(DM, f"{'word ' * 12}\n{fence(command)}"), 120)
    assert [plain(read(part.text)) for part in parts] == [" ".join(["word"] * 12), command]


def test_emphasis_and_links_survive_a_cut():
    parts = split(Outbound(DM, f"**{'bold ' * 30}end** and [docs](https://example.com/?a=1&copy;)"), 100)
    spans = [span for part in parts for passage in read(part.text) for span in passage.spans]
    assert "".join(span.text for span in spans if "bold" in span.styles) == "bold " * 30 + "end"
    assert (spans[-1].text, spans[-1].url) == ("docs", read("[a](https://example.com/?a=1&copy;)")[0].spans[0].url)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("3. one\n   ```\n   ls\n   ```\n4. two\n   - deep", "3. one\nls\n4. two\n    • deep"),
        ("|host|disk|\n|-|-|\n|web10|9%|", "host   disk\n-----  ----\nweb10  9%"),
        (f"|host|note|\n|-|-|\n|a|{'x' * 50}|\n|b|ok|", f"host: a\nnote: {'x' * 50}\n\nhost: b\nnote: ok"),
        (">" * 200 + " deep", ">" * 200 + " deep"),
        ("__init__.py, 2*3*4 and <db:5432>", "__init__.py, 2*3*4 and <db:5432>"),
        ("| cmd |\n|-|\n| `a | b` |", "| cmd |\n|-|\n| `a | b` |"),
        ("```sh host=web1\nls\n```", "host=web1\nls"),
        ("[error]: disk\n<b>x</b>", "[error]: disk\n<b>x</b>"),
        ("[plan](plans/a.md) ![chart](https://example.com/c)", "plan (plans/a.md) chart (https://example.com/c)"),
        (escape("# *a* __init__ [b](c) 1. `d`"), "# *a* __init__ [b](c) 1. `d`"),
    ],
)
def test_markdown_reads_well(markdown, expected):
    assert seen(blocks.message(Outbound(DM, markdown))["blocks"]) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<@UBOT|bot>: /planbot show a", ("/show a", True)),
        ("@planbot execute", ("execute", True)),
        ("run it <@UBOT>", ("run it", False)),
        ("is <@UBOT> up?", ("is @bot up?", False)),
        (" /stop", ("/stop", False)),
        ("ping <http://web1.example|web1.example>", ("ping web1.example", False)),
        ("ssh <mailto:root@web1.example|root@web1.example>", ("ssh root@web1.example", False)),
        ("<https://a.example/?a&amp;b> <https://b.example|b>", ("https://a.example/?a&b b (https://b.example)", False)),
        ("<#C1|ops> <@U2> <!here>", ("#ops @U2 @here", False)),
        ("&amp;lt; &lt;@UBOT&gt; &copy;", ("&lt; <@UBOT> &copy;", False)),
    ],
)
def test_slack_markup_becomes_what_the_person_typed(written, expected):
    assert markup.words(written, Identity("UBOT", "bot", "T1")) == expected
