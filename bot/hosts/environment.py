"""The environment that a local command inherits: the bot's own, without secrets."""

import os
import re

from bot.config.schema import Config

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(KEYS?|PASS|AUTH|PAT|DSN|COOKIE)(_|$)|_PWD$", re.I
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:]*:[^/\s]+@")
_ESSENTIAL = {"PATH", "HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK"}  # the last is a socket's path; `git push` needs it


def scrubbed_environment(config: Config) -> dict[str, str]:
    secrets = config.secret_values()

    def is_secret(name: str, value: str) -> bool:
        if name in _ESSENTIAL:
            return False
        return bool(
            name in config.variables
            or _SECRET_NAME.search(name)
            or (_URL_WITH_PASSWORD.search(value) and not name.lower().endswith("_proxy"))
            or any(secret in value if len(secret) >= 6 else secret == value for secret in secrets)
        )

    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}
