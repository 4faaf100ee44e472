import pkgutil

import pytest

# What docs/extending.md and examples/ named in the release.
PUBLIC = {
    "bot.app": ("App", "App.serve"),
    "bot.bus.channel": ("Channel", "Reception.receive", "Reception.heard", "RetryLater", "Undeliverable"),
    "bot.config.load": ("load_config",),
    "bot.domain.chat": ("TERMINAL", "Address", "Inbound", "Sender"),
}


@pytest.mark.parametrize("name", [f"{module}:{name}" for module, names in PUBLIC.items() for name in names])
def test_a_released_name_still_imports(name):
    assert pkgutil.resolve_name(name)
