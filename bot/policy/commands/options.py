"""Reading a program's arguments against the flags that a rule lists."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from bot.policy.commands.rules import Flags
from bot.policy.commands.verdict import Refusal
from bot.policy.commands.words import Word, require_literal

NAMED_PATTERNS = {
    "@etc": r"(?!.*\.\.)(/usr/local)?/etc/[\w./@-]+",
    "@name": r"\w[\w.@-]*",
    "@socket": r"/[\w./-]+",
}


@dataclass
class Options:
    program: str
    flags: Flags
    hosts: Collection[str]
    given: list[tuple[str, str]] = field(default_factory=list)
    positionals: list[Word] = field(default_factory=list)
    late_flags: bool = False  # a flag followed a positional: BSD tools read it as a file's name
    spills: bool = False  # a flag's value is a glob, whose further matches become positionals

    def read(self, words: Sequence[Word], stop_after: int | None = None) -> list[Word]:
        """Take flags and positionals. With `stop_after`, return the words from the next positional on."""
        rest, ended = list(words), False
        while rest:
            word = rest[0]
            if not word.never_a_flag:
                require_literal(word)
            is_flag = word.text.startswith("-") and word.text != "-"
            if is_flag and ended:
                raise self._unlisted(word.text)  # not every program honours `--`
            if not is_flag and len(self.positionals) == stop_after:
                break
            rest.pop(0)
            if word.text == "--":
                ended = True
            elif is_flag:
                self.late_flags |= bool(self.positionals)
                self._flag(word.text, rest)
            else:
                self.positionals.append(word)
        return rest

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]

    def _flag(self, text: str, rest: list[Word]) -> None:
        name, equals, value = text.partition("=")
        if name in self.flags and (len(name) > 2 or not equals):
            if equals and not self.flags[name]:
                raise self._unlisted(text)
            self._take(name, value if equals else None, rest)
        elif "-#" in self.flags and text[1:].isdecimal():
            self.given.append(("-#", text[1:]))
        elif text.startswith("--") or any(len(each) > 2 and each[1] != "-" for each in self.flags):
            # Abbreviations are refused. So are bundles, where one dash may start a long flag.
            raise self._unlisted(name)
        else:
            self._bundle(text, rest)

    def _bundle(self, text: str, rest: list[Word]) -> None:
        for at, letter in enumerate(text[1:], 2):
            name = f"-{letter}"
            if name not in self.flags or letter == "#":
                raise self._unlisted(name)
            if self.flags[name]:
                self._take(name, text[at:] or None, rest)
                return
            self.given.append((name, ""))

    def _take(self, name: str, value: str | None, rest: list[Word]) -> None:
        kind, pattern = self.flags[name][:1], self.flags[name][1:]
        if kind == "=" and value is None and rest:
            word = rest.pop(0)
            if pattern or not word.never_a_flag:
                require_literal(word)
            # Were a rule wrong about this flag taking a value, the next flag would pass unread.
            if re.match(r"-[-A-Za-z]", word.text) and not pattern and not name.startswith("--sort"):
                raise self._unlisted(word.text)
            value, self.spills = word.text, self.spills or word.several
        if pattern and not self._fits(value or "", pattern):
            hint = f"The value must match {NAMED_PATTERNS.get(pattern, pattern)}"
            if pattern in ("@host", "@server"):
                raise unapproved_host(value or "", self.hosts)
            raise Refusal("policy.flag", hint, program=self.program, flag=f"{name} {value or ''}"[:60])
        self.given.append((name, value or ""))

    def _fits(self, value: str, pattern: str) -> bool:
        if pattern == "@server":
            return self._fits(value, "@host") or self._fits(value, "@socket")
        if pattern == "@host":
            return value.lower() in self.hosts
        return bool(re.fullmatch(NAMED_PATTERNS.get(pattern, pattern), value))

    def _unlisted(self, flag: str) -> Refusal:
        listed = " ".join(name for name in self.flags if name != "-#")
        hint = f"Listed flags, to be spelled in full: {listed}." if listed else "Leave the flags out."
        return Refusal("policy.flag", hint, program=self.program, flag=flag[:60])


def unapproved_host(address: str, hosts: Collection[str]) -> Refusal:
    hint = f"Approved hosts: {', '.join(sorted(hosts)) or 'none'}. An owner can add one to read_only.http_hosts."
    if re.search(r"\[\w+-\w+\]|\{", address.partition("//")[2].partition("/")[0]):
        hint = "A range or a list in a host's name can't be checked. Write each URL out."
    return Refusal("policy.host", hint, address=address[:80])
