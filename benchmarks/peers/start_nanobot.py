"""Runs nanobot's own command line against TELEGRAM_URL, for which it has no setting."""

import os


def main():
    from telegram.ext import ApplicationBuilder

    initialise, url = ApplicationBuilder.__init__, os.environ["TELEGRAM_URL"]

    def redirected(builder):
        initialise(builder)
        builder.base_url(f"{url}/bot").base_file_url(f"{url}/file/bot")

    ApplicationBuilder.__init__ = redirected

    from nanobot.cli.commands import app

    app()


if __name__ == "__main__":
    main()
