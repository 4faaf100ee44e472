import pytest

from bot.domain.text import NotUtf8, decode_text

TEXT = "Ċ is 0a 01 in UTF-16\nžluťoučký\n"
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_byte_order_mark_decides_and_is_dropped(encoding):
    assert decode_text(f"\ufeff{TEXT}".encode(encoding), declared="windows-1250") == TEXT


def test_without_a_mark_it_is_utf8_or_what_was_declared():
    assert decode_text(TEXT.encode()) == TEXT
    assert decode_text("žluť".encode("cp1250"), declared="windows-1250") == "žluť"
    assert decode_text(TEXT.encode(), declared="no-such-charset") == TEXT
    assert decode_text("café".encode("cp1252"), "replace") == "caf\ufffd"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_bad_byte_is_named_by_its_line(encoding):
    with pytest.raises(NotUtf8, match="line 3: "):
        decode_text(f"\ufeff{TEXT}\udc00\nmore".encode(encoding, "surrogatepass"))
