"""Asking a person about a call, or about a host's key. The turn waits inside the question."""

from bot.bus import questions
from bot.bus.questions import Choice
from bot.domain.chat import Address, File
from bot.domain.markdown import Markdown, fence
from bot.domain.turn import Turn
from bot.hosts.host import UnknownHostKey
from bot.i18n.texts import Texts
from bot.policy.permissions import Effect, Ruling
from bot.policy.risks import command_risks, path_risks
from bot.store.schema import Tx, dump

PERMISSION = "permission"
HOST_KEY = "host_key"
LONGEST_PREVIEW = 2500


def ask_permission(tx: Tx, turn: Turn, texts: Texts, effect: Effect, ruling: Ruling) -> None:
    lines = [texts("agent.amendment" if turn.in_step else "agent.permission", action=_describe(effect, texts))]
    file = File("change.txt", effect.preview) if len(effect.preview) > LONGEST_PREVIEW else None
    if effect.preview:
        lines.append(
            texts("agent.preview_attached") if file else fence(_visible(effect.preview), effect.preview_language)
        )
    if risks := risks_line(effect, texts):
        lines.append(risks)
    if ruling.reason:
        lines.append(texts.tell(ruling.reason))
    choices = [Choice("allow", texts.plain("agent.allow"), "primary"), Choice("deny", texts.plain("agent.deny"))]
    if not ruling.reason:
        choices.insert(1, Choice("session", texts.plain("agent.allow_session")))
    subject = {"turn": dump(turn), "grants": effect.grants, "owner_only": ruling.owner_only}
    subject["action"] = " ".join(filter(None, [effect.host, effect.command or " ".join(effect.paths)]))
    questions.ask(
        tx, turn.address, PERMISSION, "\n\n".join(lines), choices, topic=turn.subagent, subject=subject, file=file
    )


def ask_about_key(tx: Tx, address: Address, texts: Texts, unknown: UnknownHostKey, *, resume: bool) -> None:
    """`resume` says whether a task is held up, to be taken up again once the key is accepted."""
    if not questions.unanswered(tx, address, kind=HOST_KEY, topic=unknown.host):
        text = texts("agent.new_key", host=unknown.host, fingerprint=unknown.fingerprint)
        choices = [Choice("trust", texts.plain("agent.trust")), Choice("deny", texts.plain("agent.deny"))]
        subject = {"key": unknown.fingerprint, "resume": resume}
        questions.ask(tx, address, HOST_KEY, text, choices, topic=unknown.host, subject=subject)


def risks_line(effect: Effect, texts: Texts) -> Markdown:
    """Empty if there are none."""
    risks = command_risks(effect.command) if effect.command else [r for path in effect.paths for r in path_risks(path)]
    labels = Markdown(", ".join(texts.tell(risk.phrase) for risk in dict.fromkeys(risks)))
    return texts("agent.risks", risks=labels) if labels else labels


def _describe(effect: Effect, texts: Texts) -> Markdown:
    action = texts.tell(effect.summary) if effect.summary else texts("agent.use_tool")
    return texts("agent.on_host", action=action, host=effect.host) if effect.host else action


def _visible(text: str) -> str:
    """Control and direction characters could make a command look like another."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
