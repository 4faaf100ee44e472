"""Tools that speak to the person: questions and checklists."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from bot.bus import outbox, questions
from bot.bus.questions import Choice
from bot.domain.markdown import escape
from bot.plans import ledger
from bot.plans.format.parse import parse
from bot.store import conversations
from bot.store.conversations import Todo
from bot.store.schema import Tx, dump
from bot.tools.context import Context
from bot.tools.tool import ACTING, PLANNING, WITH_PERSON, Arguments, Refusal, Result, tool

CHOICE = "choice"
LONGEST_LABEL = 30

Status = Literal["pending", "in_progress", "done"]
_MARKS = {"pending": "☐", "in_progress": "▸", "done": "✓"}


class TodoGiven(Arguments):
    text: str
    status: Status = "pending"


@tool(WITH_PERSON, alone=True)
async def ask_user(
    context: Context,
    question: str = Field(min_length=1),
    choices: list[str] = Field([], max_length=8, description="2 or 3, the recommended one first"),
) -> Result:
    """Ask the user one question and wait. Only for a real ambiguity, or a choice that only they can make."""
    options = list(dict.fromkeys(choice.strip() for choice in choices if choice.strip()))
    if any(len(option) > LONGEST_LABEL or "\n" in option for option in options):  # a phone would cut the label
        question += "\n\n" + "\n".join(f"{number}. {escape(option)}" for number, option in enumerate(options, 1))
        buttons = [Choice(option, str(number)) for number, option in enumerate(options, 1)]
    else:
        buttons = [Choice(option, option) for option in options]

    def ask(tx: Tx) -> None:
        questions.ask(tx, context.turn.address, CHOICE, question, buttons, subject={"turn": dump(context.turn)})

    return Result("Asked. The answer will be the user's next message.", commit=ask, ends_turn=True)


@tool(ACTING, family="todos", gist="a checklist for long tasks", alone=True)
async def update_todos(context: Context, todos: list[TodoGiven] = Field(max_length=50)) -> Result:
    """Replace the checklist that the user sees for a long task."""
    return Result("Updated.", commit=lambda tx: _show(tx, context, tuple(Todo(t.text, t.status) for t in todos)))


@tool(PLANNING, family="todos", gist="tick a plan's steps", alone=True)
async def update_plan_todo(context: Context, step: int, status: Status) -> Result:
    """Mark a step of the current plan on the checklist. It changes neither the plan nor its receipt."""
    record = await context.services.database.read(ledger.get, context.conversation.plan)
    if record is None:
        raise Refusal("This conversation has no plan.")
    steps = parse(await context.services.database.read(ledger.text_of, record.slug, record.revision)).steps
    if not 1 <= step <= len(steps):
        raise Refusal(f"The plan has steps 1 to {len(steps)}.")
    known = {todo.text: todo for todo in context.conversation.todos}
    todos = [known.get(each.text, Todo(each.text)) for each in steps]
    todos[step - 1] = replace(todos[step - 1], status=status)
    return Result("Updated.", commit=lambda tx: _show(tx, context, tuple(todos)))


def _show(tx: Tx, context: Context, todos: tuple[Todo, ...]) -> None:
    conversations.change(tx, context.turn.address, todos=todos)
    if todos:
        text = "\n".join(f"{_MARKS[todo.status]} {escape(todo.text)}" for todo in todos)
        outbox.say(tx, context.turn.address, text, slot=f"todos:{context.turn.task}")
