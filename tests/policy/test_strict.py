import subprocess
import sys
from random import Random

import pytest

from bot.policy.commands.strict import strict
from tests.fakes.sshd import program

FLOOD = f"{sys.executable} -c 'while True: print(1)' 2>/dev/null"  # ignores SIGPIPE, and exits with 1 or 120

FAILING = {
    "bad\necho late": 3,
    "bad; echo late": 3,
    "# a | b\nbad # it's | fine\necho late": 3,
    "bad | cat": 3,
    "bad | true": 3,
    "echo a | bad | cat\necho late": 3,
    "echo a | cat | bad": 3,
    "bad | grep -q x": 3,
    "yes | bad": 3,
    "{ echo a; bad; } | grep -q a": 3,
    "{ bad; echo late; } | cat": 3,
    "sh -c 'kill -PIPE $$' | cat": 141,
    "bad |\n  # why\n  cat \\\n | cat": 3,
    "true | cat | cat\nbad > out\necho late": 3,
    "true && bad 2>&1 | cat > out\necho late": 3,
    "bad && true\necho late": 3,
    "true &&\n bad &&\n true; echo late": 3,
    "cd absent 2>/dev/null && true || bad && true; echo late": 3,
    "test -d . && bad && true; echo late": 3,
    "bad && test -d . && true; echo late": 3,
    "test -f absent && test -d .\necho late": 1,
    "test -f absent && echo late": 1,
    "bad | grep -q x && true\necho late": 3,
    "! true\necho late": 1,
    "! { echo a; bad; } | grep -q a\necho late": 1,
    "x=$(bad | cat); echo late": 3,
    'x="a $(bad; echo b)"; echo late': 3,
    "x=`bad | cat`; echo late": 3,
    "x=$(y=$(bad | cat); echo b); echo late": 3,
    "export X=$(bad | cat); echo late": 3,
    "(bad | cat; echo late); echo late": 3,
    "for x in 1 2; do bad | cat; echo late; done": 3,
    "echo a | while read -r x; do bad && true; echo late; done": 3,
    "f() { bad | cat; echo late; }\nf": 3,
    "case a in b|c) ;; (a) bad | cat;; esac; echo late": 3,
    "if false; then :; elif true; then bad | cat; else :; fi; echo late": 3,
    "bad <<E | cat\na\nE\necho late": 3,
    "cat <<E > out; bad | cat\na\nE\necho late": 3,
    "exec 9>out 8>out; bad | cat; echo late": 3,
    "IFS=_0; set -u; bad | cat; echo late": 3,
    "tail -f absent 2>/dev/null | cat": 1,
    "for x in 1 2; do bad; echo late; done && echo late": 3,
    "{ bad; echo late; } | cat && echo late": 3,
    "f() { bad; echo late; }; f && echo late": 3,
    "f() { bad; echo late; }\nf || exit $?": 3,
    "f() { for x in 1; do { bad; echo late; } | cat; done; echo late; }; g() { f; echo late; }; g || exit $?": 3,
    "export X=/backup/$(bad).gz; echo late": 3,
    'readonly X="$(bad)"; echo late': 3,
    "exec 2>&-; grep -v old absent > new && mv new conf\necho late": 2,
    "exec 2>&-; ! grep -q ERROR absent": 1,
    "exec 2>&-; ! no-such-program; echo late": 1,
}

UNCHANGED = [
    "",
    "# only a comment",
    "yes | head -1",
    "yes | cat | cat | head -1",
    "seq 1000000 | grep -q 1; echo next",
    f"{FLOOD} | head -1",
    "x=$(yes | head -1); echo $x",
    "echo a > log; tail -f log | { read -r x; echo $x; echo b >> log; exec <&-; sleep 0.2; echo c >> log; }",
    "mkfifo hold; { echo up; cat hold 2>&- & } | head -1; echo > hold",
    "bad | cat || true; echo next",
    "bad && echo no || echo other",
    "test -f absent && rm absent\necho next",
    "cd . && [ -f absent ] && rm absent; echo next",
    "echo a | grep -q x && echo found; echo next",
    "! true && echo no; echo next",
    'for f in a b; do [ -f "$f" ] && echo "$f"; done; echo next',
    "f() { bad && true; }; if f; then echo yes; else echo no $?; fi",
    "if { echo a; bad; } | grep -q a; then echo yes; fi",
    "! echo a | grep -q x; echo next",
    "set +e; bad; bad && true; echo $?",
    '[ -z "$(bad | cat)" ] && echo "$(bad; echo whole)" `bad; echo too`',
    "bad | cat & wait; (bad; echo on) & wait",
    "true | sh -c 'echo $$ > pid' & wait; [ $! = $(cat pid) ] && echo same",
    "for x; do :; done; for x do :; done; echo a | cat",
    "cat | tr a-z A-Z; echo err >&2 | cat",
    "env | grep -v '^_=' | grep -v ^SHLVL= | sort",
    "ls /dev/fd/ | cat; true | ls /dev/fd/",
    "exec 9>&1; echo a >&9 | cat",
    'f() { echo "$1" | cat; return 0; }; f \'a | b\'; echo "a && b" a\\|b ${x:-a|b} $((1|2)) a#b $# | cat',
    "cat <<E | cat && echo next\na | b && $(echo c | cat) ' \"\nE\necho last",
    "cat <<'A' - /dev/fd/3 3<<-B |\n`a | b\nA\n\tb ) |\n\tB\ncat",
    "x=$(cat <<E | tr a b\na )\nE\n); echo $x",
    "x=$(case a in a) echo b | cat;; esac); echo $x",
    "echo if then fi done } | cat; { { echo a; } }; if (true) then echo b; fi",
    "echo ž\u00a0| cat >| out; cat < out",
    "trap 'echo bye' EXIT; echo a | cat; echo b",
    "grep -qs x absent && echo found; grep -q x absent 2>/dev/null && echo found; ! grep -sq x absent",
    "exec 2>&-; ! grep -q x absent && echo added; ! command -v no-such-program; ! bad",
    "f() { [ -f absent ] && echo no; bad || echo handled; echo a # b\n}; f || echo never",
    "set +e; f() { bad; echo $?; bad; }; f; echo $?",
    "f() { cat <<E\na\nE\nx=1; }; f || exit; echo $x",
    "echo a | cat # b\ntrue && echo c # d\n! false # e",
    "f() { x=$(cat <<E\na\nE\necho b); echo $x; }; f",
    "PATH=/absent; echo a | { read -r x; echo $x; }",
]

