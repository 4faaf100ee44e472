"""Text that is fit to print."""

import re
from collections.abc import Sequence

from bot.domain.chat import Button

# Controls other than tab and newline, lone surrogates, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE_OR_CODE = re.compile(r"\\([!-/:-@\[-`{-~])|(`+)(?!`).*?(?<!`)\2(?!`)")


def harmless(text: str) -> str:
    """Control characters are spelt out, so that they neither act on the terminal nor hide."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def unescaped(markdown: str) -> str:
    """Markdown reads well as it is, but for its backslashes. Code keeps every character."""
    if "\\" not in markdown:
        return markdown
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(markdown)
    code = {line for block in blocks if block.map and block.tag == "code" for line in range(*block.map)}
    return "\n".join(
        line if number in code else _ESCAPE_OR_CODE.sub(lambda found: found[1] or found[0], line)
        for number, line in enumerate(markdown.split("\n"))
    )


def numbered(buttons: Sequence[Button]) -> list[str]:
    return [f"[{number}] {' '.join(button.label.split())}" for number, button in enumerate(buttons, 1)]
