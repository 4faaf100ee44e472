import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.plans.format.characters import folded
from bot.plans.format.fences import with_its_endings
from bot.plans.format.outline import HEADINGS
from bot.plans.format.parse import parse
from bot.plans.format.plan import Check, Command, Dependency, Edit, Plan, Step, Write
from bot.plans.format.render import render

NO_OVERRIDE = Path(__file__).parent
TEXT = """\
# Move the shop

## Kontext
The port is taken.

## Postup
1. Change the port.
   ```diff host=web1 path=/etc/shop.ini
   -port = 8080
   +port = 8081
   ```
2. Reload.
   ```sh host=web1
   systemctl reload shop
   ```

## Ověření
- It answers.
  ```sh host=web1
  curl -fsS localhost:8081
  ```
"""
PLAN = Plan(
    "Move the shop",
    "The port is taken.",
    (
        Step("Change the port.", "web1", Edit("/etc/shop.ini", "port = 8080", "port = 8081")),
        Step("Reload.", "web1", Command("systemctl reload shop")),
    ),
    (Check("It answers.", "web1", "curl -fsS localhost:8081"),),
)
BAD_FILE_SETTINGS = ["mode=999", "mode=64", "mode=u+x", "mode=17777", "eol=cr"]
BAD_FILE_SETTINGS += ["owner=a;b", "owner=$(id)", "owner=-R", 'owner="a b"', "owner=a:b:c", "owner=a:"]


def with_steps(steps):
    return f"# T\n## Steps\n{steps}\n"


def test_a_plan_is_written_in_the_documented_form():
    assert render(PLAN, workspace=NO_OVERRIDE) == TEXT


