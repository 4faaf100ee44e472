import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.problem import Problem
from bot.hosts.files.text import TextFile, replace_once
from tests.fakes.machines import refused

ENCODINGS = [
    (b"", "utf-8"),
    (b"", "cp1250"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


@pytest.mark.parametrize(("mark", "encoding"), ENCODINGS)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_edit_keeps_encoding_mark_and_endings(mark, encoding, ending):
    def saved(text):
        return mark + text.replace("\n", ending).encode(encoding)

    file = TextFile.decode(saved("# žluťoučký\nport = 80\nend"))
    edited = replace_once(file.text, "port = 80\r\n", "port = 81\r\nhost = a\n")
    assert file.encode(edited) == saved("# žluťoučký\nport = 81\nhost = a\nend")


def test_untouched_lines_keep_their_own_endings():
    file = TextFile.decode(b"a\r\nb\nc\r\nd\ne\r\n")
    assert file.encode("new\na\nb\nC\nd\ne\n") == b"new\r\na\r\nb\nC\r\nd\ne\r\n"


@given(st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\r\n", b"\xe9", b"\xff\xfe", codecs.BOM_UTF8])) | st.just([]))
def test_an_unchanged_file_comes_back_byte_for_byte(pieces):
    try:
        file = TextFile.decode(data := b"".join(pieces))
    except Problem:
        assert data.startswith(b"\xff\xfe")
    else:
        assert file.encode(file.text) == data


def test_what_cannot_be_edited_is_refused():
    with refused("binary"):
        TextFile.decode(b"\x7fELF\0\0")
    with refused("unencodable"):
        TextFile.decode(b"caf\xe9\n").encode("ž\n")
    for old, key in [("", "old_empty"), ("b", "old_absent"), ("aa", "old_repeated")]:
        with refused(key):
            replace_once("aaa", old, "x")


@pytest.mark.parametrize("data", [b"a\nb\n", b"a\r\nb\r\n", b"a\r\nb\n", b"a\r\r\nb\r\n", b"a\rb\r"])
def test_line_ends_can_be_forced(data):
    file = TextFile.decode(data)
    assert [file.encode(file.text, eol) for eol in ("lf", "crlf", "", None)] == [b"a\nb\n", b"a\r\nb\r\n", data, data]


@pytest.mark.parametrize("stray", [b"\xe9", b"\xff", b"\x92", b"\xe2\x82", b"\xed\xa0\x80"])
@pytest.mark.parametrize("line", ["port = 80", "80 # b"])
def test_stray_bytes_survive_an_edit_and_new_letters_stay_utf8(stray, line):
    data = "# žluťoučký\nport = 80\n".encode() + b"a\xfe = 80 # b" + stray + "\n\ufffd\n".encode()
    file, new = TextFile.decode(data), line.replace("80", "é€")
    assert "žluťoučký" in file.text and file.text.encode()
    assert file.encode(replace_once(file.text, line, new)) == data.replace(line.encode(), new.encode())


def test_lines_that_differ_only_in_a_stray_byte_keep_their_own():
    file = TextFile.decode("žluťoučký\n".encode() + b"a\xe8\r\na\xe9\r\n")
    assert file.encode(f"new\n{file.text}", "lf") == "new\nžluťoučký\n".encode() + b"a\xe8\na\xe9\n"


@pytest.mark.parametrize(
    ("data", "letter"),
    [
        (b"a = 1 \xff\n", "é".encode()),
        (b"it\x92s\n", "é".encode()),
        (codecs.BOM_UTF8 + b"caf\xe9 caf\xe9\n", "é".encode()),
        (b"caf\xe9\n", b"\xe9"),
        ("TĚŠÍ mě, příliš\n".encode("cp1250"), b"\xe9"),
    ],
)
def test_a_new_letter_is_in_the_encoding_that_the_file_most_likely_has(data, letter):
    file = TextFile.decode(data)
    assert file.encode(f"{file.text}é") == data + letter