BASH = [
    "a=(1 '2 | 3'); [[ ${a[0]} =~ ^(1|2)$ && -n x ]] && echo \"${a[@]}\" | cat",
    "for ((i = 0; i < 2; i++)); do (( i | 0 )) && echo $i | cat; done; cat <(echo a | cat) <<< b",
    "{ echo a >&2; } |& cat; echo b &> out; echo $'a\\'|' \"$(< out)\" | cat",
    "true | cat; echo ${PIPESTATUS[@]}",
    "function f { echo a | cat; }; export -f f; bash -c f",
    "shopt -s extglob\ncase a in @(a|b)) echo a | cat;& c) echo c;; esac",
    "set -euo pipefail; echo a | cat",
]


@pytest.fixture(params=["bash", "dash", "busybox sh"])
def run(request, tmp_path):
    name, *rest = request.param.split()

    def run(script):
        line = [program(name), *rest, "-c", f"bad() {{ return 3; }}; {script}"]
        done = subprocess.run(line, cwd=tmp_path, input="typed\n", capture_output=True, text=True, timeout=20)
        (tmp_path / "hold").unlink(missing_ok=True)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(("script", "status"), FAILING.items())
def test_a_failing_line_or_part_ends_the_script_with_its_status(run, script, status):
    assert run(strict(script)) == (status, "", "")


@pytest.mark.parametrize("script", UNCHANGED)
def test_what_is_no_failure_runs_as_it_did(run, script):
    assert run(strict(script)) == (0, *run(script)[1:])


@pytest.mark.parametrize("run", ["bash"], indirect=True)
@pytest.mark.parametrize("script", BASH)
def test_bash_syntax_works_and_is_strict_too(run, script):
    assert run(strict(f"{script}\nbad | cat\necho late")) == (3, run(script)[1], "")


ENDS = ["; ", "\n", " # a | b\n", " ;# it's\n", " \n\n"]
FORMS = [
    *("{ %s }", "( %s )", "for x in 1 2; do %s done", "if true; then %s fi", "case a in a) %s esac"),
    *("{ f() { %s }; f; }", "{ f() ( %s ); f || echo no; }", "{ y=$( %s ); echo $y; }"),
]
JOINS = ["%s", "%s | cat", "%s| # a\ncat", "%s && echo and", "true&& # a\n%s", "false || %s"]


def sound_script(random, depth):
    simple = [f"echo {random.random()}", "echo '# a' 2>&1", "v=1", "test -d .", "export E=a$(echo b)"]
    commands = [
        random.choice(FORMS) % sound_script(random, depth - 1) if depth else random.choice(simple) for _ in range(2)
    ]
    return "".join(random.choice(JOINS) % command + random.choice(ENDS) for command in commands)


def test_any_script_in_which_nothing_fails_runs_as_it_did(run):
    for seed in range(60):
        script = sound_script(Random(seed), seed % 3)
        assert run(strict(script)) == (0, *run(script)[1:]), script


def test_a_condition_is_false_when_a_part_of_its_work_fails(run):
    script = "if bad | cat; then echo yes; else echo no; fi; bad | cat || echo $?; ! bad | cat"
    assert run(strict(script)) == (0, "no\n3\n", "")


@pytest.mark.parametrize("run", ["bash", "dash"], indirect=True)
def test_following_a_log_ends_when_the_reader_has_its_line(run):
    assert run(strict("echo ready > log; timeout 15 tail -f log | grep -q ready")) == (0, "", "")


@pytest.mark.parametrize("script", ["echo 'a | b", "bad | cat\nfi", "| cat", "(" * 5000, "bad | cat # PIPESTATUS"])
def test_a_script_that_cannot_be_rewritten_never_passes_unchecked(run, script):
    assert run(strict(script))[0] != 0
