"""The loop: ask the model, answer its calls, repeat.

All of a turn's state is in the transcript and its job, so after a crash it goes on from wherever they say.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from bot.agent import calls, compaction, ending, progress
from bot.agent.ending import Stopped, checkpoint
from bot.agent.prompt import PromptBuilder, Surroundings, surroundings
from bot.bus import jobs
from bot.bus.jobs import Job, LostClaim
from bot.bus.typing import Typing
from bot.domain.markdown import paragraphs
from bot.domain.problem import Phrase, Problem
from bot.domain.transcript import Completion, Message, Role
from bot.domain.turn import Turn
from bot.i18n.texts import ENGLISH, Texts
from bot.models.model import ContextOverflow
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.store import conversations, spending, transcripts
from bot.store.database import StoreTrouble
from bot.store.schema import Tx
from bot.store.transcripts import Transcript
from bot.tools.context import Context, Services
from bot.tools.extensions import fire_hook

log = logging.getLogger(__name__)

CUT_OFF = "[Your reply hit the output limit, so none of its calls ran. Do it in smaller pieces.]"
EMPTY = "[Your reply was empty. Answer the user, or call a tool.]"


class Agent:
    def __init__(self, services: Services, typing: Typing) -> None:
        self._services, self._typing = services, typing
        self._database = services.database
        self._prompts = PromptBuilder(services)

    async def take_turn(self, job: Job, turn: Turn) -> None:
        seconds = self._services.config.limits.subagent_seconds if turn.subagent else None
        try:
            async with asyncio.timeout(seconds), self._typing.working(None if turn.subagent else job.address) as draft:
                following: Turn | None = turn
                while following:
                    following = await self._step(job, turn := following, draft)
        except Stopped:
            await self._database.do(_tidy_up, job, turn)
        except (StoreTrouble, LostClaim):
            raise
        except TimeoutError:
            await self._database.do(_give_up, job, turn, Phrase("agent.timed_out", seconds=seconds))
        except Problem as problem:
            await self._database.do(_give_up, job, turn, problem.phrase)
        except Exception as error:
            log.exception("A turn failed")
            await self._database.do(_give_up, job, turn, Phrase("agent.crashed", kind=type(error).__name__))

    async def _step(self, job: Job, turn: Turn, draft: Callable[[str], None]) -> Turn | None:
        context, transcript, around = await self._database.do(self._look, job, turn)
        if transcript.open_calls:
            return await calls.work_through(job, context, transcript.open_calls)
        if len(transcript.messages) == 1 and not (transcript.summary or turn.subagent):
            await fire_hook(context, "session_start")
        prompt = await self._prompts.prompt(context, transcript, around)
        if compaction.is_due(prompt, context.model) and await compaction.compact(context, transcript):
            return turn
        try:
            completion = await context.model.complete(prompt, draft)
        except ContextOverflow:
            if await compaction.compact(context, transcript, hard=True):
                return turn
            raise
        finally:
            draft("")
        following = await self._database.do(self._record, job, context, completion)
        if not (following or turn.subagent):
            await fire_hook(context, "turn_end", reply=completion.message.text)
        return following

    def _look(self, tx: Tx, job: Job, turn: Turn) -> tuple[Context, Transcript, Surroundings]:
        if jobs.hold(tx, job):
            raise Stopped
        context = Context(self._services, turn, conversations.of_turn(tx, turn))
        transcript = transcripts.read(tx, turn.session)
        if not transcript.open_calls:
            ending.enforce_limits(tx, job, turn, transcript, self._services.config, small=context.model.small)
            progress.take_corrections(tx, turn)
            if transcripts.deliver_mail(tx, turn.session):
                transcript = transcripts.read(tx, turn.session)
        return context, transcript, surroundings(tx, context)

    def _record(self, tx: Tx, job: Job, context: Context, completion: Completion) -> Turn | None:
        following, turn = self._store_reply(tx, job, context, completion), context.turn
        # Last, since the person's other conversations wait for the same row until this commits.
        spending.add(tx, completion.usage, task=turn.task, session=context.conversation.session, person=turn.person)
        return following

    def _store_reply(self, tx: Tx, job: Job, context: Context, completion: Completion) -> Turn | None:
        turn = replace(context.turn, rounds=context.turn.rounds + 1)
        reply = replace(completion.message, text=self._services.masker.mask_known(completion.message.text.strip()))
        if (completion.cut_off and (reply.calls or not reply.text)) or not (reply.text or reply.calls):
            transcripts.append(tx, turn.session, Message(Role.USER, CUT_OFF if completion.cut_off else EMPTY))
            checkpoint(tx, job, turn := replace(turn, stumbles=turn.stumbles + 1))
            return turn
        transcripts.append(tx, turn.session, reply)
        if reply.calls or (turn.subagent and transcripts.waiting_mail(tx, turn.session)):
            turn = progress.narrate(tx, replace(turn, stumbles=0), reply, context.texts, self._services.masker.mask)
            checkpoint(tx, job, turn)
            return turn
        if jobs.hold(tx, job):
            raise Stopped
        text = f"{reply.text}\n\n{context.texts('agent.cut_off')}" if completion.cut_off else reply.text
        ending.end(tx, job, turn, paragraphs(text, _how_to_answer(tx, context)), then=turn.fallback)
        return None


def _how_to_answer(tx: Tx, context: Context) -> str:
    """Words, and no buttons: under the model's own question, a "yes" must not approve the plan."""
    slug, turn = context.conversation.plan, context.turn
    plan = ledger.peek(tx, slug) if slug and not (turn.subagent or turn.fallback or turn.in_step) else None
    return context.texts("agent.plan_waits", slug=slug) if plan and plan.state is State.PENDING else ""


def _tidy_up(tx: Tx, job: Job, turn: Turn) -> None:
    transcripts.close_open_calls(tx, turn.session, "The user stopped this. If it had begun, it may have taken effect.")
    transcripts.post_mail(tx, turn.session, "[The user stopped the last task. Don't take it up again unless asked.]")
    jobs.finish(tx, job)


def _give_up(tx: Tx, job: Job, turn: Turn, reason: Phrase) -> None:
    if jobs.hold(tx, job):
        return _tidy_up(tx, job, turn)
    transcripts.close_open_calls(tx, turn.session, calls.UNKNOWN_OUTCOME)
    texts = Texts(conversations.get(tx, turn.address).language, turn.address.platform)
    text = ENGLISH.tell_plain(reason) if turn.subagent and not turn.incident else texts.tell(reason)
    return ending.end(tx, job, turn, text, ok=False, then=turn.fallback)
