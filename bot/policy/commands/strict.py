"""Rewriting a script so that a failing line, or a failing part of a pipe, ends it in any POSIX shell.

The script is read here and not by tree-sitter, which silently joins the lines after `a | b | c` to that pipe.
"""

import re
import shlex
from contextlib import suppress

from bot.domain.package_data import data_patterns
from bot.policy.shell_quoting import HERE_DOCUMENT

_END = r"(?=[\s;&|()<>]|\Z)"
_CLOSER = rf"(?:then|do|done|fi|elif|else|esac|\}}){_END}|\)|;;&?|;&|\Z"
_BLANKS = r"(?:[ \t]|\\\n)*"
_TEXTS = data_patterns("policy/commands/strict.toml")
_QUESTION = re.compile(_TEXTS["question"])


def strict(command: str) -> str:
    """The same command for the same shell. Its status is that of the first line or part that failed."""
    spare = [fd for fd in "9876543" if not re.search(rf"\b{fd}[<>]|(?:&|fd/|-u ?){fd}\b", command)][:2]
    if len(spare) < 2 or re.search(_TEXTS["needs_plain_pipes"], command):
        spare = []
    with suppress(ValueError, RecursionError):  # the shell has the last word on syntax
        script = _Script(command, spare)
        command = script.rewrite()
        if spare:
            functions: str = _TEXTS["pipes"].format(out=spare[0], report=spare[1]) if "_pb_" in command else ""
            return f"set -e; {functions}{command}"
    return "set -e; " + (_TEXTS["pipefail"] if "|" in command.replace("||", "") else "") + command


