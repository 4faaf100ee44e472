from hypothesis import given
from hypothesis import strategies as st

from bot.integrations.background import KEPT_BYTES, Output

LEFT_OUT = "[Earlier output left out.]\n"


async def test_a_flood_keeps_its_last_whole_lines_and_says_so_once():
    output = Output()
    for start in range(0, 60_000, 1000):
        output.add(b"".join(b"line %d\n" % number for number in range(start, start + 1000)))
    notice, *lines = (await output.take(str, 10 * KEPT_BYTES, ended=False)).splitlines(keepends=True)
    assert notice == LEFT_OUT and KEPT_BYTES - 20 < len("".join(lines)) <= KEPT_BYTES
    assert lines == [f"line {number}\n" for number in range(60_000 - len(lines), 60_000)]
    output.add(b"next\n")
    assert await output.take(str, 100, ended=False) == "next\n"


async def test_an_endless_line_is_dropped_whole():
    output = Output()
    for data in (b"x" * (KEPT_BYTES + 1), b"xx", b"x\nafter"):
        output.add(data)
    assert await output.take(str, 100, ended=True) == f"{LEFT_OUT}after\n"


@given(st.lists(st.integers(1, 8), min_size=30, max_size=30))
async def test_output_is_the_same_however_it_arrives(sizes):
    output, rest, said = Output(), "ž\r\nkey s3cret\r\n\r\n5%\rend".encode(), ""
    for size in sizes:
        data, rest = rest[:size], rest[size:]
        output.add(data)
        said += await output.take(lambda text: text.replace("s3cret", "*"), 100, ended=not rest)
    assert said == "ž\nkey *\n\n5%\nend\n"
