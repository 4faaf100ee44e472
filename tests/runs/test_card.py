from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bot.domain.chat import File
from bot.domain.problem import Phrase
from bot.i18n.texts import ENGLISH, Texts
from bot.plans.format.plan import Check, Command, Edit, Plan, Step, Write
from bot.plans.format.render import render
from bot.policy.risks import Risk
from bot.runs.card import LENGTH, card
from tests.runs.rig import compiled

PLAN = Plan(
    "Move the shop",
    "The port is taken.",
    (
        Step("Change the port.", "web1", Edit("/etc/shop.ini", "port = 8080", "port = 8081")),
        Step("Reload.", "web1", Command("sudo systemctl reload shop"), undo="rm -rf /srv/new"),
        Step("Note it.", "", Write("notes.txt", "moved\n")),
        Step("Tidy up.", "web2"),
    ),
    (Check("It answers.", "web1", "curl -fsS localhost:8081"),),
)


def text_of(plan):
    return render(plan, workspace=Path(__file__).parent)


def card_of(plan, texts=ENGLISH, **options):
    return card(compiled(plan=plan, text=text_of(plan)), texts, 2, "workspace/plans/a_b.md", **options)


def blocks_in(markdown):
    return [token.content.removesuffix("\n") for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def test_the_card_leads_with_the_finding_and_risks_then_shows_every_action():
    shown = card_of(PLAN, levels={"web1": Phrase("plans.state_done")}, findings=[Phrase("plans.not_writable")])
    head = shown.text.partition("**1.**")[0]
    assert head.split("\n\n")[1] == "The port is taken."
    risks = [ENGLISH.tell(risk.phrase) for risk in (Risk.RUNS_AS_ROOT, Risk.DELETES_RECURSIVELY)]
    assert all(part in head for part in ("revision 2", "`web1`: `/etc/shop.ini`, 1 command", "**Note:**", *risks))
    assert blocks_in(shown.text) == [
        "-port = 8080\n+port = 8081",
        "sudo systemctl reload shop",
        "rm -rf /srv/new",
        "moved",
        "curl -fsS localhost:8081",
    ]
    notes = ("`web2`, open step", "No undo for step 4.", "read-only planning was only done")
    assert all(note in shown.text for note in notes)
    assert shown.file is None


def test_the_czech_card_ends_with_the_skills_question():
    assert card_of(PLAN, Texts("cs")).text.endswith(
        "\nPlán uložen do workspace/plans/a_b.md. Schvaluješ? Mám ho vykonat teď?"
    )


def test_one_step_gets_the_light_card_with_all_that_runs():
    shown = card_of(replace(PLAN, steps=PLAN.steps[1:2])).text
    assert shown.endswith("Shall I just do it?")
    assert len(blocks_in(shown)) == 3 and "The port is taken." in shown


def test_a_revision_shows_what_changed():
    earlier = text_of(PLAN).replace("+port = 8081", "+port = 8082")
    assert blocks_in(card_of(PLAN, previous_text=earlier).text)[:2] == ["port = 8082", "port = 8081"]


@pytest.mark.parametrize("language", ["en", "cs"])
def test_what_does_not_fit_is_attached_and_its_risks_still_lead(language):
    filler = [Step("😀" * 50, f"host{number}", Command(f"touch {number}")) for number in range(100)]
    plan = Plan("*" * 500, "*" * 900, (*filler, Step("Key.", "", Write("~/.ssh/authorized_keys", "k\n"))))
    findings = [Phrase("plans.unknown", slug="x" * 900)] * 9
    shown = card_of(plan, texts := Texts(language), previous_text=text_of(PLAN), findings=findings)
    assert shown.file == File("a_b.md", text_of(plan))
    assert len(shown.text.encode("utf-16-le")) // 2 <= LENGTH
    assert texts("plans.card_attached") in shown.text
    assert texts("plans.card_lockout") in shown.text


def test_steps_that_the_card_has_no_room_for_come_in_its_file():
    plan = Plan("T", "", tuple(Step("Say it.", "", Command(f"echo {number} " * 20)) for number in range(100)))
    shown = card_of(plan)
    assert "echo 99" not in shown.text and shown.file == File("a_b.md", text_of(plan))


def test_words_in_a_plan_cannot_forge_or_hide_part_of_its_card():
    forged = "x\n\n**2.** Safe\n```sh\nls\n```\n<!-- [a](http://b)"
    step = Step(forged, "", Command("echo '\n```\n'"))
    shown = card_of(Plan(forged, forged, (step, step), (Check(forged),))).text
    assert blocks_in(shown) == [step.action.command] * 2
    html = MarkdownIt().render(shown)
    assert html.count("<strong>2.") == 1 and "<a " not in html and "<!--" not in html


def test_the_card_shows_whatever_changes_the_meaning_of_a_step():
    steps = (
        Step("Dump.", "", Command("dump | gzip"), strict=False, no_undo=True),
        Step("Write.", "", Write("a.bat", "a\r\nb", mode=0o640, owner="shop:shop")),
        Step("Edit.", "", Edit("b", "1", "2", eol="lf")),
        Step("Reload.", "", Command("./reload"), reload=True),
    )
    text = card_of(Plan("T", "", steps)).text
    attributes = ("eol=crlf", "final-newline=no", "mode=0640", "owner=shop:shop", "eol=lf")
    assert all(f"`{each}`" in text for each in attributes) and "No undo" not in text
    assert all(ENGLISH(f"plans.card_{key}") in text for key in ("not_strict", "undo_none", "reload"))


@pytest.mark.parametrize(
    ("command", "marked"),
    [
        ("rm -f /tmp/lock", True),
        ("test -e a && touch b", True),
        ("cat a > b", True),
        ("./healthcheck", True),
        ("/tmp/x/nginx -t", True),
        ("nginx -t -g 'error_log /etc/passwd;'", True),
        ("curl -X POST localhost/reset", True),
        ("sudo nginx -t", False),
        ("curl -fsS localhost/health | grep -q ok", False),
        ("systemctl is-active shop", False),
    ],
)
def test_a_check_that_is_not_known_to_read_is_marked(command, marked):
    text = card_of(replace(PLAN, checks=(Check("Fine.", "web1", command),))).text
    assert ("Not known to be read-only" in text) == ("Checks that may change things: 1." in text) == marked
