from hypothesis import assume, given
from hypothesis import strategies as st

from bot.plans.drafting import _widened
from bot.plans.format.plan import Edit, Step
from bot.policy.secrets import Masker
from bot.runs import edits
from tests.runs.rig import compiled

lines = st.lists(st.text("abc ", max_size=4), min_size=1, max_size=6)


@given(lines, st.data(), st.text("xy\n", max_size=4))
def test_a_widened_edit_does_exactly_what_the_model_asked(lines, data, new):
    text = "".join(f"{line}\n" for line in lines)
    start = data.draw(st.integers(0, len(text) - 1))
    old = text[start : data.draw(st.integers(start + 1, len(text)))]
    wanted = text.replace(old, new)
    assume(text.find(old) == text.rfind(old) and old != new and wanted.endswith("\n") and "\n" not in (text, wanted))
    edit, _ = _widened(Edit("f", old, new), text)
    spec = compiled(Step("", action=edit))
    assert edits.apply(spec, spec.tasks[0], text.encode(), Masker((), b""), {}).decode() == wanted
