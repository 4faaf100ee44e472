"""The questions of `planbot init`: all parts for a new config, one for an old. Each is tried before it is kept."""

import asyncio
import logging
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import click

from bot.app import platforms
from bot.channels.plugin import configured, installed
from bot.channels.terminal.text import harmless
from bot.cli.checks import Fault, check_model, explained, read_only_level
from bot.cli.model import shell_texts
from bot.cli.pairing import pair
from bot.config import additions
from bot.config.edit import Change, edited
from bot.config.load import ConfigError, config_text, found_file, parse_config
from bot.config.models import ModelConfig
from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.host import UnknownHostKey
from bot.hosts.inventory import own_key
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.catalog import shipped
from bot.i18n.languages import named
from bot.models.discover import discover
from bot.models.roster import PROVIDERS
from bot.skills.catalog import bundled
from bot.store import config_file

Questions = dict[str, Callable[[Any], Any]]  # each is given its last answer

HEADER = "# Written by `planbot init`. Every setting is explained in config.example.yaml.\n"
# The answers that a failure casts doubt on. Any other failure offers them all again, and Enter keeps each.
_SUSPECTS = {
    "models.no_key": ["api_key"],
    "models.wrong_key": ["api_key"],
    "models.unreachable": ["base_url"],
    "models.not_found": ["base_url", "name"],
    "hosts.unreachable": ["login"],
    "hosts.no_answer": ["login"],
    "hosts.key_refused": ["login", "key_file"],
    "hosts.key_unusable": ["key_file"],
    "hosts.key_needs_agent": ["key_file"],
    "hosts.too_many_keys": ["login", "key_file"],
    "hosts.key_locked": ["passphrase"],
}


