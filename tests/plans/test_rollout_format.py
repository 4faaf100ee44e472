"""Reading and laying out rollouts, parameters and values, with no host."""

import os
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.domain.host_names import host_ranges
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.plans import values
from bot.plans.format.parameters import values_of, with_values
from bot.plans.format.parse import parse
from bot.plans.format.plan import Check, Command, Copy, Parameter, Plan, Reboot, Step, Write
from bot.plans.format.render import render
from bot.plans.stages import waves_of
from bot.policy.commands.strict import strict
from bot.policy.secrets import shell_with_secrets
from bot.runs.spec import Changes, Spec
from bot.store.schema import dump, load
from tests.fakes.sshd import program
from tests.runs.rig import compiled, sh

RUNBOOK = r"""# Deploy

## Context
```params
version: {pattern: '[0-9]+(\.[0-9]+)*', about: The release}
channel: {choices: [stable, no, 1.10], default: no}
note:
```

## Steps
1. Back up.
   ```sh host=db1 save=dump
   backup
   ```
2. Drain.
   ```sh host=web via=lb1 waves=1,50% pause=first
   pool drain {{host:name}}
   ```
   ```sh undo
   pool enable {{host:name}}
   ```
3. Install.
   ```sh host=web
   install {{param:version}} {{host:dir}} {{param:note}}
   ```
   ```sh unless
   test -d {{host:dir}}
   ```
4. Copy.
   ```copy from=db1:{{output:dump}} host=web path={{host:dir}}/dump mode=0600
   ```
5. Reboot.
   ```reboot host=web timeout=10m
   ```

## Verification
- It answers.
  ```sh host=web wait=2m
  curl -f localhost
  ```
"""
WEB = [f"web{number}" for number in range(1, 6)]
FLEET = {
    "hosts": {name: {"address": "192.0.2.1", "vars": {"dir": f"/srv/{name}"}} for name in (*WEB, "db1", "lb1")},
    "groups": {"web": WEB, "all": ["db1", "web"]},
}
GIVEN = with_values(RUNBOOK, {"version": "1.4", "note": "it's"})


def spec_of(text, **settings):
    return compiled(plan=parse(text), text=text, **(FLEET | settings))


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("waves=1,50%", "Waves=1, 50%").replace("sh unless", "SH  Unless"),
        lambda text: text.replace("```params", "``` Params").replace("pattern:", "Pattern:"),
    ],
)
def test_a_runbook_is_read_however_it_was_saved(saved):
    plan = parse(saved(RUNBOOK))
    assert plan.parameters == (
        Parameter("version", "The release", r"[0-9]+(\.[0-9]+)*"),
        Parameter("channel", choices=("stable", "no", "1.10"), default="no"),
        Parameter("note"),
    )
    drain, install, copy, reboot = plan.steps[1:]
    assert (drain.via, drain.waves, drain.pause, install.unless) == ("lb1", "1,50%", "first", "test -d {{host:dir}}")
    assert copy.action == Copy("{{host:dir}}/dump", "{{output:dump}}", "db1", 0o600)
    assert (reboot.action, reboot.timeout, plan.checks[0].wait, plan.context) == (Reboot(), 600, 120, "")
    assert parse(with_values(saved(RUNBOOK), {"Version": "2"})).parameters[0].value == "2"