class _Script:
    """Each method reads one construct and returns its new text. ValueError means that the script can't be read."""

    def __init__(self, text: str, spare: list[str]) -> None:
        self._text, self._spare, self._at = text, spare, 0
        self._documents: list[re.Match[str]] = []  # their bodies start on the next line
        self._functions = 0  # how many the present place is in

    def rewrite(self) -> str:
        return self._block("")

    def _block(self, *ends: str, asked: bool = False) -> str:
        """Statements, up to and with one of `ends`. `asked` holds in the condition of an `if` or a loop."""
        text = ""
        while True:
            text += self._gap()
            if not self._sees(_CLOSER):
                text += self._statement(asked) + self._take(r";(?![;&])|&")
            elif (closer := self._take(_CLOSER)) in ends:
                return text + closer
            elif closer in ("then", "elif", "else", "do"):
                text, asked = text + closer, closer == "elif"
            else:
                raise ValueError(closer)

    def _statement(self, asked: bool) -> str:
        start, links = self._at, [self._pipeline(asked)]
        while operator := self._take(r"&&|\|\|"):
            text, question = self._pipeline(asked)
            links.append((text, question) if operator == "&&" else (self._either(links, text), ""))
        if self._sees("&"):  # nobody waits for it, and `$!` must stay what it was
            text = self._text[start : self._at]
            return f"( set +e; {text} )" if re.match(r"[({]|(?:while|until|for)\s", text) else text
        # `set -e` overlooks `! a`, and all of `a && b` but its end. A question before an action may say no.
        text, only_questions = links.pop()
        may_say_no = any(question for _, question in links)
        text = f"{{ {text}; (exit $?); }}" if only_questions == "!" else text
        for link, question in reversed(links):
            only_questions = only_questions and question
            if not question:  # not as a condition, in which `set -e` is off for a whole loop, group or function
                text = f"{{ {link}; case $? in 0) {text};; *) (exit $?);; esac; }}"
            elif only_questions:
                text = f"if {link}; then {text}; else (exit $?); fi"
            elif question == "1":
                text = f"if {link}; then {text}; else case $? in 1) ! :;; *) (exit $?);; esac; fi"
            else:
                text = f"{link} && {text}"
        if self._functions and not (asked or may_say_no):  # `set -e` is off in `f || …` and `if f`
            return f"{{ {text}; case $?$- in 0*) ;; *e*) return $?;; *) (exit $?);; esac; }}"
        return text

    @staticmethod
    def _either(links: list[tuple[str, str]], otherwise: str) -> str:
        """What stands before `||` may fail, so it is taken out of `links` as it is."""
        handled = "&&".join(text for text, _ in links)
        links.clear()
        return f"{handled}||{otherwise}"

    def _pipeline(self, asked: bool) -> tuple[str, str]:
        """Also how it asks a question: with `!`, with only status 1 for no (`1`), with any (`?`), or not at all."""
        lead = self._gap() + (negated := self._take(r"![ \t]+")) + self._take(r"time[ \t]+(?=[({])")
        start = last = self._at
        parts = [self._command(asked)]
        while operator := self._take(r"\|&|\|(?!\|)"):
            parts[-1] = f"{{ {parts[-1]}; }} 2>&1" if operator == "|&" else parts[-1]
            gap, last = self._gap(), self._at
            parts.append(gap + self._command(asked))
        question = _QUESTION.match(self._text, last)
        if len(parts) == 1 or not self._spare:
            text = "|".join(parts)
        elif question and (asked or negated):  # in `if nginx -t | grep -q emerg`, the answer is grep's
            text = self._text[start : self._at]
        else:
            text = self._reporting(parts)
        exact = re.match(_TEXTS["no_is_one"], self._text[last : self._at])
        if negated and (exact or not question) and not (asked or self._sees(r"&&|\|\|")):
            text = f"{{ {text} || [ $? -ge {2 if exact else 126} ]; }}"  # an error is no "no"
        return lead + text, "!" if negated else "" if not question else "1" if parts[1:] or exact else "?"

    def _reporting(self, parts: list[str]) -> str:
        (out, report), pipe = self._spare, []
        for number, part in enumerate(parts, 1):
            run, relay = f'( "$_pb_set" -e; {part} ) {out}>&- {report}>&-', f" | _pb_relay {number}"
            if number == len(parts):
                relay = f" >&{out}"
            elif re.match(_TEXTS["follows_a_log"], part):  # it watches for its reader's end, which a relay would hide
                run, relay = f"{run}; (exit $(($? == 141 ? 0 : $?)))", ""
            pipe.append(f"{{ _pb_survive; {run}; echo _pb_part{number}=$? >&{report}; }}{relay}")
        return f"{{ {{ {' | '.join(pipe)}; }} {report}>&1 | _pb_status {len(parts)}; }} {out}>&1"

    def _command(self, asked: bool) -> str:
        if text := self._take(r"function[ \t]+[\w:.-]+(?:[ \t]*\(\))?|[\w:.-]+[ \t]*\([ \t]*\)"):
            self._functions += 1
            text += self._gap() + self._command(False)
            self._functions -= 1
            return text
        if text := self._take(rf"(?:if|while|until){_END}|(?:for|select)\b[ \t]*(?:(?<=\s)\w+[ \t]*;?|(?=\(\())"):
            text += self._block("fi", "done", asked=True)
        elif text := self._take(r"\(\("):
            text += self._inside(")") + self._inside(")")
        elif text := self._take(rf"\(|\{{{_END}"):
            text += self._block(")", "}", asked=asked)
        elif text := self._take(r"\[\[\s"):
            while not self._sees(rf"\]\]{_END}"):
                text += self._take(r"[\s&|()<>]+") or self._word()
        elif text := self._take(r"case[ \t]+"):
            text += self._word() + self._take(r"\s+in\b") + self._cases()
        else:
            return self._words()
        return text + self._words(rf"{_CLOSER}|\{{")

    def _cases(self) -> str:
        text = ""
        while not text.endswith("esac"):
            text += self._gap()
            if not (end := self._take(rf"esac{_END}")):
                text += self._take(r"\(") + self._inside(")")
            text += end or self._block(";;", ";&", ";;&", "esac")
        return text

    def _words(self, stop: str = r"\Z") -> str:
        """A simple command, or the redirections after a compound one."""
        export, first = self._sees(r"(export|readonly)[ \t]+(\w+)=[^\s;&|]*\$\("), self._at
        words, assigns = [self._take(r"\w+[ \t]+" if export else _BLANKS)], True
        while not self._sees(rf"{stop}|[\n;|)#]|&(?!>)"):
            if document := self._sees(HERE_DOCUMENT.pattern):
                self._documents.append(document)
            assigns = assigns and bool(self._sees(r"\w+\+?="))
            redirection = self._take(rf"{HERE_DOCUMENT.pattern}|<<<|[<>]&|>\||&>|[<>](?!\()")
            words.append((redirection or self._word(counts=assigns)) + self._take(_BLANKS))
        if self._at == first and stop == r"\Z":
            raise ValueError("no command")
        if export and len(words) == 2:  # `export` would hide the status
            return f"{{ {words[1]}; {export[1]} {export[2]}; }}"
        return "".join(words)

    def _word(self, *, counts: bool = False) -> str:
        """`counts` says that the shell keeps the status of a substitution in it."""
        text = ""
        while piece := self._take(r"[^\s;&|()<>'\"`$\\]+|[^\S \t\n]") or self._special(counts):
            text += piece
        if not text:
            raise ValueError("no word")
        return text

    def _inside(self, end: str, counts: bool = False) -> str:
        """The rest of a quoted or bracketed text."""
        text, plain = "", r"[^\"`$\\]+|\$(?=')" if end == '"' else rf"[^{end}('\"`$\\]+" + r"|\(" * (end == "}")
        while not self._take(re.escape(end)):
            if not (piece := self._take(plain) or self._special(counts)):
                raise ValueError(end)
            text += piece
        return text + end

    def _special(self, counts: bool) -> str:
        start = self._at
        if text := self._take(r"\$?\(\(|\$\{|\(|\""):
            text += self._inside({"{": "}", "(": ")", '"': '"'}[text[-1]], counts)
            return text + self._inside(")") if self._sees(r"\$?\(\(", start) else text
        if text := self._take(r"[$<>]\("):
            around, self._functions = self._functions, 0  # bash 5.2 loses a `;` after a here-document in here
            text += self._block(")")
            self._functions = around
        elif text := self._take(r"`[^`\\]*`"):
            text = f"`{_Script(text[1:-1], self._spare).rewrite()}`"
        else:
            return self._take(r"\\.?|'[^']*'|\$'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|\$\$?")
        # Shells differ in whether `set -e` gets in. A failure that goes unnoticed must not cut the output short.
        sign, text = ("-", text) if counts else ("+", self._text[start : self._at])
        opening = r"^(.\(|`)(?!\s*[<)`])"
        return text if counts and "set +e" in self._text else re.sub(opening, rf"\1set {sign}e; ", text)

    def _gap(self) -> str:
        """Blanks, comments, line ends and the here-documents that follow them."""
        text = ""
        while piece := self._take(r"[ \t]+|\\\n|#[^\n]*|\n"):
            text += f" {piece}" if piece[0] == "#" else piece  # rewritten text may end just before a comment
            while piece == "\n" and self._documents:
                tabs, word = self._documents.pop(0).groups()
                last = (r"\t*" if tabs else "") + re.escape("".join(shlex.split(word)))
                text += self._take(rf"(?:[^\n]*\n)*?{last}(?:\n|\Z)|.*")
        return text

    def _sees(self, pattern: str, at: int | None = None) -> re.Match[str] | None:
        return re.compile(pattern, re.DOTALL).match(self._text, self._at if at is None else at)

    def _take(self, pattern: str) -> str:
        found = self._sees(pattern)
        self._at = found.end() if found else self._at
        return found[0] if found else ""
