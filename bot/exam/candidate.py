"""The model under examination: counted, recorded, and kept to the tools that stay inside a scratch host."""

from dataclasses import dataclass, field, replace

from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Prompt, Role, ToolCall
from bot.hosts.sandbox.shell import IN_THE_PLAN
from bot.models.model import ContextOverflow, Model, OnText

# A tool is listed only if it reaches files and processes through the fleet alone. New ones are left out until judged.
CONFINED_TOOLS = frozenset(
    {"read_file", "list_dir", "glob", "grep", "run_command", "write_file", "edit_file", "delete_file", "load_skill"}
    | {"ask_user", "spawn_subagent", "steer_subagent", "enter_plan_mode", "create_plan", "update_plan", "show_plan"}
    | {"load_tools", "update_todos", "update_plan_todo", "git_inspect", "apply_patch", "move_file"}
    | {"start_command", "command_output", "stop_command"}
)


@dataclass
class Record:
    rounds: int = 0
    tokens: int = 0
    refusals: int = 0
    trouble: Problem | None = None  # the provider's, which says nothing about the model
    entries: list[tuple[str, str]] = field(default_factory=list)  # who, and what they said
    _seen: set[tuple[str, str]] = field(default_factory=set)

    def note_prompt(self, prompt: Prompt) -> None:
        """Keeps what the model had not been shown before."""
        shown = [("system", "", prompt.system), ("tools", "", ", ".join(tool.name for tool in prompt.tools))]
        shown += [(m.role.value, m.call_id, m.text) for m in prompt.messages if m.role is not Role.ASSISTANT]
        for role, call, text in shown:
            if (call, text) not in self._seen:
                self._seen.add((call, text))
                self.entries.append((role, text))
                self.refusals += role == Role.TOOL and (text.startswith("Refused:") or IN_THE_PLAN in text)

    def note_reply(self, completion: Completion) -> None:
        self.rounds += 1
        self.tokens += completion.usage.tokens
        calls = (f"{call.name} {call.arguments}" for call in completion.message.calls)
        self.entries.append(("model", "\n".join(filter(None, [completion.message.text, *calls]))))


class Candidate:
    def __init__(self, model: Model, record: Record) -> None:
        self._model, self._record = model, record
        self.name, self.context_tokens, self.small = model.name, model.context_tokens, model.small

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        prompt = replace(prompt, tools=tuple(tool for tool in prompt.tools if tool.name in CONFINED_TOOLS))
        self._record.note_prompt(prompt)
        try:
            completion = await self._model.complete(prompt, on_text)
        except ContextOverflow:
            raise
        except Problem as problem:
            self._record.trouble = problem
            raise
        self._record.note_reply(completion)
        calls = tuple(map(_confined, completion.message.calls))
        return replace(completion, message=replace(completion.message, calls=calls))


def _confined(call: ToolCall) -> ToolCall:
    """Under a name that no tool has, the gate answers that there is no such tool."""
    return call if call.name in CONFINED_TOOLS else replace(call, name=f"unavailable_{call.name}"[:64])
