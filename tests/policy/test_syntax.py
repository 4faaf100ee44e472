"""The commands found in a line are the ones bash starts. Lines name no real program, and PATH leads nowhere."""

import random
import shutil
import subprocess

from bot.policy.commands.syntax import simple_commands
from bot.policy.commands.verdict import Refusal

PIECES = [
    *["aa", "bb", " aa", " bb", " -x", " ", " ", " 2", "=", "é", "\t", "#", " #", "\\", "\\\n", " \\\n", "\\ ", "\\;"],
    *[";", "; ", "\n", "\n", " | ", "|", " && ", "&", "(", ")", "{ ", "; }", "{", "}", ",", "!", "! ", "[", "]"],
    *["'", '"', "''", "'a b'", '"a\\"b"', '"\\a"', '"a$"', "$", "`", " 2>&1", " >/dev/null ", ">out", " </dev/null "],
    *["for v in p q; do aa $v", "; done", "if aa; then bb", "; fi", " <<<w"],
]
# Records each command in a file of its own, and succeeds.
SCRIPT = """
PATH=$PWD/nowhere
command_not_found_handle() { printf '%s\\037' "$@" >"$LOG/$number.$BASHPID"; }
number=0
while IFS= read -r -d '' line; do (eval "$line"; wait) </dev/null; number=$((number + 1)); done
"""


def accepted_lines(count, seed):
    chance, found = random.Random(seed), {}
    while len(found) < count:
        line = chance.choice(["aa", "aa ", "aa | bb ", ""]) + "".join(chance.choices(PIECES, k=chance.randint(2, 7)))
        try:
            commands = [simple.words for simple in simple_commands(line)]
        except Refusal:
            continue
        if commands and all(words[0].text in ("aa", "bb") and all(w.literal for w in words) for words in commands):
            found[line] = {tuple(word.text for word in words) for words in commands}
    return found


def disagreements(lines, folder):
    log, work = folder / "log", folder / "work"
    log.mkdir()
    work.mkdir()
    text = "".join(f"{line}\0" for line in lines).encode()
    bash = [shutil.which("bash"), "--norc", "-c", SCRIPT]
    subprocess.run(bash, input=text, cwd=work, env={"LOG": str(log)}, capture_output=True, check=True)
    assert not list(work.iterdir())
    started = [(int(file.stem), tuple(file.read_text().split("\x1f")[:-1])) for file in log.iterdir()]
    assert len(started) > len(lines) / 2
    expected = list(lines.items())
    return [(expected[number][0], words) for number, words in started if words not in expected[number][1]]


def test_bash_starts_nothing_that_was_not_seen(tmp_path):
    assert disagreements(accepted_lines(800, seed=1), tmp_path) == []
