"""What a file step makes of a file. A run and a rehearsal both come here."""

from collections.abc import Mapping
from contextlib import suppress

from bot.domain.problem import Problem
from bot.hosts.files.text import TextFile
from bot.plans import values
from bot.plans.format.plan import Edit, Write
from bot.policy.secrets import Masker, fill_secrets
from bot.runs.spec import Kind, Spec, Task


def apply(
    spec: Spec, task: Task, data: bytes | None, masker: Masker, secrets: Mapping[str, str], *, as_left: bool = False
) -> bytes:
    """What the task makes of `data`, in the file's own encoding and line endings unless it names others.

    `as_left` says that the file is just as an earlier run of this task left it.
    """
    action = task.step.action
    assert isinstance(action, Write | Edit)

    def filled(written: str, text: str) -> str:
        return values.in_text(written, known, lambda part: fill_secrets(masker.restore(part, text), secrets))

    known = {key: value for each in (*spec.steps_on(task.host), task) for key, value in each.values.items()}
    if isinstance(action, Write):
        try:
            file = TextFile.decode(data or b"")
        except Problem:  # not text, so there is no style to keep
            file = TextFile.decode(b"")
        return file.encode(filled(action.content, file.text), action.eol)
    if data is None:
        raise Problem("runs.no_file", path=action.path)
    file, here = TextFile.decode(data), [each for each in spec.steps_on(task.host) if each.subject == task.subject]
    loosely = any(each.kind is not Kind.FILE and each.number < task.number for each in here)

    def lines(edit: Edit, text: str) -> tuple[str, str]:
        new = filled(edit.new, text)
        try:
            old = masker.restore(edit.old, text)
        except Problem:  # the secret is gone from the file, and so are those lines
            old = edit.old
        old = old if old in text else values.in_text(old, known, lambda part: fill_secrets(part, secrets))
        if not loosely:
            return old, new
        return _as_whole_lines(text, old, new) if old in text else _as_whole_lines(text, new, old)[::-1]

    # Later edits of an earlier run may have changed the very lines that this one made.
    whole = rewound = _padded(file.text)[1:]
    for later in reversed(
        [each.step.action for each in here if each.path == action.path and each.number > task.number]
    ):
        with suppress(Problem):
            rewound = _rewound(rewound, *lines(later, rewound)) if isinstance(later, Edit) else rewound
    old, new = lines(action, file.text)
    in_place = _is_in_place(whole, old, new) and (as_left or not _may_have_moved(whole, old, new))
    if rewound != whole and not in_place:  # a plan that switches a line on and off again ends where it began
        in_place = _rewound(rewound, *lines(action, rewound)) not in (rewound, whole)
    return file.encode(file.text if in_place else _replace_lines(file.text, old, new, action.path), action.eol)


def _is_in_place(text: str, old: str, new: str) -> bool:
    """Whether the new lines are there, and the old ones nowhere but among them."""
    padded = _padded(text)
    if new and f"\n{new}\n" not in padded:
        return False
    return f"\n{old}\n" not in (padded.replace(f"\n{new}\n", "\n\0\n") if f"\n{old}\n" in f"\n{new}\n" else padded)


def _may_have_moved(text: str, old: str, new: str) -> bool:
    """Whether a line to be removed is still there, in other spacing or company, and no context rules that out."""
    there, before, after = (["".join(line.split()) for line in each.split("\n")] for each in (text, old, new))
    kept, added = set(before) & set(after) - {""}, set(after) - set(before) - {""}
    anchored = (kept and added) or {before[0], before[-1]} <= kept
    return not anchored and bool((set(before) - set(after) - {""}) & set(there))


def _rewound(text: str, old: str, new: str) -> str:
    """The text before an edit that is in place."""
    return _padded(text).replace(f"\n{new}\n", f"\n{old}\n", 1)[1:] if new and _is_in_place(text, old, new) else text


def _padded(text: str) -> str:
    return f"\n{text}" if text.endswith("\n") else f"\n{text}\n"


def _as_whole_lines(text: str, old: str, new: str) -> tuple[str, str]:
    """An edit of a file that an earlier command makes could not be widened when the plan was filed, so it is now.

    It must not cut into a word, or land in a comment.
    """
    start, end = text.find(old), text.find(old) + len(old)
    if text.count(old) != 1:
        return old, new
    before, after = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
    cuts_a_word = ((before[-1:] + old[:1]).isalnum() and before) or ((old[-1:] + after[:1]).isalnum() and after)
    if cuts_a_word or before.lstrip().startswith(("#", ";", "//")):
        return old, new
    return before + old + after, before + new + after


def _replace_lines(text: str, old: str, new: str, path: str) -> str:
    """Whole lines only: `port = 80` must not match in `port = 8080`."""
    padded, wanted = _padded(text), f"\n{old}\n"
    start = padded.find(wanted)
    if start < 0:
        raise Problem("runs.no_match", path=path)
    if padded.find(wanted, start + 1) >= 0:
        raise Problem("runs.many_matches", path=path)
    result = (padded[:start] + (f"\n{new}\n" if new else "\n") + padded[start + len(wanted) :])[1:]
    return result if text.endswith("\n") else result.removesuffix("\n")
