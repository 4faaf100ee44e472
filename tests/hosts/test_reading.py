import base64
import gzip
import random
import re

import pytest

from bot.hosts.files.document import BLOCK
from bot.hosts.files.reading import read_excerpt
from bot.hosts.files.searching import glob, grep, list_dir
from bot.policy.secrets import Masker
from tests.fakes.machines import refused

anywhere = pytest.mark.parametrize("site", ["local", "ssh", "files_only"], indirect=True)
here = pytest.mark.parametrize("site", ["local"], indirect=True)
MASK = Masker(["made-up-secret"], b"key").mask
BODY = [base64.b64encode(random.Random(seed).randbytes(48)).decode() for seed in range(50)]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *BODY, "-----END PRIVATE KEY-----\n"])
LOG = "".join(f"line {n} {'FATAL out of memory' if n == 60_000 else 'is fine'}\n" for n in range(1, 100_001))


def put(site, name, content):
    (path := site.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


async def read(site, path, characters=2000, mask=MASK, **where):
    return await read_excerpt(site.host, path, characters=characters, mask=mask, **where)


async def search(site, pattern, path="", seconds=60, characters=2000, **more):
    path = path or str(site.folder)
    found = await grep(site.host, pattern, path, characters=characters, seconds=seconds, mask=MASK, **more)
    return found.replace(f"{site.folder}/", "")


class Metered:
    def __init__(self, host):
        self._host, self.pulled = host, 0

    def __getattr__(self, name):
        return getattr(self._host, name)

    async def read(self, path, **where):
        data = await self._host.read(path, **where)
        self.pulled += len(data)
        return data


@anywhere
async def test_the_cause_in_the_middle_of_a_big_log_can_be_found_and_read(site, request):
    path = put(site, "app.log", LOG)
    start = await read(site, path)
    assert len(start) <= 2000 and start.startswith("line 1 is") and "Cut" in start and "`grep`" in start
    site.host = Metered(site.host)
    assert (await search(site, "fatal", ignore_case=True, context=1)).splitlines() == [
        "app.log-59999-line 59999 is fine",
        "app.log:60000:line 60000 FATAL out of memory",
        "app.log-60001-line 60001 is fine",
    ]
    assert (await read(site, path, start_line=60_000, lines=1)).startswith("line 60000 FATAL out of memory\n[")
    if request.node.callspec.params["site"] != "files_only":
        assert site.host.pulled < len(LOG) / 3
    assert (await read(site, path, start_line=-2)).startswith("line 99999 is fine\nline 100000 is fine\n[")
    assert "ends before" in await read(site, path, start_line=100_001)
    many = await search(site, "fine$")
    assert len(many) <= 2000 + len(str(site.folder)) and "Cut" in many


@here
async def test_following_the_hints_pages_through_every_line_once(site):
    lines = [f"{n} " + "ž" * random.Random(n).randrange(200) for n in range(900)]
    path = put(site, "a", "\r\n".join(lines))
    for start, expected in [(1, lines), (-300, lines[-300:])]:
        seen = []
        while start:
            *page, note = (await read(site, path, 9000, str, start_line=start)).split("\n")
            seen += page
            start = (found := re.search(r"offset=(-?\d+)", note)) and int(found[1])
        assert seen == expected


@here
async def test_every_kind_of_file_gets_a_clear_answer(site):
    for text in ("a\n\nb\n", "\n"):
        assert await read(site, put(site, "a", text)) == text
    assert "empty" in await read(site, put(site, "a", ""))
    assert "zcat" in await read(site, put(site, "a", gzip.compress(b"x", mtime=0)))
    assert (await read(site, put(site, "a", "žluť\r\n".encode("utf-16")))).startswith("žluť\n[The file is in UTF-16-LE")
    assert (await read(site, put(site, "a", b"caf\xe9 noir\n"))).startswith("café noir\n[The file is not UTF-8")
    long = await read(site, put(site, "a", "x " * 400_000 + "\nnext\n"))
    assert len(long) <= 2000 and "long line 1" in long and "offset=2" in long
    assert "MemTotal" in await read(site, "/proc/meminfo")


@here
@pytest.mark.parametrize("filler", [0, (BLOCK - 1500) // 100])
async def test_no_page_or_search_shows_part_of_a_secret(site, filler):
    path = put(site, "a", ("." * 99 + "\n") * filler + PEM + "last made-up-secret\n" + ("." * 99 + "\n") * 500)
    shown = await read(site, path, start_line=filler + 20, lines=3) + await read(site, path, start_line=-509)
    shown += await search(site, "^last", context=20) + await search(site, "BEGIN", context=20)
    assert "last [masked" in shown and not any(line[:20] in shown for line in BODY)
    for guess in (re.escape(BODY[25][:9]), "last made-u"):
        assert await search(site, guess) == "No match."
    path = put(site, "b", "made-up-secret " * 30_000)
    assert "made" not in await read(site, path) and await search(site, "made|cret", path) == "No match."


@here
async def test_line_numbers_hold_when_a_mask_joins_lines(site):
    def mask(text):
        return re.sub("(?s)-----BEGIN.*?END PRIVATE KEY-----", "[key]", text)

    path = put(site, "a", f"first\n{PEM}last\n")
    assert await read(site, path, mask=mask) == "first\n[key]\nlast\n"
    assert (await read(site, path, mask=mask, start_line=20, lines=2)).startswith("[masked]\n")
    assert (await grep(site.host, "last", path, characters=999, seconds=60, mask=mask)).endswith(":54:last")


@anywhere
async def test_a_search_finds_the_same_lines_however_files_are_saved(site):
    for name, content in {
        "crlf.ini": "x\r\nport = 80\r\n",
        "bom.ini": "\ufeffport = 80",
        "deep/wide.ini": "port = 80\n".encode("utf-16"),
        "other.txt": "příliš\n",
        ".git/config.ini": "port = 80\n",
        "binary.ini": b"\0\nport = 80\n",
    }.items():
        put(site, name, content)
    (site.folder / "link.ini").symlink_to("bom.ini")
    (site.folder / "circle").symlink_to(".")
    expected = ["bom.ini:1:port = 80", "crlf.ini:2:port = 80", "link.ini:1:port = 80", "deep/wide.ini:1:port = 80"]
    assert (await search(site, "^port = 80$")).splitlines() == expected
    assert (await search(site, r"\Aport = \d+", include="deep/*.{ini,txt}")).splitlines() == expected[3:]
    assert await search(site, "p..li.$") == await search(site, "PŘÍ", ignore_case=True) == "other.txt:1:příliš"


@anywhere
async def test_a_search_never_enters_the_bots_own_files(site, tmp_path):
    for name in ("state/db", "workspace/a", "workspace/b", "workspace/c"):
        (tmp_path / name).write_text(f"needle in {name}")
    (tmp_path / "workspace/hard").hardlink_to(tmp_path / "state/db")
    (tmp_path / "workspace/soft").symlink_to(tmp_path / "state/db")
    found = await search(site, "needle", str(tmp_path))
    assert "needle in workspace/a" in found and "needle in state" not in found


@pytest.mark.parametrize("site", ["files_only"], indirect=True)
async def test_bad_patterns_neither_hang_nor_crash(site):
    put(site, "a", "a" * 60 + "!\n")
    assert "Stopped after" in await search(site, "^(a|aa)+$", seconds=0.3)
    for pattern in ("(", "((a{999}){999}){999}"):
        with refused("bad_pattern"):
            await search(site, pattern)
    put(site, "a", "x " * 300_000 + "needle" + " y" * 300_000 + "\nneedle\n")
    first, second = (await search(site, "needle")).splitlines()
    assert "x needle y" in first and len(first) < 500 and second == "a:2:needle"


@anywhere
async def test_listing_and_globbing(site):
    for name in ("a.py", "src/b.py", "src/deep/c.txt", ".git/d.py", "odd\nname"):
        put(site, name, "12345")

    async def names(pattern, characters=2000):
        found = await glob(site.host, pattern, str(site.folder), characters=characters)
        return found.replace(f"{site.folder}/", "").splitlines()

    assert await names("*.py") == await names("**/*.py") == ["a.py", "src/b.py"]
    assert await names("src/*") == await names(f"{site.folder}/src/*") == ["src/b.py", "src/deep/"]
    assert await names("./*.py") == ["a.py"] and await names("s*/**/*.{txt,md}") == ["src/deep/c.txt"]
    assert "Cut" in (await names("*", 100))[-1]
    listed = (await list_dir(site.host, str(site.folder), characters=2000)).splitlines()
    assert [line.split()[0] for line in listed] == [".git/", "src/", "a.py", "odd\\nname"] and " 5 B " in listed[2]
    assert "of 4 entries" in await list_dir(site.host, str(site.folder), characters=150)
    with refused("missing"):
        await list_dir(site.host, "absent", characters=2000)


@here
@pytest.mark.parametrize("filler", [0, 40_000])
@pytest.mark.parametrize(
    ("start", "end", "note"),
    [
        (b"a\r\n", b"b\n", "Line ends are mixed"),
        (b"\xef\xbb\xbfa\n", b"b\n", "byte order mark"),
        (b"a\n", b"b", "No final newline"),
    ],
)
async def test_what_the_text_does_not_show_is_noted(site, filler, start, end, note):
    path = put(site, "a", start + b"x\n" * filler + end)
    first, last = await read(site, path), await read(site, path, start_line=-2)
    assert first.startswith("a\n") and note in first + last
    assert "No final newline" not in first or not filler


@here
async def test_a_search_for_carriage_returns_says_that_it_cannot_see_them(site):
    put(site, "a", "a\r\n")
    assert "CRLF" in await search(site, r"\r$")
