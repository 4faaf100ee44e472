"""A download as text for a model. This blocks."""

import re

from bot.domain.problem import Problem
from bot.domain.text import decode_text
from bot.integrations.web.fetch import MOST_BYTES, Download

_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = "application/octet-stream"
_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")
_META_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


def readable(page: Download) -> str:
    text = _decode(page)
    if _BINARY.match(page.media_type) or "\0" in text[:4096]:
        raise Problem("integrations.not_text", url=str(page.url), kind=page.media_type)
    looks_like_html = re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE)
    if page.media_type in _HTML or (page.media_type == _UNLABELLED and looks_like_html):
        text = _article(text, str(page.url))
    return f"{text}\n[The rest is over the limit of {MOST_BYTES:,} bytes.]" if page.cut else text


def _decode(page: Download) -> str:
    declared = _META_CHARSET.search(page.body[:4096]) if page.media_type in _HTML else None
    return decode_text(page.body, "replace", page.charset or (declared[1].decode() if declared else ""))


def _article(html: str, url: str) -> str:
    import trafilatura

    if not re.search("<html", html, re.IGNORECASE):  # the library takes no fragments
        html = f"<html><body>{html}</body></html>"
    text = trafilatura.extract(html, url=url, output_format="markdown", include_links=True, favor_recall=True)
    return text or trafilatura.html2txt(html) or "[No text. The page may need JavaScript.]"