def test_a_spec_has_each_hosts_tasks_in_waves_and_survives_the_database():
    spec = spec_of(GIVEN)
    waves = {task.subject: task.wave for task in spec.tasks}
    assert waves == {"db1": 0, "web1": 1, "web2": 2, "web3": 2, "web4": 3, "web5": 3}
    assert spec.pauses == {2: 0}
    assert [(task.host, task.command or task.path) for task in spec.tasks if task.subject == "web2"] == [
        ("lb1", "pool drain web2"),
        ("web2", "install 1.4 /srv/web2 {{param:note}}"),
        ("web2", "/srv/web2/dump"),
        ("web2", ""),
        ("web2", "curl -f localhost"),
    ]
    assert load(Spec, dump(spec)) == spec


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("{{param:note}}", "{{param:nte}}", "no parameter nte"),
        ("test -d {{host:dir}}", "test -d {{host:folder}}", "web1 has no variable folder"),
        ("{{output:dump}}", "{{output:dmp}}", "saves the output dmp"),
        ("path={{host:dir}}/dump", "path={{output:dump}}", "can't be part of the path"),
        ("   backup", "   backup {{output:dump}}", "saves the output dump"),
        ("```sh host=web\n", "```sh host=web waves=all\n", "Put them on its first step, step 2"),
        ("via=lb1", "via=all", "all is a group"),
        ("reboot host=web", "reboot host=local", "never reboot the machine"),
        ("reboot host=web timeout=10m\n", "reboot host=web\n   now\n", "must be empty"),
        ("waves=1,50%", "waves=0", "waves=0"),
        ("waves=1,50%", "waves=150%", "waves=150%"),
        ("pause=first", "pause=often", "pause=often"),
        ("```sh host=web\n", "```sh host=web save=x\n", "contradict"),
        ("via=lb1", "via=lb1 wait=5", "contradict"),
        ("```sh unless", "```sh unless host=db1", "another host"),
        ("copy from=db1:{{output:dump}}", "copy", "nothing to copy"),
        ("wait=2m", "save=x", "a check can have only"),
        ("install {{param:version}}", "echo $(({{param:version}} + 1))", "$((…))"),
        ("host=db1 save=dump", "host=db1,lb1 save=dump", "several hosts each save their own dump"),
        ("5. Reboot.\n   ```reboot host=web timeout=10m\n   ```", "5. Look.\n   `host=web`", "needs an exact action"),
        ("value: '1.4'", "value: '1.4; ls'", "version can't be 1.4; ls"),
        ("value: '1.4', ", "", "version has no value"),
        ("default: 'no'", "default: 'beta'", "The choices are: stable, no, 1.10"),
        ("default: 'no'", "defualt: 'no'", "Line 6: this parameter can't be read"),
        ("note: {", "Version: {", "this parameter can't be read"),
        ("'[0-9]+(", "'(?=a)(", "Line 5: the pattern of version"),
    ],
)
def test_a_fault_is_named_before_anything_runs(old, new, named):
    assert GIVEN.count(old) == 1
    with pytest.raises(Problem) as raised:
        spec_of(GIVEN.replace(old, new))
    assert named in ENGLISH.tell_plain(raised.value)


@pytest.mark.parametrize("value", ["a\nb", "a\u202eb", "a\0", "x" * 1001])
def test_a_value_is_one_visible_line(value):
    with pytest.raises(Problem, match="value_not_a_line"):
        with_values(RUNBOOK, {"note": value})


def test_a_careless_pattern_cannot_hang_the_bot():
    with pytest.raises(Problem, match="value_mismatch"):
        values_of([Parameter("a", pattern="(a+)+b", value="a" * 999)])


def test_a_parameter_cannot_lead_a_path_elsewhere():
    text = GIVEN.replace("path={{host:dir}}/dump", "path=/srv/{{param:note}}")
    with pytest.raises(Problem, match="leaves_path"):
        spec_of(with_values(text, {"note": "../etc/passwd"}))


def test_blocks_that_were_mere_text_before_still_are():
    plan = parse("# A\n```params\n--fast\n```\n```copy\na b\n```\n## Steps\n1. One\n")
    assert "--fast" in plan.context and "a b" in plan.context


def test_past_the_limit_on_hosts_times_steps_a_plan_is_refused():
    names = [f"h{number}" for number in range(101)]
    with pytest.raises(Problem, match="too_many"):
        compiled(*[sh("x", "all")] * 200, hosts={name: {} for name in names}, groups={"all": names})


@pytest.mark.parametrize(
    ("count", "written", "sizes"),
    [(8, "", [1, 2, 2, 2, 1]), (3, "", [1, 1, 1]), (7, "1,2,50%", [1, 2, 3, 1]), (4, "all", [4]), (4, "1,all", [1, 3])],
)
def test_wave_sizes(count, written, sizes):
    assert [len(wave) for wave in waves_of(tuple(map(str, range(count))), written)] == sizes


