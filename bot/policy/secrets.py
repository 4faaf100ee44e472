"""Keeping secrets out of text: masks on the way out, `{{secret:NAME}}` on the way in."""

import base64
import hmac
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.domain.secret_shapes import Span, find_secrets
from bot.policy.shell_quoting import with_variables

_MASK = re.compile(r"\[masked:[0-9a-f]{6}\]")
_NEVER_MASKED = re.compile(rf"({_MASK.pattern}|[\r\n]+)")
_PLACEHOLDER = re.compile(r"\{\{ *secret *: *([\w.-]+) *\}\}", re.IGNORECASE)
# Fillers that keyless servers are given. Masking them would mangle ordinary sentences.
_FILLER = re.compile(r"(?i).{0,3}|[a-z]{4,5}|ollama|unused|secret|password|postgres|planbot|lm-studio|not-needed")
_PASSES = 4  # a mask makes new word boundaries, which can uncover a neighbour


class Masker:
    """Equal secrets get equal masks. The tag is keyed, so a guess can't be checked against it."""

    def __init__(self, known: Collection[str], key: bytes) -> None:
        self._key = key
        self._forms = {form for value in known for form in _forms(value)}

    def mask(self, text: str) -> str:
        return self._mask(text, {})

    def mask_known(self, text: str) -> str:
        return self._cover(text, self._find_known(text), {})

    def restore(self, text: str, original: str) -> str:
        """Put back the values that `original` holds, and refuse a mask that stands for anything else."""
        if not has_mask(text):
            return text
        values: dict[str, set[str]] = {mask: {mask} for mask in _MASK.findall(original)}
        self._mask(original, values)
        self._cover(original, self._find_known(original), values)

        def value(mask: re.Match[str]) -> str:
            candidates = values.get(mask[0], set())
            if len(candidates) != 1:
                raise Problem("sandbox.mask_left", mask=mask[0], placeholder="{{secret:NAME}}")
            return next(iter(candidates))

        return _MASK.sub(value, text)

    def _mask(self, text: str, values: dict[str, set[str]]) -> str:
        for _ in range(_PASSES):
            before, text = text, self._cover(text, [*self._find_known(text), *find_secrets(text)], values)
            if text == before:
                break
        return text

    def _find_known(self, text: str) -> Iterator[Span]:
        for form in self._forms:
            if form in text:
                pattern = re.escape(form) if len(form) >= 8 else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
                yield from (found.span() for found in re.finditer(pattern, text))

    def _cover(self, text: str, spans: Iterable[Span], values: dict[str, set[str]]) -> str:
        parts, done = [], 0
        for start, end in _merged(text, spans):
            parts.append(text[done:start])
            for index, piece in enumerate(_NEVER_MASKED.split(text[start:end])):
                if index % 2 or not piece.strip():
                    parts.append(piece)
                    continue
                tag = hmac.digest(self._key, piece.encode(errors="surrogatepass"), "sha256").hex()[:6]
                parts.append(f"[masked:{tag}]")
                values.setdefault(parts[-1], set()).add(piece)
            done = end
        return "".join(parts) + text[done:]


def has_mask(text: str) -> bool:
    return _MASK.search(text) is not None


def secret_names(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def fill_secrets(text: str, secrets: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: _secret(found[1], secrets), text)


def shell_with_secrets(command: str, secrets: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The command with a variable for each placeholder, and the environment that defines them."""
    variables = {name: f"PLANBOT_SECRET_{number}" for number, name in enumerate(secret_names(command), 1)}
    env = {variable: _secret(name, secrets) for name, variable in variables.items()}
    return (with_variables(command, _PLACEHOLDER, variables) if env else command), env


def _secret(name: str, secrets: Mapping[str, str]) -> str:
    if name not in secrets:
        raise Problem("sandbox.unknown_secret", name=name)
    return secrets[name]


def _merged(text: str, spans: Iterable[Span]) -> list[Span]:
    """Overlapping spans joined. One that cuts into a mask takes all of it, so that the mask stays whole."""
    if not (spans := list(spans)):
        return []
    merged: list[Span] = []
    for start, end in sorted([*spans, *(mask.span() for mask in _MASK.finditer(text))]):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _forms(value: str) -> set[str]:
    """The ways in which a value is commonly written."""
    if _FILLER.fullmatch(value := value.strip()):
        return set()
    raw = value.encode(errors="replace")
    forms = {value, quote(raw), quote(raw, safe=""), quote_plus(raw), html.escape(value), escape(value)}
    forms |= {json.dumps(value)[1:-1], repr(value)[1:-1], value.removeprefix("Bearer ")}
    forms |= {line.strip() for line in value.splitlines() if len(line.strip()) >= 16 and "-----" not in line}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms |= {encode(raw).decode(), encode(raw + b"\n").decode()}
        # Inside longer data: the characters that depend on the value alone, at each of the three alignments.
        for shift in range(3):
            core = encode(bytes(shift) + raw).decode()[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]
            if len(core) >= 8:
                forms.add(core)
    return {form for form in forms if len(form) >= 4}
