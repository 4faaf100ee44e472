"""The user's own commands: skills, prompt templates, extensions' commands, and an owner's `!command`."""

from dataclasses import replace

from bot.bus import jobs, outbox
from bot.conversation import turns
from bot.conversation.request import LONGEST_INLINE, Request
from bot.domain.chat import File
from bot.domain.markdown import escape, fence
from bot.domain.problem import Problem
from bot.domain.work import Received
from bot.hosts.commands import IN_ORDER
from bot.policy.secrets import has_mask
from bot.skills.catalog import MODE_SKILLS
from bot.skills.templates import Templates
from bot.store import audit, transcripts
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.extensions import ExtensionCommand, extension_commands


async def names(request: Request) -> list[str]:
    catalog = request.services.catalog
    return sorted(
        {*catalog.skills(), *catalog.prompts(), *await extension_commands(request.services)} - set(MODE_SKILLS)
    )


async def obey(request: Request, name: str, argument: str) -> bool:
    # Telegram's commands can't hold a hyphen.
    name = next((known for known in await names(request) if known.replace("-", "_") == name.replace("-", "_")), "")
    catalog = request.services.catalog
    if not name:
        return False
    if extension := (await extension_commands(request.services)).get(name):
        await _run_extension(request, extension, argument)
        return True
    if file := catalog.prompts().get(name):
        text = Templates(file.parent).render(file.name, input=argument, args=argument.split())
    else:
        skill = catalog.skills()[name]
        text = f"{argument or 'Use this skill.'}\n\n[The skill {name}, which the user chose:]\n{skill.body}"
    await request.commit(lambda tx: turns.begin(tx, request, text))
    return True


async def _run_extension(request: Request, extension: ExtensionCommand, argument: str) -> None:
    if not extension.read_only:
        if request.conversation.mode.read_only:
            raise Problem("chat.not_in_this_mode")
        if not request.firsthand:
            raise Problem("chat.type_it")
        if not request.person.owner:
            raise Problem("chat.owner_only")
        await _begin_once(request)
    await request.reply(escape(await extension.run(argument)) or request.texts("chat.shell_exit", code=0))


async def _begin_once(request: Request) -> None:
    """Put the intent on record, so that after a crash the command is not repeated blindly."""
    if (received := request.job.read(Received)).begun:
        raise Problem("chat.shell_interrupted")

    def begin(tx: Tx) -> None:
        jobs.note(tx, request.job, replace(received, begun=True))
        text = request.services.masker.mask(received.text)
        audit.append(tx, "own_command", person=request.person.id, conversation=request.address.key, command=text)

    await request.database.do(begin)


async def shell(request: Request, command: str) -> None:
    services, texts = request.services, request.texts
    if has_mask(command):
        raise Problem("chat.secret_in_command")
    await _begin_once(request)
    limits = services.config.limits
    line = Context(services, request.new_turn(), request.conversation).in_folder("", command)
    outcome = await services.inventory.get("").run(IN_ORDER + line, seconds=limits.command_seconds, keep=200_000)
    output = services.masker.mask(outcome.text.rstrip())
    ending = texts("chat.shell_exit", code=outcome.exit_code)
    if outcome.exit_code is None:
        ending = texts("chat.shell_timeout", seconds=limits.command_seconds)

    def work(tx: Tx) -> None:
        news = f"[The user ran `{services.masker.mask(command)}` themselves; exit code {outcome.exit_code}. Output:]"
        transcripts.post_mail(tx, request.conversation.session, f"{news}\n{output[: limits.output_characters]}")
        if len(output) > LONGEST_INLINE:
            outbox.say(tx, request.address, ending, File("output.txt", output))
        else:
            parts = [fence(output) if output else "", "" if output and outcome.ok else ending]
            outbox.say(tx, request.address, "\n".join(filter(None, parts)))

    await request.commit(work)
