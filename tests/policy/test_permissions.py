import pytest

from bot.config.schema import Permissions
from bot.domain.turn import Mode
from bot.policy.permissions import Effect, Standing, Verdict, decide


@pytest.mark.parametrize("mode", [Mode.PLAN, Mode.ASK, Mode.READER])
@pytest.mark.parametrize("setting", ["always", "ask"])
def test_no_setting_lets_a_change_through_in_a_read_only_mode(mode, setting):
    change = Effect(("terminal",), changes=True)
    standing = Standing(mode, Permissions(terminal=setting), yolo=True, allowed=change.grants)
    assert decide(change, standing).verdict is Verdict.DENY
