"""How each bot is pointed at the fakes. Each function writes a config and returns a command and its environment."""

import json
import sys
from pathlib import Path

from benchmarks.peers.install import VOCABULARY, program
from benchmarks.peers.services import TOKEN

HERE = Path(__file__).parent
KEY = "made-up-model-key"


def planbot(home, telegram_url, model_url, installed="planbot", **settings):
    config = {
        "workspace": str(home / "workspace"),
        "state_dir": str(home / "state"),
        "model": {"provider": "openai-compatible", "base_url": f"{model_url}/v1", "name": "mock", "api_key": KEY},
        # The peers don't pace their sends, and the fake has no rate limit to respect.
        "telegram": {"token": TOKEN, "api_url": telegram_url, "allow": ["*"], "sends_per_second": 100_000},
    }
    file = _write(home / "config.yaml", config | settings)
    return [program(installed, "planbot"), "run", "--config", str(file)], {}


def nanobot(home, telegram_url, model_url):
    config = {
        "agents": {"defaults": {"model": "mock", "provider": "custom"}},
        "providers": {"custom": {"apiKey": KEY, "apiBase": f"{model_url}/v1"}},
        "channels": {"telegram": {"enabled": True, "token": TOKEN, "allowFrom": ["*"]}},
    }
    _write(home / ".nanobot/config.json", config)
    command = [program("nanobot", "python"), "-P", str(HERE / "start_nanobot.py"), "gateway"]
    return command, {"TELEGRAM_URL": telegram_url, "TIKTOKEN_CACHE_DIR": str(VOCABULARY)}


def hermes(home, telegram_url, model_url):
    addresses = {"base_url": f"{telegram_url}/bot", "base_file_url": f"{telegram_url}/file/bot"}
    config = {
        "model": {"provider": "custom", "default": "mock", "base_url": f"{model_url}/v1", "api_key": KEY},
        "platforms": {"telegram": {"enabled": True, "extra": addresses}},
        "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        "model_catalog": {"enabled": False},
        "lsp": {"enabled": False},
    }
    _write(home / ".hermes/config.yaml", config)
    environment = {
        "TELEGRAM_BOT_TOKEN": TOKEN,
        "GATEWAY_ALLOW_ALL_USERS": "true",
        "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
        # It decides on a proxy for Telegram's usual name, whatever base_url says, so the fake would be refused.
        "NO_PROXY": "127.0.0.1,localhost,api.telegram.org",
    }
    return [program("hermes", "hermes"), "gateway", "run"], environment


def relay(home, telegram_url, model_url):
    return [sys.executable, "-P", str(HERE / "relay.py"), f"{telegram_url}/bot{TOKEN}", f"{model_url}/v1"], {}


BOTS = {bot.__name__: bot for bot in (planbot, nanobot, hermes, relay)}


def _write(file, config):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(config, indent=1))  # JSON is YAML too
    file.chmod(0o600)
    return file
