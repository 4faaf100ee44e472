import json

import pytest

from bot.config.load import load_config
from tests.fakes.model import KEY


@pytest.mark.parametrize("provider", ["gemini", "mistral"])
async def test_init_takes_a_provider_by_name_and_asks_again_for_a_wrong_key(planbot, model, provider):
    settings = model.config(provider, name="", api_key="old")
    lines = (f"  {key}: {json.dumps(value)}\n" for key, value in settings.items())
    (file := planbot.folder / "config.yaml").write_text("model:\n" + "".join(lines))
    ended = await planbot("init", typed=f"1\n{provider}\nwrong-key\n\ny\n{KEY}\n")
    assert "gemini, deepseek, mistral, openrouter" in ended.out and "refused the API key" in ended.out
    assert load_config(file).model.api_key == KEY, ended.out
    assert [request.provider for request in model.requests] == [provider]
