import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.channels.telegram.delivery import pages, plain
from bot.domain.markdown import code, escape, fence
from tests.fakes.telegram import parse_html, units


def seen(markdown):
    """What a person reads in each message, once Telegram's limits are checked."""
    texts = []
    for page in pages(markdown):
        text, entities = parse_html(page)
        assert text.strip() and units(text) <= 4096 and len(entities) <= 100
        assert plain(page) == text
        texts.append(text)
    return texts


@pytest.mark.parametrize(
    "text",
    [
        "ssh <host> <b>x</b> <db:5432> <root@web1> & done",
        "a_b and c_d_e, __init__ and pkg/__init__.py",
        "2*3*4 and 2**3**4 and 2 * 3",
        "rm *.log /tmp/* and /srv/*/logs/*/x and a/**/b/**/c",
        "/var/_cache_/x and _private_name_.py",
        "calls[0](x)\n\n[section]: value",
        "line one\nline two\n\n👨‍👩‍👧 next",
        "3. third\n7. seventh\n7) again",
        "> " * 60 + "deep",
    ],
)
def test_text_that_only_looks_like_markup_is_kept(text):
    assert seen(text) == [text]


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# Title `x`\n**a *b*** ~~c~~ (_d_).", "<b>Title </b><code>x</code>\n<b>a <i>b</i></b> <s>c</s> (<i>d</i>)."),
        ("**a `b` c**", "<b>a </b><code>b</code><b> c</b>"),
        ("[docs](http://localhost/a_b?c&d)", "docs (http://localhost/a_b?c&amp;d)"),
        ("- a\n  - b\n- c", "• a\n   • b\n• c"),
        ("> a\n>\n> > b\n\nc", "<blockquote>a\n\nb</blockquote>\n\nc"),
        (
            "1. Edit.\n   ```diff host=web1\n   -a\n   +  b\n   ```\n2. Reload.",
            '1. Edit.\n<i>host=web1</i>\n<pre><code class="language-diff">-a\n+  b</code></pre>\n2. Reload.',
        ),
        ("| host | use |\n|-|-|\n| web10 | 9% |", "<pre>host   use\n-----  ---\nweb10  9%</pre>"),
        (f"| host | note |\n|-|-|\n| web1 | {'x' * 40} |", f"<b>host: web1</b>\nnote: {'x' * 40}"),
        ("| cmd |\n|-|\n| `a | b` |", "<pre>| cmd |\n|-|\n| `a | b` |</pre>"),
    ],
)
def test_markdown_becomes_telegram_html(markdown, html):
    assert pages(markdown) == [html]


def test_limits_count_utf16_and_entities():
    assert [len(text) for text in seen("😀" * 2049)] == [2048, 1]
    assert len(seen("<" * 4096)) == 1
    assert " ".join(seen("`a` " * 300)).split() == ["a"] * 300


def test_a_cut_spares_joined_emoji():
    assert all(text.replace("👨‍👩‍👧", "") in ("", "x") for text in seen("x" + "👨‍👩‍👧" * 600))


PIECES = st.sampled_from(
    [
        *"*_`[]()<>|&#\\😀é\n ",
        *("**", "~~", "\n\n", "\n```\n", "\n```sh ", "\n> ", "\n- ", "\n1. ", "\n    ", "\n|-|-|\n", "\r\n", "\ud83d"),
        *("](http://Q)", "Q", " Q ", "Q" * 700, "Q😀 " * 400, "`Q` " * 60, "**Q** " * 60, "\n| Q | Q |"),
    ]
)


@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_markdown_fits_parses_and_keeps_its_words(markdown):
    languages = "".join(re.findall(r'language-[^"]*', "".join(pages(markdown))))
    assert ("".join(seen(markdown)) + languages).count("Q") >= markdown.count("Q")


LINE = st.builds(
    lambda indent, body, n: " " * indent + body * n,
    st.integers(0, 8),
    st.text("a<&`*😀", min_size=1, max_size=9),
    st.integers(1, 99),
)


@given(st.lists(LINE, min_size=1, max_size=60))
def test_code_lines_cross_cuts_unchanged(lines):
    blocks = [text for page in pages("Intro\n" + fence("\n".join(lines), "sh")) for _, text in parse_html(page)[1]]
    assert "\n".join(blocks).split("\n") == lines


@given(st.text("ab1.*_`[]()<>|&#\\~!-+= ", min_size=1).map(str.strip).filter(bool))
def test_escaped_values_show_as_they_are(value):
    assert seen(escape(value)) == seen(code(value)) == [value]
