"""Turning placeholders in a shell command into variables, quoted to suit the place where each stands."""

import re
import shlex
from collections.abc import Mapping

from bot.domain.problem import Problem

HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)""")
_MAX_DEPTH = 50


def with_variables(command: str, placeholder: re.Pattern[str], variables: Mapping[str, str]) -> str:
    """`placeholder`'s first group is a key of `variables`."""
    return _Rewriter(command, placeholder, variables).rewrite()


class _Rewriter:
    def __init__(self, text: str, placeholder: re.Pattern[str], variables: Mapping[str, str], depth: int = 0) -> None:
        self._text, self._placeholder, self._variables, self._depth = text, placeholder, variables, depth
        self._at = 0
        self._out: list[str] = []
        self._waiting: list[tuple[int, re.Match[str]]] = []  # here-documents whose bodies start on the next line

    def rewrite(self) -> str:
        self._code("")
        return "".join(self._out)

    def _code(self, closer: str) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Problem("sandbox.secret_misplaced")
        while self._at < len(self._text) and not (closer and self._take(closer)):
            if self._variable('"${%s}"') or self._take("<<<") or self._expansion():
                continue
            if self._take("$'"):
                self._single("'\"${%s}\"$'", escapes=True)
            elif self._take("'"):
                self._single("'\"${%s}\"'", escapes=False)
            elif self._take('"'):
                self._double('"')
            elif self._take("(("):
                self._arithmetic()
            elif self._take("("):
                self._code(")")
            elif self._take("\n"):
                self._bodies()
            elif found := HERE_DOCUMENT.match(self._text, self._at):
                self._waiting.append((len(self._out), found))
                self._copy(len(found[0]))
            elif self._text[self._at] == "#" and self._text[self._at - 1 : self._at] in " \t\n;&|(":
                self._copy(len(self._text[self._at :].partition("\n")[0]))
            else:
                self._copy(1)
        self._depth -= 1

    def _single(self, form: str, *, escapes: bool) -> None:
        while self._at < len(self._text) and not self._take("'"):
            if not self._variable(form):
                self._copy(2 if escapes and self._text[self._at] == "\\" else 1)

    def _double(self, closer: str) -> None:
        while self._at < len(self._text) and not (closer and self._take(closer)):
            if not (self._variable("${%s}") or self._expansion()):
                self._copy(1)

    def _expansion(self) -> bool:
        """What means the same inside double quotes as outside."""
        if self._text[self._at] in "\\$" and self._placeholder.match(self._text, self._at + 1):
            self._out.append("\\")  # or it would swallow the variable's first character
            self._copy(1)
        elif self._text[self._at] == "\\":
            self._copy(2)
        elif self._take("$(("):
            self._arithmetic()
        elif self._take("$("):
            self._code(")")
        elif self._take("`"):
            self._code("`")
        else:
            return False
        return True

    def _arithmetic(self) -> None:
        unclosed = 2
        while self._at < len(self._text) and unclosed:
            if self._placeholder.match(self._text, self._at):
                raise Problem("sandbox.secret_misplaced")  # the shell would evaluate the value
            unclosed += {"(": 1, ")": -1}.get(self._text[self._at], 0)
            self._copy(1)

    def _bodies(self) -> None:
        waiting, self._waiting = self._waiting, []
        for index, start in waiting:
            word = "".join(shlex.split(start[2]))
            tabs = r"\t*" if start[1] else ""
            last_line = re.compile(rf"^{tabs}{re.escape(word)}$", re.MULTILINE).search(self._text, self._at)
            body = self._text[self._at : last_line.start() if last_line else None]
            self._at = last_line.end() if last_line else len(self._text)
            if word != start[2] and self._placeholder.search(body):
                # Nothing expands under a quoted word, so use a bare one and escape the rest of the body.
                word, body = "PLANBOT_END", re.sub(r"[\\$`]", r"\\\g<0>", body)
                while word in body:
                    word += "_"
                self._out[index] = f"<<{start[1]}{word}"
            if self._placeholder.search(body):
                inner = _Rewriter(body, self._placeholder, self._variables, self._depth)
                inner._double("")
                body = "".join(inner._out)
            self._out.append(body + (word if last_line else ""))
            self._take("\n")

    def _variable(self, form: str) -> bool:
        if found := self._placeholder.match(self._text, self._at):
            self._out.append(form % self._variables[found[1]])
            self._at = found.end()
        return found is not None

    def _take(self, expected: str) -> bool:
        if there := self._text.startswith(expected, self._at):
            self._copy(len(expected))
        return there

    def _copy(self, count: int) -> None:
        self._out.append(self._text[self._at : self._at + count])
        self._at += count