@pytest.mark.parametrize("language", HEADINGS)
def test_headings_are_read_in_any_language_case_and_without_diacritics(language):
    text = render(PLAN, workspace=NO_OVERRIDE, headings=language)
    assert HEADINGS[language].checks in text
    assert parse(text) == parse(re.sub("(?m)^## .*", lambda heading: folded(heading[0]).upper(), text)) == PLAN


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r").rstrip(),
        re.sub("(?m)^ +", "\t", TEXT),
        re.sub("(?m)^ +", "", TEXT),
        re.sub("(?m)^ +", "    ", TEXT),
        re.sub(r"(?m)^ +(?=[^ `])", "", TEXT),
        re.sub(r"(?m)^(\d)\.", r"\1)", TEXT),
        re.sub(r"(?m)^\d\.", "-", TEXT),
        re.sub(r"(?m)^(\d)\.", r"### \1.", TEXT),
        re.sub(r"(?m)^## (.*)", r"\1\n-----", TEXT),
        re.sub(r"(?m)^## (.*)", r"### **\1:**", TEXT),
        re.sub(r"(?m)^( *```\w.*)", r"\n\1  ", TEXT),
        TEXT.replace("```sh host=web1", "``` Bash HOST = 'web1'"),
        TEXT.replace("```", "~~~"),
        TEXT.replace("2. ", "\u200b2.\u00a0").replace("# Move the", "#\u00a0Move\u00a0the"),
        "---\ntags: shop\n---\n" + TEXT.replace("## Postup", "<!-- a\nremark -->\n---\n## Postup"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert parse(saved) == PLAN


def test_a_pasted_diff_keeps_its_context_and_loses_its_header():
    diff = "--- a/x\n+++ b/x\n@@ -1,4 +1,4 @@\n [shop]\n\n--- old\n+-- new\n\\ No newline at end of file"
    plan = parse(with_steps(f"1. Edit\n```diff path=x timeout=2m\n{diff}\n```"))
    assert plan.steps == (Step("Edit", "", Edit("x", "[shop]\n\n-- old", "[shop]\n\n-- new"), timeout=120),)


@pytest.mark.parametrize(
    ("fences", "step"),
    [
        ("sh strict=No undo=none\nls", Step("A", action=Command("ls"), strict=False, no_undo=True)),
        ("sh reload=yes\nls", Step("A", action=Command("ls"), reload=True)),
        ("sh\nls\n```\n```sh undo strict=no\nid", Step("A", "", Command("ls"), "id", undo_strict=False)),
        ("file path=x mode=640 owner=Al:shop eol=LF\na", Step("A", action=Write("x", "a\n", "lf", 0o640, "Al:shop"))),
        ("file path=x eol=crlf mode=0000\na", Step("A", action=Write("x", "a\r\n", "crlf", 0))),
        ("diff path=x eol=lf\n #!/bin/sh", Step("A", action=Edit("x", "#!/bin/sh", "#!/bin/sh", "lf"))),
    ],
)
def test_a_fence_says_how_its_step_runs(fences, step):
    assert parse(with_steps(f"1. A\n```{fences}\n```")).steps == (step,)


@pytest.mark.parametrize(("eol", "read"), [("", Write("x", "a\r\n", "crlf")), ("lf", Write("x", "a\n", "lf"))])
def test_content_with_crlf_keeps_it_unless_eol_says_otherwise(eol, read):
    plan = Plan("T", "", (Step("A", action=Write("x", "a\r\n", eol)),))
    assert parse(render(plan, workspace=NO_OVERRIDE)).steps[0].action == read


TWO_STEPS = "1. One\n2. Two\n   ```sh\n   ls\n   ```\n"
THIRD = ["**3.** Tell", "**3. Tell**", "**3**. Tell", "**3. Tell", "__3.__ Tell", "*3)* Tell", "3) Tell", "(3) Tell"]
THIRD += ["**Step 3:** Tell", "Step 3 – Tell", "Step 3 Tell", "**Krok 3**: Tell", "Étape 3 : Tell", "Шаг 3. Tell"]
THIRD += ["### 3. Tell", "## 3. Tell", "### Step 3: Tell", "## Step 3: Tell", "### **3.** Tell", "### 3 Tell"]
THIRD += ["3\\. Tell", "3: Tell", "3 - Tell", "  3. Tell", "**3** Tell", "**7.** Tell", "3️⃣ Tell", "３．Tell"]


@pytest.mark.parametrize("line", THIRD)
@pytest.mark.parametrize("before", [TWO_STEPS, "### 1. One\n### 2. Two\n", "**1. One**\n\n**2. Two**\n"])
def test_a_step_is_its_own_however_its_number_is_written(before, line):
    if before.startswith("#") and line in ("  3. Tell", "**7.** Tell"):
        return  # under a heading, these are details of its step
    assert [step.text for step in parse(with_steps(before + line)).steps] == ["One", "Two", "Tell"]


@pytest.mark.parametrize("line", ["Step 3 needs it", "404: gone", "3 GB", "Port 3: free", "**3.5** GB", "   **3.** a"])
def test_a_number_in_a_steps_text_starts_no_step(line):
    assert len(parse(with_steps(TWO_STEPS + line)).steps) == 2


@pytest.mark.parametrize("title", ["### Step {}: Group", "**Step {}: Group**", "### Phase {}"])
def test_a_title_over_a_list_of_steps_is_no_step(title):
    text = f"{title.format(1)}\n{TWO_STEPS}{title.format(2)}\n3. Three\n   ```sh\n   id\n   ```"
    assert [step.action for step in parse(with_steps(text)).steps] == [None, Command("ls"), Command("id")]


MORE = ["Steps (part 2)", "Steps, continued", "Part II: steps", "Part 2", "More steps", "Postup (2. část)"]
MORE += ["Schritte – Teil 2", "Pasos (continuación)", "Étapes (suite)", "Kroki (cd.)", "Passos, parte 2"]
MORE += ["Шаги (часть 2)", "Postup (pokračovanie)", "Кроки (продовження)"]


@pytest.mark.parametrize("rest", [*(f"{heading}\n1. Tell" for heading in MORE), "Steps on web2\n3. Tell"])
def test_steps_go_on_under_a_later_heading(rest):
    plan = parse(with_steps(f"{TWO_STEPS}## Checks\n- A\n## Notes\nB\n## Steps\n## {rest}\n## Checks (part 2)\n- C"))
    assert [item.text for item in (*plan.steps, *plan.checks)] == ["One", "Two", "Tell", "A", "C"]


@pytest.mark.parametrize("rest", ["Steps to roll back\n1. A", "Rollback\n3. A", "Next steps\n- A", "Risks\n1. A"])
def test_a_list_that_is_no_part_of_the_run_stays_context(rest):
    plan = parse(with_steps(f"{TWO_STEPS}## {rest}"))
    assert (len(plan.steps), plan.context[-1]) == (2, "A")


LS, UNDO = "\n```sh\nls\n```\n", "\n```sh undo\nid\n```\n"


@pytest.mark.parametrize(
    ("steps", "read"),
    [
        (f"1. A{LS}**2. B**{UNDO}", [("ls", "", "id")]),
        (f"1. A{LS}Step 2: B\nhost=db", [("ls", "db", "")]),
        (f"1. A\nhost=db\n**2.** B{LS}", [("ls", "db", "")]),
        (f"1. A\nhost=db\n  2. B{LS}", [("ls", "db", "")]),
        (f"**Step 1:** A\n- B{LS}- C{LS}", [("ls", "", "")] * 2),
        (f"1. A{LS}Step 2", [("ls", "", "")]),
        (f"1. A{LS}### Step 2: B\n$ id", [("ls", "", "")]),
        (f"1. A{LS}## More checks\n1. B\n```yaml\na: b\n```", [("ls", "", "")]),
        (f"1. A{LS}undo=none{UNDO}", [("ls", "", "id")]),
        (f"1. A{LS}## Checks\n- B\nundo=none", [("ls", "", "")]),
    ],
)
def test_a_guess_at_a_step_never_changes_or_refuses_what_a_plain_list_runs(steps, read):
    assert [(step.action.command, step.host, step.undo) for step in parse(with_steps(steps)).steps] == read


def test_later_steps_that_cannot_be_read_are_pointed_out():
    assert parse(with_steps("1. A\n## Steps (part 2)\n2. B\n$ id")).unclear_lists == (4,)


def test_details_and_notes_are_not_steps():
    plan = parse(with_steps("1. One\n   - a\n- b\n```text\nrm x\n```\n2. Two `<!--`\n## Risks\n- None"))
    assert [(step.text[:3], step.action) for step in plan.steps] == [("One", None), ("Two", None)]
    assert "None" in plan.context


@pytest.mark.parametrize(
    ("steps", "key", "line"),
    [
        ("nothing", "no_steps", 2),
        ("1.", "empty", 3),
        ("1. A\n```sh\n\n```", "empty", 4),
        ("1. A\n```sh\nls\n2. B\n```sh\nls\n```", "unclosed", 4),
        ("1. A\n```python\nprint()\n```", "unknown_fence", 4),
        ("1. A\n```\nls\n```", "unknown_fence", 4),
        ("1. ```sh\nls\n```", "stray_fence", 3),
        ("1. A\n> ```sh\n> ls\n> ```", "stray_fence", 4),
        ("```sh\nls\n```\n1. A", "outside_step", 3),
        ("```\nls\n```\n1. A", "outside_step", 3),
        ("1. A\n## Rollback\n1. B\n```sh\nls\n```", "outside_step", 6),
        ("1. A\n```sh\nls\n```\n```sh\nls\n```", "second_action", 7),
        ("1. A\n\n       rm x", "unfenced", 5),
        ("1. A\n   $ rm x", "unfenced", 4),
        ("1. A\n```sh\n$ ls\n```", "prompt", 5),
        ("1. A\n   ```sh\n   ls\n ls\n   ```", "indentation", 6),
        ("1. A\n```sh hots=web1\nls\n```", "bad_attribute", 4),
        ("1. A\n```sh web1\nls\n```", "bad_attribute", 4),
        ("1. A\n```sh host=a host=b\nls\n```", "bad_attribute", 4),
        ("1. A\n```sh host= timeout=5\nls\n```", "bad_attribute", 4),
        ("1. A\n```file path=“/a”\n```", "bad_attribute", 4),
        ("1. A\n```sh mode=0640\nls\n```", "bad_attribute", 4),
        ("1. A\n```file path=x strict=no\n```", "bad_attribute", 4),
        ("1. A\n```sh strict=maybe\nls\n```", "bad_value", 4),
        ("1. A\n```sh undo=rm\nls\n```", "bad_value", 4),
        *((f"1. A\n```file path=x {word}\n```", "bad_value", 4) for word in BAD_FILE_SETTINGS),
        ("1. A\n```sh undo=none\nls\n```\n```sh undo\nls\n```", "contradiction", 4),
        ("1. A\n```sh undo=none reload=yes\nls\n```", "contradiction", 4),
        ("1. A\n```sh reload=no\nls\n```\n```sh undo reload=yes\nls\n```", "contradiction", 4),
        ("1. A\n```file path=x reload=yes\n```", "nothing_to_reload", 4),
        ("1. A\n## Checks\n- B\n```sh reload=yes\nls\n```", "bad_check", 5),
        ("1. A\n## Checks\n- B\n```sh undo=none\nls\n```", "bad_check", 5),
        ("1. A\n```sh timeout=0\nls\n```", "bad_timeout", 4),
        ("1. A\n```sh\nls\n```\n```sh undo host=b\nls\n```", "conflict", 7),
        ("1. A\n```file\nx\n```", "no_path", 4),
        ("1. A\n```diff path=x\n-a\nb\n```", "bad_diff_line", 6),
        ("1. A\n```diff path=x\n-a\n@@ -9 +9 @@\n-b\n```", "many_hunks", 6),
        ("1. A\n```diff path=x\n+a\n```", "no_anchor", 4),
        ("1. A\n```diff path=x\n a\n```", "no_change", 4),
        ("1. A\n## Checks\n- B\n```file path=x\n```", "bad_check", 5),
        ("1. A\n<!--\n```sh\nls\n```\n-->", "commented", 4),
        ("1. A <!-- never closed\n2. B", "commented", 3),
        ("1. A <details>\n```sh\nls\n```", "html", 3),
        ("1. A\n```sh\nls\necho \u202eko\n```", "hidden", 6),
        ("1. A\n```sh\nls a\u00a0b\n```", "hidden", 5),
        ("1. A\n```file path=x\n\x1b[2K\n```", "hidden", 5),
        ("1. A\n```file path=x\u200d\n```", "hidden", 4),
        pytest.param("1. A\n" * 201, "too_many", 203, id="many"),
    ],
)
def test_what_is_not_understood_is_an_error_that_names_its_line(steps, key, line):
    with pytest.raises(Problem) as raised:
        parse(with_steps(steps))
    assert raised.value.phrase.key == f"plans.{key}"
    assert ENGLISH.tell_plain(raised.value).startswith(f"Line {line}: ")


@pytest.mark.parametrize("hiding", ["```sh\necho \u202eko\n```", "<!--\n```sh\ntrue\n```\n-->"])
def test_a_command_that_a_reader_would_miss_or_misread_is_refused(hiding):
    with pytest.raises(Problem):
        parse(with_steps(f"1. A\n{hiding}"))


def test_an_oversized_plan_is_refused():
    with pytest.raises(Problem, match="too_big"):
        parse(TEXT + "ž" * 500_000)
    with pytest.raises(Problem, match="too_long"):
        parse(TEXT + "\n" * 20_000)


def test_the_example_in_the_manual_is_a_plan():
    manual = (Path(__file__).parents[2] / "docs/plans.md").read_text("utf-8")
    plan = parse(manual.split("````")[1].removeprefix("markdown"))
    assert [(step.host, bool(step.action)) for step in plan.steps] == [("web1", True), ("web1", True), ("web1", False)]
    assert plan.dependencies == (Dependency("/etc/nginx/sites-enabled/shop", "web1"),)


@pytest.mark.parametrize("action", [Command("ls\rrm x"), Write("x", "a\r\nb\n"), Edit("x", "a", "\u2066b")])
def test_an_action_with_an_invisible_character_is_not_written(action):
    with pytest.raises(Problem, match="hidden_in_step"):
        render(replace(PLAN, steps=(Step("A", "", action),)), workspace=NO_OVERRIDE)


@pytest.mark.parametrize(
    ("change", "key"),
    [
        (lambda source: source + "\nAsk the on-call engineer first.\n", None),
        (lambda source: source + "- More\n```sh\nls\n```\n", "template_alters"),
        (lambda source: source.replace("in steps", "in steps[:1]"), "template_alters"),
        (lambda source: source + "{{ title.__class__.__mro__ }}", "bad_template"),
        (lambda source: source + "{% if %}", "bad_template"),
    ],
)
def test_a_workspace_template_may_change_the_words_but_not_the_actions(tmp_path, change, key):
    shipped = Path(__file__).parents[2] / "bot/plans/format/templates/plan.md.j2"
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/plan.md.j2").write_text(change(shipped.read_text()))
    if key:
        with pytest.raises(Problem, match=key):
            render(PLAN, workspace=tmp_path)
    else:
        assert "on-call" in render(PLAN, workspace=tmp_path)


MARKS = [
    "\n",
    "\n",
    " ",
    "    ",
    "\t",
    "```",
    "````",
    "~~~",
    "`",
    "sh",
    "# ",
    "## Postup",
    "1. ",
    "2)",
    "**2.** ",
    "Step 2: ",
    "- ",
    "+",
    "---",
]
MARKS += [
    "===",
    "<!--",
    "-->",
    "<details>",
    "host=x",
    "timeout=1",
    "undo=none",
    "\\",
    '"',
    "'",
    "@@",
    "> ",
    "ž",
    "{{ x }}",
    "x",
    "*",
]
hostile = st.lists(st.sampled_from(MARKS), max_size=10).map("".join)
prose = st.lists(st.sampled_from([*MARKS, "$ ", "\r", "\u2028", "\u202e", "\xa0", "\0", "\u200d"]), max_size=12).map(
    "".join
)
worded = st.tuples(prose, prose).map("x".join)
commands = hostile.filter(str.strip)
paths = hostile.map(lambda path: path.replace("\n", "")).filter(bool)
hosts = st.sampled_from(["", "web1", "a b"])
file_settings = (
    st.sampled_from(["", "lf", "crlf"]),
    st.none() | st.integers(0, 0o7777),
    st.sampled_from(["", "shop", "33:www-data"]),
)
edits = st.builds(Edit, paths, hostile.filter(bool), hostile, *file_settings).filter(lambda edit: edit.old != edit.new)
contents = hostile | hostile.map(lambda content: content.replace("\n", "\r\n"))
writes = st.builds(Write, paths, contents, *file_settings).map(with_its_endings)
actions = st.none() | st.builds(Command, commands) | writes | edits


@st.composite
def any_step(draw):
    step = draw(st.builds(Step, worded, hosts, actions, st.just("") | commands, st.none() | st.integers(1, 9999)))
    runs, undoes = isinstance(step.action, Command), bool(step.undo)
    reload = (runs or undoes) and draw(st.booleans())
    return replace(
        step,
        strict=not runs or draw(st.booleans()),
        undo_strict=not undoes or draw(st.booleans()),
        reload=reload,
        no_undo=not (undoes or reload) and draw(st.booleans()),
    )


steps = any_step()
checks = st.builds(Check, worded, hosts) | st.builds(Check, worded, hosts, commands, st.booleans())
dependencies = st.builds(Dependency, paths.map(str.strip).filter(bool), hosts)
plans = st.builds(
    Plan,
    worded,
    prose,
    st.lists(steps, min_size=1, max_size=3).map(tuple),
    st.lists(checks, max_size=2).map(tuple),
    st.lists(dependencies, max_size=2).map(tuple),
)


@settings(max_examples=250)
@given(plans)
def test_hostile_text_never_changes_what_a_plan_does_or_what_a_viewer_shows(plan):
    text = render(plan, workspace=NO_OVERRIDE)
    read = parse(text)
    for written, found in zip((*plan.steps, *plan.checks), (*read.steps, *read.checks), strict=True):
        assert replace(found, text="") == replace(written, text="")
    assert read.dependencies == plan.dependencies
    viewed = [token.info.split()[0] for token in MarkdownIt().parse(text) if token.type == "fence"]
    exact = [step.action for step in plan.steps] + [step.undo for step in plan.steps] + [c.command for c in plan.checks]
    assert len(viewed) - viewed.count("depends") == sum(map(bool, exact))


@settings(max_examples=200)
@given(st.integers(0, len(TEXT)), st.integers(0, 20), prose)
def test_a_damaged_file_is_read_or_refused_in_words(start, length, noise):
    try:
        assert parse(TEXT[:start] + noise + TEXT[start + length :]).steps
    except Problem as problem:
        assert ENGLISH.tell_plain(problem).startswith("Line ")