class Wizard:
    def __init__(self, file: Path, api_urls: dict[str, str | None]) -> None:
        self._file, self._api_urls, self._is_new = file, api_urls, not file.exists()
        self._changes: list[Change] = []

    def run(self) -> None:
        logging.disable()  # every failure is reported as it happens
        try:
            self._text = self._on_disk()
            self._config = parse_config(self._text, self._file)
            with suppress(OSError):
                self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            config_file.require_writable(self._file.resolve())  # before a page of questions is answered
            self._say("setup.writes" if self._is_new else "setup.changes", path=self._file)
            self._all_parts() if self._is_new else self._one_part()
            self._finish()
        except ConfigError as error:
            raise click.ClickException(str(error)) from None
        except Problem as problem:
            raise click.ClickException(self._tell(problem.phrase)) from None

    def _all_parts(self) -> None:
        for part in (self._language, self._workspace, self._model):
            click.echo()
            part()
        for place, name in enumerate(installed()):
            click.echo()
            if self._confirm(Phrase("setup.connect", platform=name.title()), place == 0):
                self._platform(name)
        click.echo()
        while self._confirm(Phrase("setup.another_server" if self._config.hosts else "setup.a_server")):
            self._host()
            click.echo()

    def _one_part(self) -> None:
        names = list(installed())
        chats: list[Callable[[], None]] = [partial(self._platform, name) for name in names]
        # The catalog lists the first two platforms. Others come last, so that installing one moves no number.
        parts = [self._model, *chats[:2], self._host, self._person, self._language, *chats[2:]]
        self._say("setup.parts")
        for number, name in enumerate(names[2:], 7):
            click.echo(f"{number:3}  {name.title()}")
        numbers = [str(number + 1) for number in range(len(parts))]
        parts[int(self._ask(Phrase("setup.which"), read=partial(_one_of, numbers))) - 1]()

    def _finish(self) -> None:
        if not self._changes:
            self._say("setup.unchanged")
            return
        text = self._on_disk()  # an owner may have added something from a chat meanwhile
        for change in self._changes:
            text = edited(text, change, self._file)
        config = parse_config(text, self._file)
        config_file.save(self._file.resolve(), text)
        click.echo()
        self._say("setup.wrote" if self._is_new else "setup.saved", path=self._file)
        found = found_file()
        option = "" if found and found.samefile(self._file) else f" --config {shlex.quote(str(self._file))}"
        if self._is_new:
            self._say("setup.start", command=f"planbot {'run' if config.platforms else 'chat'}{option}")

    def _on_disk(self) -> str:
        return config_text(self._file) if self._file.exists() else HEADER

    def _with(self, change: Change) -> Config:
        return parse_config(edited(self._text, change, self._file), self._file)

    def _keep(self, change: Change) -> None:
        if (text := edited(self._text, change, self._file)) != self._text:
            self._text, self._config = text, parse_config(text, self._file)
            self._changes.append(change)

    def _settle(self, questions: Questions, attempt: Callable[[Change], Change], present: Change | None = None) -> None:
        """Ask and try until it works, asking again only what may be wrong. `attempt` gets the answers that are new."""
        answers, wrong = dict(present := present or {}), list(questions)
        while True:
            for key in wrong:
                answers[key] = questions[key](answers.get(key))
            try:  # a value that was kept is left alone, since the file may have it as ${NAME}
                self._keep(attempt({key: new or None for key, new in answers.items() if new != present.get(key)}))
                return
            except (ConfigError, Fault, Problem) as error:
                self._complain(error)
                suspects = _suspects(error.phrase.key) if isinstance(error, Problem) else []
                wrong = [key for key in questions if key in getattr(error, "path", suspects)] or list(questions)
            if not self._confirm(Phrase("setup.again"), True):
                self._say("setup.skipped")
                return

    def _language(self) -> None:
        def language(typed: str) -> str:
            return named(typed) or _one_of(["auto", *shipped()], typed)

        def zone(typed: str) -> str:
            names = {name.lower(): name for name in (*available_timezones(), present)}
            cities = {key.rpartition("/")[2]: name for key, name in sorted(names.items(), reverse=True)}
            if not (found := (cities | names).get(typed.lower().replace(" ", "_"))):
                raise Problem("setup.bad_zone", text=typed)
            return found

        present = str(self._config.zone)
        chosen = self._ask(Phrase("setup.language", codes=", ".join(shipped())), self._config.language, language)
        if chosen != self._config.language:
            self._keep({"language": chosen})
        if (chosen := self._ask(Phrase("setup.zone"), present, zone)) != present:
            self._keep({"timezone": chosen})

    def _workspace(self) -> None:
        def made(typed: str) -> Change:
            change = {"workspace": _whole_path(typed)}
            try:
                (self._with(change).workspace / "plans").mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise Problem("store.cannot_write", path=error.filename, reason=error.strerror) from None
            return change

        self._keep(self._ask(Phrase("setup.workspace"), str(Path("workspace").absolute()), made))

    def _model(self) -> None:
        def attempt(answers: Change) -> Change:
            config = self._with(change := {"model": start | answers})
            if config.model and provider == "local":
                from bot.models.embedded.weights import prepare

                prepare(config.model)
            asyncio.run(check_model(config))
            self._say("setup.model_works")
            return change

        old, choices = self._config.model, [*PROVIDERS, "none"]
        found = old or asyncio.run(discover())
        self._say("setup.providers")
        question = Phrase("setup.provider", choices=", ".join(choices))
        provider = self._ask(question, found.provider if found else "anthropic", partial(_one_of, choices))
        if provider == "none":
            self._keep({"model": None})
            return
        start: Change = {}
        present = found.model_dump() if found and found.provider == provider else {}
        if not (old and present):  # another provider's key, prices and limits don't carry over
            start = dict.fromkeys(ModelConfig.model_fields) | {"provider": provider}
            start |= {key: present[key] for key in ("base_url", "name") if present.get(key)}
            start |= {"api_key": f"${{{provider.upper()}_API_KEY}}"} if present.get("api_key") else {}
        url, name = partial(self._ask, Phrase("setup.url")), partial(self._ask, Phrase("setup.model_name"))
        key = partial(self._secret, Phrase("setup.api_key"))
        asked: dict[str, Questions] = {
            "local": {},
            "ollama": {"base_url": lambda last: url(last or "http://127.0.0.1:11434"), "name": name},
            "openai-compatible": {"base_url": url, "name": name, "api_key": key},
        }
        usual: Questions = {"api_key": key, "name": lambda last: self._ask(Phrase("setup.any_model"), last or "")}
        self._settle(asked.get(provider, usual), attempt, present)

    def _platform(self, platform: str) -> None:
        def attempt(part: Change) -> Change:
            if url := self._api_urls.get(platform):
                part["api_url"] = url
            config = self._with({platform: part})
            self._say("setup.signed_in", name=(name := asyncio.run(configured(config)[platform].check())))
            if config.platforms[platform].allow:
                return {platform: part}
            owner = self._pair(config, platform, name)
            return {platform: part | {"allow": [owner]}} | self._same_person(platform, owner)

        kind, old = installed()[platform], self._config.platforms.get(platform)
        if introduction := kind.introduction(bundled):
            click.echo(self._tell(introduction))
        questions: Questions = {
            each.key: partial(self._secret if each.secret else self._ask, each.prompt) for each in kind.questions
        }
        self._settle(questions, attempt, old.model_dump() if old else None)

    def _pair(self, config: Config, platform: str, name: str) -> str:
        def show(code: str) -> None:
            link = configured(config)[platform].pairing_link(name, code)
            self._say("setup.send_code", code=code, name=f"{name} ({link})" if link else name)

        owner = asyncio.run(pair(next(each for each in platforms(config) if each.route == platform), show))
        self._say("setup.owner_is", name=owner.name or owner.id, id=owner.id)
        return owner.id

    def _same_person(self, platform: str, account: str) -> Change:
        """So that the owner can approve in either place, and counts as one person."""
        for other, part in self._config.platforms.items():
            for owner in part.owner_ids[: other != platform]:
                if self._is_new or self._confirm(Phrase("setup.same_person", platform=other.title(), id=owner), True):
                    if name := additions.name_of(self._config, other, owner):
                        return {"people": {name: {platform: account}}}
                    name = f"owner-{owner}" if "owner" in self._config.people else "owner"
                    return {"people": {name: {other: owner, platform: account}}}
        return {}

    def _host(self) -> None:
        own = str(own_key.key_file(self._config))
        name = self._ask(Phrase("setup.host_name"), read=partial(additions.host_name, self._config))
        place: str = name

        def login(_last: str | None) -> str:
            nonlocal place
            place = self._ask(Phrase("setup.login"), place, lambda typed: additions.login(typed) and typed)
            return str(place)

        def key_file(last: str | None) -> str:
            if self._confirm(Phrase("setup.make_key"), last in (None, own)):
                line = own_key.public_line(self._config)
                click.echo(f"{self._tell(Phrase('setup.install_key', login=place))}\n\n{line}\n")
                self._ask(Phrase("setup.installed"), "")
                return own
            typed = self._ask(Phrase("setup.key_file"), "" if last in (None, own) else last)
            return typed and _whole_path(typed)

        def attempt(answers: Change) -> Change:
            config = self._with(change := {"hosts": {name: additions.login(answers.pop("login")) | answers}})
            while True:  # a jump host has a key of its own
                try:
                    level = asyncio.run(read_only_level(config, name))
                except UnknownHostKey as unknown:
                    self._accept(config, unknown)
                else:
                    self._say("setup.logged_in", name=name, level=level.phrase)
                    return change

        def passphrase(last: str | None) -> str:
            """Not asked at first, since most keys have none."""
            return "" if last is None else self._secret(Phrase("setup.passphrase"), last)

        self._settle({"login": login, "key_file": key_file, "passphrase": passphrase}, attempt)

    def _accept(self, config: Config, unknown: UnknownHostKey) -> None:
        async def trust() -> None:
            inventory = Inventory(config)
            try:
                await inventory.trust(unknown.host, unknown.fingerprint)
            finally:
                await inventory.close()

        self._say("agent.new_key", host=unknown.phrase.values["address"], fingerprint=unknown.fingerprint)
        if not self._confirm(Phrase("setup.accept")):
            raise Problem("chat.key_declined", host=unknown.host)
        asyncio.run(trust())

    def _person(self) -> None:
        def checked(name: str) -> Change:
            return additions.person(config, account, name, approver)

        if not (config := self._config).platforms:
            raise Problem("setup.no_platform", platform=" / ".join(map(str.title, installed())))
        account = self._ask(
            Phrase("setup.person_id"), read=lambda typed: additions.platform_of(config, typed) and typed
        )
        approver = self._confirm(Phrase("setup.may_approve"))
        checked("")  # no name would mend a duplicate
        change = self._ask(Phrase("setup.person_name"), "", checked)
        question, *warnings = additions.consequences(config, self._with(change), account)
        for warning in warnings:
            click.echo(self._tell(warning))
        if self._confirm(question, True):
            self._keep(change)

    def _ask(self, question: Phrase, default: str | None = None, read: Callable[[str], Any] = str) -> Any:
        while True:
            try:
                return read(click.prompt(self._tell(question), default, show_default=bool(default)).strip())
            except (ConfigError, Problem) as error:
                self._complain(error)

    def _secret(self, question: Phrase, last: str | None) -> str:
        hidden = sys.stdin.isatty()  # hidden input comes from the terminal itself, even when the answers are piped
        notes = [self._tell(Phrase(key)) for key, due in (("setup.hidden", hidden), ("setup.keeps", last)) if due]
        text = self._tell(question) + f" [{'; '.join(notes)}]" * bool(notes)
        return str(click.prompt(text, last or "", hide_input=hidden, show_default=False)).strip()

    def _confirm(self, question: Phrase, default: bool = False) -> bool:
        yes, no = (self._tell(Phrase(key)).split() for key in ("terminal.run_yes", "setup.no"))
        meanings = dict.fromkeys([*yes, "y", "yes"], True) | dict.fromkeys([*no, "n", "no"], False) | {"": default}
        text = f"{self._tell(question)} [{f'{yes[0].upper()}/{no[0]}' if default else f'{yes[0]}/{no[0].upper()}'}]"
        while (typed := click.prompt(text, "", show_default=False).strip().lower()) not in meanings:
            self._say("setup.one_of", choices=f"{yes[0]}, {no[0]}")
        return meanings[typed]

    def _complain(self, error: ConfigError | Fault | Problem) -> None:
        if isinstance(error, ConfigError):
            click.echo(harmless(re.sub(rf"^{re.escape(str(self._file))}(, line \d+)?: ", "", str(error))))
        else:
            click.echo(harmless(explained(error, shell_texts(self._config))))

    def _tell(self, phrase: Phrase) -> str:
        return harmless(shell_texts(self._config).tell_plain(phrase))

    def _say(self, key: str, /, **values: object) -> None:
        click.echo(self._tell(Phrase(key, **values)))


def _suspects(problem: str) -> list[str]:
    questions = (question for kind in installed().values() for question in kind.questions)
    return _SUSPECTS.get(problem) or [question.key for question in questions if problem in question.doubted_by]


def _one_of(choices: Collection[str], typed: str) -> str:
    if typed.lower() not in choices:
        raise Problem("setup.one_of", choices=", ".join(choices))
    return typed.lower()


def _whole_path(typed: str) -> str:
    return os.path.abspath(os.path.expanduser(typed))  # noqa: PTH100, PTH111
