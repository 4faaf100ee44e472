"""Deciding whether a whole command line is a read, and what access it needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.domain.problem import Phrase
from bot.policy.commands.checks import check_builtin, check_options, commands_in_find, wrong_arguments
from bot.policy.commands.options import Options
from bot.policy.commands.rules import Flags, Form, Name, Rules
from bot.policy.commands.syntax import simple_commands, too_complex
from bot.policy.commands.verdict import Access, Refusal, Verdict
from bot.policy.commands.words import ANYTHING, Word, require_literal

MAX_WRAPPERS = 8
MAX_STEPS = 2000
SYSTEM_FOLDER = re.compile(r"\A(?:(?:/usr(?:/local)?)?/s?bin|/opt/homebrew/bin|/snap/bin)/")
PROJECT_FOLDER = re.compile(r"\A(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/")
HARMLESS_SETTING = re.compile(
    r"(?:LANG|LANGUAGE|LC_[A-Z]+|COLUMNS|LINES|TERM|NO_COLOR|SYSTEMD_COLORS|CI)=[\w.@-]*"
    r"|TZ=[\w/+-]*|(?:SYSTEMD_|GIT_)?PAGER=(?:cat)?|GIT_OPTIONAL_LOCKS=0"
)
ARMED_BY_OPENING = re.compile(r"dev/+watchdog|proc/+kmsg")
REASONS = {
    Access.FILES: "policy.reads_files",
    Access.SOCKETS: "policy.reads_sockets",
    Access.PRIVILEGED: "policy.reads_privileged",
}
IN_THE_PLAN = "If it changes something, put it in the plan."


def classify(command: str, rules: Rules) -> Verdict:
    try:
        needs = _Judge(rules).line(command, 0)
    except Refusal as refusal:
        return Verdict(False, Access.FILES, False, refusal.reason, refusal.hint)
    return Verdict(True, needs.access, needs.sudo, Phrase(REASONS[needs.access]))


@dataclass(frozen=True)
class _Needs:
    access: Access = Access.FILES
    sudo: bool = False

    def __or__(self, other: "_Needs") -> "_Needs":
        return _Needs(max(self.access, other.access), self.sudo or other.sudo)


@dataclass(frozen=True)
class _Call:
    """A command, read as far as `name`, with what the levels above pass down."""

    name: Name
    rest: Sequence[Word]
    depth: int
    silent: bool
    flags: Flags = field(default_factory=dict)
    access: Access = Access.FILES

    @property
    def title(self) -> str:
        return " ".join(self.name)


class _Judge:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.steps = 0

    def line(self, command: str, depth: int) -> _Needs:
        commands = simple_commands(command)
        if not commands:
            raise Refusal("policy.empty", "Give a command.")
        needs = _Needs()
        for simple in commands:
            needs |= self._command(_without_settings(simple.words), depth, simple.silent)
        return needs

    def _command(self, words: Sequence[Word], depth: int, silent: bool = False) -> _Needs:
        self.steps += 1
        if depth > MAX_WRAPPERS or self.steps > MAX_STEPS:
            raise too_complex()
        if not words:
            raise Refusal("policy.empty", "Give a command.")
        program = self._program(require_literal(words[0]))
        if any(ARMED_BY_OPENING.search(word.text) for word in words):
            raise wrong_arguments(program, "Reading this device changes its state.")
        if list(words[1:]) in ([Word("--version")], [Word("--help")]) and self.rules.answers_help(program):
            return _Needs()
        return self._call(_Call((program,), words[1:], depth, silent)) | _Needs(sudo=program == "sudo")

    def _program(self, text: str) -> str:
        program = SYSTEM_FOLDER.sub("", text)
        if self.rules.runners:
            program = PROJECT_FOLDER.sub("", program)
        if (program,) in self.rules.forms:
            return program
        if re.match(r"\w+=", text):
            raise Refusal("policy.syntax", "Leave the assignment out, and write values in place.", text=text[:60])
        hint = f"Use a listed program, such as cat, grep, find, ps, ss, systemctl or journalctl. {IN_THE_PLAN}"
        raise Refusal("policy.unknown_program", hint, program=text[:60])

    def _call(self, call: _Call) -> _Needs:
        """The first form that fits decides. Failing all, the first that got past its flags tells why."""
        refusals = []
        for form in self.rules.forms[call.name] or (Form(group=True),):
            try:
                return self._form(call, form)
            except Refusal as refusal:
                refusal.hint = form.hint or refusal.hint
                refusals.append(refusal)
        raise min(refusals, key=lambda each: each.reason.key == "policy.flag")

    def _form(self, call: _Call, form: Form) -> _Needs:
        access = call.access if form.access is None else form.access
        call = replace(call, flags={**call.flags, **form.flags}, access=access)
        if form.group:
            return self._subcommand(call, form)
        needs = _Needs(access)
        if form.check == "find":
            for command in commands_in_find(call.rest):
                needs |= self._command(command, call.depth + 1)
        elif form.check in ("printf", "test"):
            check_builtin(form.check, list(call.rest))
        elif "*" not in form.flags:
            options = Options(call.title, call.flags, self.rules.http_hosts)
            wrapped = options.read(call.rest, form.wraps)
            if form.needs and not options.values(*form.needs):
                raise wrong_arguments(call.title, f"It is a read only with one of: {' '.join(form.needs)}.")
            if form.wraps is not None:
                return needs | self._wrapped(call, form, options, wrapped)
            _check_positionals(call, form, options)
            check_options(form.check, options)
        return needs

    def _subcommand(self, call: _Call, form: Form) -> _Needs:
        options = Options(call.title, {**call.flags, **form.before}, self.rules.http_hosts)
        rest = options.read(call.rest, stop_after=0)
        word = require_literal(rest[0]) if rest else ""
        if (*call.name, word) in self.rules.forms:
            return self._call(replace(call, name=(*call.name, word), rest=rest[1:]))
        listed = ", ".join(self.rules.subcommands(call.name))
        hint = f"Listed for {call.title}: {listed or '--version, --help'}. {IN_THE_PLAN}"
        raise Refusal("policy.subcommand", hint, command=f"{call.title} {word}".strip()[:80])

    def _wrapped(self, call: _Call, form: Form, options: Options, words: list[Word]) -> _Needs:
        if options.spills or options.late_flags or not words or not all(each.literal for each in options.positionals):
            raise wrong_arguments(call.title, "Give its flags first, written out, and then a command.")
        if form.match and not re.fullmatch(form.match, words[0].text):
            raise wrong_arguments(call.title, f"The command must match {form.match}")
        if form.check == "shell":
            if len(words) > 1:
                raise wrong_arguments(call.title, "Give one quoted script and nothing after it.")
            return self.line(require_literal(words[0]), call.depth + 1)
        if form.check == "xargs":
            marks = options.values("-I")
            words = [ANYTHING if any(mark in word.text for mark in marks) else word for word in words] + [ANYTHING]
        if call.name in (("env",), ("sudo",)):
            return self._command(_without_settings(words), call.depth + 1, call.silent)
        return self._command(words, call.depth + 1, call.silent)


def _without_settings(words: Sequence[Word]) -> Sequence[Word]:
    while words and words[0].assigns and HARMLESS_SETTING.fullmatch(words[0].text):
        words = words[1:]
    return words


def _check_positionals(call: _Call, form: Form, options: Options) -> None:
    if form.check == "silent" and not call.silent:
        raise wrong_arguments(call.title, "It sends what it reads. Add </dev/null, before any pipe.")
    if form.ordered and options.late_flags:
        raise wrong_arguments(call.title, "Put the flags first.")
    if options.spills and (form.args is not None or form.match is not None or form.check):
        raise wrong_arguments(call.title, "Quote the flags' values.")
    if form.args is None and form.match is None:
        return
    texts = [require_literal(word) for word in options.positionals]
    if form.args is not None and len(texts) > form.args:
        raise wrong_arguments(call.title, f"As a read it takes at most {form.args} besides flags. {IN_THE_PLAN}")
    # Spaces inside an argument are hidden, so that one argument can't pass for two.
    joined = " ".join(text.replace(" ", "\0") or "\0" for text in texts)
    if form.match is not None and not re.fullmatch(form.match, joined):
        raise wrong_arguments(call.title, f"The arguments must match {form.match}  {IN_THE_PLAN}")