def test_a_check_gates_its_groups_last_stage_and_any_other_comes_at_the_end():
    checks = (Check("Gate.", "web", "a"), Check("Wider.", "all", "b"), Check("One.", "web1", "c"))
    spec = compiled(sh("x", "web"), sh("y", "db1"), sh("z", "web"), checks=checks, **FLEET)
    assert "".join(task.command for task in spec.tasks) == "xxxxxy" + "za" * 5 + "b" * 6 + "c"


def test_a_value_that_makes_a_step_risky_or_a_check_a_write_shows_in_the_outline():
    hosts = {
        "a": {"vars": {"x": "/tmp/a"}},
        "b": {"vars": {"x": "/etc/ssh/sshd_config"}},
        "c": {"vars": {"x": "-delete"}},
    }
    step = Step("Write.", "a,b", Write("{{host:x}}", ""))
    spec = compiled(step, checks=(Check("Look.", "a,c", "find /tmp {{host:x}}"),), hosts=hosts)
    assert (spec.outline[0].risks, spec.outline[1].changes) == (("changes_login",), Changes.ANYTHING)


@pytest.mark.parametrize(
    "change",
    [
        {"groups": {"web": WEB[::-1]}},
        {"groups": {"web": WEB[:4]}},
        {"hosts": FLEET["hosts"] | {"web3": FLEET["hosts"]["web3"] | {"address": "192.0.2.9"}}},
        {"hosts": FLEET["hosts"] | {"lb1": {"address": "192.0.2.1", "user": "someone"}}},
        {"hosts": FLEET["hosts"] | {"web3": FLEET["hosts"]["web3"] | {"vars": {"dir": "/"}}}},
    ],
)
def test_the_digest_covers_hosts_their_order_addresses_and_variables(change):
    assert spec_of(GIVEN).digest not in spec_of(GIVEN, **change).digests


def test_a_card_for_a_host_that_was_unknown_does_not_cover_it_once_it_exists():
    assert compiled(sh("x", "new")).digest not in compiled(sh("x", "new"), hosts={"new": {}}).digests


def test_the_digest_ignores_what_the_plan_does_not_use():
    more = FLEET["hosts"] | {"new": {}, "lb1": {"address": "192.0.2.1", "vars": {"other": "1"}}}
    assert spec_of(GIVEN).digest == spec_of(GIVEN, hosts=more).digest


