"""`planbot init`: from nothing to a working config."""

import click

from bot.cli._options import config_option, named_config_file


@click.command()
@click.option("--telegram-api-url", metavar="URL", help="For a self-hosted Bot API server.")
@click.option("--slack-api-url", metavar="URL", help="For another Slack API address, such as GovSlack's.")
@config_option
def command(telegram_api_url: str | None, slack_api_url: str | None) -> None:
    """Set up a model, Telegram, Slack and servers, testing each, and write a private config."""
    from bot.cli._wizard import Wizard
    from bot.config.load import default_file, found_file

    file = named_config_file() or found_file() or default_file()
    Wizard(file.absolute(), {"telegram": telegram_api_url, "slack": slack_api_url}).run()
