"""Input far past a limit is refused in one sentence, by a process that has no memory for all of it."""

import resource
import subprocess
import sys

import pytest

PLANBOT = [sys.executable, "-c", "from bot.cli.main import main; main()"]
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("words", "content"),
    [
        ("plans check", None),
        ("plans list --config", None),
        ("plans list --config", ALIASES),
        ("plans list --config", "[" * 100_000),
    ],
    ids=["huge plan", "huge config", "config that multiplies", "deep config"],
)
def test_it_is_refused_under_a_memory_cap(tmp_path, words, content):
    with (file := tmp_path / "input").open("w") as stream:
        stream.write(content) if content else stream.truncate(4 << 30)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))

    done = subprocess.run([*PLANBOT, *words.split(), file], capture_output=True, text=True, preexec_fn=cap)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:7]) == (1, 1, "Error: ")