MARKS = [*"'\"`$\\(){};&|<>*?#~!= \t\n", "a", "1", "-n", "EOF", "$(touch x)", "{{secret:s}}", "{{param:v}}", "ž"]
SETTINGS = [
    "printf '[%s]' {{param:v}}",
    "printf '[%s]' '{{param:v}}'",
    'printf "[%s]" "{{ Param : v }}"',
    'e=; printf "[%s]" "$e{{param:v}}"',
    "printf '[%s]' {{param:v}}>&1",
    'printf "%s" "$(printf "[%s]" {{param:v}})"',
    "printf '%s' \"`printf '[%s]' {{param:v}}`\"",
    "printf '[%s]' \"${unset:-{{param:v}}}\" | cat",
    "printf [; head -c -1 <<EOF\n{{param:v}}\nEOF\nprintf ]",
    "printf [; head -c -1 <<'EOF'\n{{param:v}}\nEOF\nprintf ] # {{secret:s}}",
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(MARKS), max_size=4).map("".join))
def test_in_a_command_a_value_is_exactly_one_word_whatever_it_holds(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("values")
    known, together = {"param:v": value}, "\n".join(SETTINGS[:-2])
    for command, times in ((together, len(SETTINGS) - 2), (SETTINGS[-2], 1), (SETTINGS[-1], 1)):
        ways = {"bash": values.in_command(command, known), "dash": (values.in_script(command, known), {})}
        for shell, (line, variables) in ways.items():
            script, secrets = shell_with_secrets(line, {"s": "SECRET"})
            env = os.environ | variables | secrets
            done = subprocess.run([program(shell), "-c", strict(script)], capture_output=True, cwd=folder, env=env)
            assert done.stdout.decode() == f"[{value}]" * times
    assert not list(folder.iterdir())


line = st.lists(st.sampled_from([*"'\"#:{}[],&*!|>%@`\\ a1", "no", "```"]), max_size=5).map("".join)
parameters = st.builds(
    Parameter, st.just("a"), line.map(lambda text: " ".join(text.split())), st.just(""), st.tuples(line), line, line
)
rolled = st.builds(
    Step,
    st.just("Work."),
    st.sampled_from(["web", "web1,web2"]),
    st.sampled_from([Command("x"), Write("{{host:dir}}/a b", ""), Copy("/b", "/a b", "db1", 0o600), Copy("b", "a")]),
    via=st.sampled_from(["", "lb1"]),
    waves=st.sampled_from(["", "1,25%", "all"]),
    pause=st.sampled_from(["", "first", "5m"]),
    unless=st.sampled_from(["", "test -e '```'"]),
)


@given(rolled, parameters, line)
def test_a_rollout_reads_back_as_it_was_written(tmp_path_factory, step, parameter, value):
    steps = (step, replace(sh("y", "web"), wait=30, save="Old_1"), Step("Boot.", "web", Reboot()))
    plan = Plan("A", "", steps, (Check("Up.", "web", "z", via="lb1", wait=5),), parameters=(parameter, Parameter("b")))
    text = render(plan, workspace=tmp_path_factory.getbasetemp())
    assert parse(text) == plan
    assert parse(with_values(text, {"b": value})) == replace(plan, parameters=(parameter, Parameter("b", value=value)))


def test_host_names_fold_only_where_nothing_is_left_out():
    assert (
        host_ranges(["w08", "w09", "w10", "w12", "w13", "db", "a1.x", "a2.x", "a3.x"])
        == "w08–w10, w12, w13, db, a1.x–a3.x"
    )
    assert host_ranges(["alpha", "beta", "w1", "w2", "w3"], 14) == "alpha, beta … +3"


@pytest.mark.parametrize(
    "command",
    [
        *("sudo sh -c 'echo X'", 'docker exec web bash -lc "echo X"', "su shop -c X", "eval echo X", "ssh db echo X"),
        *("[[ X -gt 3 ]]", "let a=X", "echo ${a[X]} ", "echo ${a:X}", "bash -s <<E\necho X\nE", "a=$(sh -c X)"),
        *("bash -ce 'echo X'", "bash -euo pipefail <<E\necho X\nE", "echo echo X | sh", "bash -c -e 'echo X'"),
        *("bash -s a <<E\necho X\nE", "su app --command='echo X'", "sshpass -e ssh db echo X"),
    ],
)
def test_where_a_shell_reads_it_again_a_value_must_be_a_plain_word(command):
    def plan(value):
        step = sh(command.replace("X", "{{param:x}}"))
        return Plan("T", "", (step,), parameters=(Parameter("x", value=value),))

    assert compiled(plan=plan("1.4.2")).tasks
    with pytest.raises(Problem, match="read_again"):
        compiled(plan=plan("a[$(id)]"))


@pytest.mark.parametrize(
    "command", ["sh -c 'echo \"$1\"' sh X", "[ X -gt 3 ]", "[[ X = a ]]", "echo ${a:-X}", "bash job X", "cat <<E\nX\nE"]
)
def test_as_an_argument_it_may_be_anything(command):
    step = sh(command.replace("X", "{{param:x}}"))
    assert compiled(plan=Plan("T", "", (step,), parameters=(Parameter("x", value="a; b"),))).tasks


def test_a_placeholder_for_a_copys_source_host_is_not_taken_for_a_local_path():
    plan = parse("# T\n## Steps\n1. Copy.\n```copy from={{host:name}}:/a path=/b\n```\n")
    assert plan.steps[0].action.source_host == "{{host:name}}"
