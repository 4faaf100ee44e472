"""Reading a typed answer. It counts only if one language knows every word, and no other reads it differently."""

import re
from dataclasses import dataclass, replace

from bot.domain.package_data import data_table
from bot.plans.replies.grammar import TIME, Intent, meaning
from bot.plans.replies.vocabulary import LONGEST_PHRASE, Vocabulary, known_words, spelling, vocabularies

_LONGEST_ANSWER = 200  # characters
_LONGEST_UNCLEAR = 8  # words
_MOST_SLIPS = 2

_TOKEN = re.compile(data_table("plans/replies/tokens.toml")["token"], re.VERBOSE | re.IGNORECASE | re.DOTALL)
_FIXED_ROLES = {"ticked": "@", "quoted": "@", "file": "@", "clock": "T", "number": "#", "pause": ","}
_UNKNOWN = "?"


@dataclass(frozen=True)
class Answer:
    intent: Intent
    plan: str = ""  # as typed, and perhaps no plan at all: "run tests"
    when: str = ""


@dataclass(frozen=True)
class _Token:
    word: str
    start: int
    end: int
    role: str = _UNKNOWN


def read_answer(text: str) -> Answer:
    tokens = _tokens(text) if len(text) <= _LONGEST_ANSWER else None
    if not tokens:
        return Answer(Intent.OTHER)
    readings = [(vocabulary, _tagged(tokens, vocabulary)) for vocabulary in vocabularies()]
    for complete in (_as_typed, _with_a_name):
        answers = {
            _answer(text, sentence, vocabulary)
            for vocabulary, tagged in readings
            if (sentence := complete(tagged, vocabulary)) is not None
        }
        if answers:
            return _agreed(answers)
    fewest = min(_roles(tagged).count(_UNKNOWN) for _, tagged in readings)
    closest = [(vocabulary, tagged) for vocabulary, tagged in readings if _roles(tagged).count(_UNKNOWN) == fewest]
    if len(tokens) > _LONGEST_UNCLEAR or any(re.search("[QXB#]", _roles(tagged)) for _, tagged in closest):
        return Answer(Intent.OTHER)
    for vocabulary, tagged in closest if fewest <= _MOST_SLIPS else ():
        answer = _answer(text, _corrected(tagged, vocabulary), vocabulary)
        if answer.intent is Intent.RUN:
            return replace(answer, intent=Intent.MAYBE_RUN)
    return Answer(Intent.UNCLEAR)


def _tokens(text: str) -> list[_Token] | None:
    """None if there is a mark that no plain answer has: a question mark, quotes, strikethrough, most emoji."""
    tokens = []
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup or "foreign"
        if kind == "foreign":
            return None
        if kind == "word":
            tokens += [_Token(word, *found.span()) for word in spelling(found[0])]
        elif kind != "blank":
            tokens.append(_Token(found[kind], *found.span(kind), _FIXED_ROLES[kind]))
    return tokens


def _tagged(tokens: list[_Token], vocabulary: Vocabulary) -> list[_Token]:
    """One token a role. The longest phrase wins, and fillers drop out."""
    words = [token.word if token.role == _UNKNOWN else "" for token in tokens]
    tagged, index = [], 0
    while index < len(tokens):
        first, size, roles = tokens[index], 1, tokens[index].role
        for length in range(min(LONGEST_PHRASE, len(words) - index), 0, -1):
            if (known := vocabulary.phrases.get(tuple(words[index : index + length]))) is not None:
                size, roles = length, known
                break
        if roles == _UNKNOWN and "-" in first.word:  # "exécute-le"
            parts = "".join(vocabulary.phrases.get((part,), _UNKNOWN) for part in first.word.split("-"))
            roles = parts[0] + "O" if re.fullmatch("[RISKV][OE]", parts) else roles
        index += size
        tagged += [_Token(first.word, first.start, tokens[index - 1].end, role) for role in roles]
    return tagged


def _roles(tagged: list[_Token]) -> str:
    return "".join(token.role for token in tagged)


def _as_typed(tagged: list[_Token], _vocabulary: Vocabulary) -> list[_Token] | None:
    return None if _UNKNOWN in _roles(tagged) else tagged


def _with_a_name(tagged: list[_Token], vocabulary: Vocabulary) -> list[_Token] | None:
    """The sentence with its one unknown word as a plan's name, if it stands where a name would."""
    roles = _roles(tagged)
    index = roles.find(_UNKNOWN)
    if roles.count(_UNKNOWN) != 1 or tagged[index].word in known_words():
        return None
    if re.search(r"[-_]", tagged[index].word):
        fits = re.search(r"[RJIAKS][EOP]*\?" + (r"|\?N*[RJI]" if vocabulary.free_order else ""), roles)
    else:
        fits = None if re.search("[XZ]", roles) else re.search(r"[RJ](?:E?P)?\?|[RJ]E\?P", roles)
    return [*tagged[:index], replace(tagged[index], role="@"), *tagged[index + 1 :]] if fits else None


def _corrected(tagged: list[_Token], vocabulary: Vocabulary) -> list[_Token]:
    def fixed(token: _Token) -> _Token:
        word = vocabulary.corrected(token.word) if token.role == _UNKNOWN else None
        return replace(token, role=vocabulary.phrases[word,]) if word else token

    return [fixed(token) for token in tagged]


def _answer(text: str, sentence: list[_Token], vocabulary: Vocabulary) -> Answer:
    roles = _roles(sentence)
    intent = Intent.OTHER if roles.count("@") > 1 else meaning(roles, vocabulary.free_order)
    if intent in (Intent.OTHER, Intent.UNCLEAR):
        return Answer(intent)
    plan = next((text[token.start : token.end] for token in sentence if token.role == "@"), "")
    time = TIME.search(roles) if intent is Intent.LATER else None
    return Answer(intent, plan, text[sentence[time.start()].start : sentence[time.end() - 1].end] if time else "")


def _agreed(answers: set[Answer]) -> Answer:
    definite = {answer for answer in answers if answer.intent is not Intent.UNCLEAR}
    return definite.pop() if len(definite) == 1 else Answer(Intent.UNCLEAR)
