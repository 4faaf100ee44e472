import json
from pathlib import Path

import pytest

from bot.conversation.language import follow
from bot.domain.chat import Address, Inbound, Sender
from bot.i18n import catalog
from bot.i18n.languages import detect
from tests.fakes.model import Reply, call

LOG = """2026-01-05 10:00:01 [error] connect() failed (111: Connection refused) while connecting to upstream
Job for nginx.service failed because the control process exited with error code."""


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("přesuň prosím obchod na web1 na port 8081", "cs"),
        ("zjisti proc nejde nginx a oprav to prosim", "cs"),
        ("presuň prosím obchod na iný port, lebo sa bije s ostatnými", "sk"),
        ("verschiebe den Shop auf web1 auf Port 8081", "de"),
        ("mueve la tienda de web1 al puerto 8081", "es"),
        ("déplace la boutique de web1 sur le port 8081", "fr"),
        ("muda a loja no web1 para a porta 8081, por favor", "pt"),
        ("przenieś sklep na web1 na port 8081", "pl"),
        ("перенеси магазин на web1 на другой порт", "ru"),
        ("перенеси крамницю на web1 на інший порт", "uk"),
        ("move the shop on web1 to port 8081", "en"),
        ("ok", ""),
        ("systemctl restart nginx.service /etc/nginx", ""),
    ],
)
def test_a_first_message_gives_the_language(text, language):
    assert detect(text, "en", settled=False) == language


async def test_a_pasted_log_an_ok_and_english_reports_do_not_flip_the_language(bot):
    await bot.start()
    await bot.say("podívej se prosím, proč nejede náš obchod")
    bot.subagent_replies[:] = ["The upstream server is refusing all of the connections."]
    for text in (LOG, "Connection refused by the remote host", "ok"):
        await bot.say(text, call("spawn_subagent", task="Look at the upstream server."), "It is down.")
    assert "plans too, in Czech" in bot.model.requests[-1].system
    await bot.restart()
    assert (await bot.say("/plan")).text == "Co mám naplánovat?"
    await bot.say("sorry, can you tell me what is wrong with my server?")
    assert "plans too, in English" in bot.model.requests[-1].system


async def test_the_czech_card_asks_the_czech_question(bot):
    await bot.start()
    card = await bot.propose(text="/plan zaznamenej prosím jedno spuštění na tomto stroji")
    assert card.text.endswith("Plán uložen do workspace/plans/record.md. Schvaluješ? Mám ho vykonat teď?")


async def test_a_chosen_language_stays(bot):
    await bot.start()
    assert (await bot.say("/language Czech")).text == "Jazyk: čeština."
    await bot.say("can you tell me what is wrong with my server?")
    assert (await bot.say("/stop")).text == "Nic neběží."


async def test_every_fixed_text_is_german_reasons_included(bot):
    await bot.start(limits={"step_seconds": 1}, telegram=bot.telegram.config(allow=[1, 2]))
    said = await bot.say("bitte plane das Aufräumen der Protokolle auf dem Server", chat=2)
    said += await bot.say("/yolo", chat=2)
    said += await bot.say("starte den Dienst bitte neu", call("run_command", command="sudo systemctl stop x"), chat=2)
    card = await bot.propose(
        "warten", {"text": "Warten.", "command": "sleep 30"}, chat=2, text="/plan warte bitte kurz"
    )
    buttons = [label for message in bot.chat(2) for label in message.data]
    await bot.tap(card, card.buttons[0])
    shown = "\n".join([*(text for message in bot.chat(2)[1:] for text in message.versions), *buttons])
    german, english = catalog.all_entries("de"), catalog.all_entries("en")
    for key in ("chat.owner_only", "agent.allow", "policy.risk_runs_as_root", "runs.is_timed_out"):
        assert german[key] in shown
    fixed = [text for key, text in english.items() if isinstance(text, str) and text != german[key] and " " in text]
    assert [text for text in fixed if text in shown] == []


async def test_another_language_is_translated_once_checked_and_cached(bot, monkeypatch):
    def translator(request):
        texts = json.loads(request.last_user)
        return Reply(
            json.dumps(
                {key: "IT senza nome" if key == "chat.rejected" else f"IT {text}" for key, text in texts.items()}
            )
        )

    await bot.start()
    bot.side_replies[:] = [translator] * 50
    await bot.say("/language it")
    errands = len(bot.model.requests)
    monkeypatch.setattr(catalog, "_learned", {})  # as in a new process
    monkeypatch.setattr(catalog, "_complete", set())
    await bot.restart()
    assert (await bot.say("/plan")).text == "IT What should I plan?"
    assert len(bot.model.requests) == errands
    card = await bot.propose()
    assert (await bot.tap(card, "IT Reject")).text == "Rejected record. Nothing has run."


@pytest.mark.parametrize("language", ["cs", "sk"])
@pytest.mark.parametrize("locale", ["own", "en"])
async def test_short_everyday_messages_never_move_a_czech_or_slovak_chat(bot, language, locale):
    await bot.start()
    lines = map(json.loads, (Path(__file__).parents[1] / "data/czech-slovak.jsonl").read_text().splitlines())
    opening = {"cs": "podívej se prosím, proč nejede náš obchod", "sk": "pozri sa prosím, prečo nejde náš obchod"}
    texts = ["/plan dej to do cronu", "koukni do logu"] if locale == "own" else [opening[language], "koukni do logu"]
    sender = Sender("telegram", "1", locale=language if locale == "own" else locale)
    for text in (*texts, *(line["text"] for line in lines if line["lang"] == language)):
        inbound = Inbound("1", Address("telegram", "1"), sender, 0, text)
        assert (await bot.do(follow, inbound, bot.app.chat)).language == language, text


@pytest.mark.parametrize(
    ("current", "text", "language"),
    [
        ("cs", "bitte schau nach, warum der Shop seit heute früh nicht mehr antwortet", "de"),
        ("cs", "pozri sa prosím, prečo nám obchod ešte stále vôbec nejde", "sk"),
        ("ru", "перевір, чому не працює магазин", "uk"),
        ("cs", "посмотри, почему не работает", "ru"),
    ],
)
def test_a_whole_sentence_or_another_alphabet_does_move_it(current, text, language):
    assert detect(text, current, settled=True) == language
