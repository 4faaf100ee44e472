"""Running a script whose input is too large for memory, on a channel of its own."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from bot.hosts.commands import Capture, Command, Outcome
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.pool import Pool
from bot.hosts.ssh.session import quote
from bot.hosts.ssh.shell import Shell

if TYPE_CHECKING:
    from paramiko import Channel

_READER = """exec sh -c '_nl=${IFS#??}; read -r _s && eval "$_s"'"""  # as a Session's, and so is the quoting
_MARK = "planbot-feed"  # what comes before it is from the account's start-up files
_STALL_SECONDS = 120
_PIECE = 1 << 17  # `sendall` copies what is left after each packet


async def feed(pool: Pool, shell: Shell, command: Command, chunks: AsyncIterator[bytes]) -> Outcome:
    """Nothing ends the script but the end of its input and output, so it must go by those."""
    await shell.run(Command("true", pool.seconds, Capture(1000, None), own=True))  # refuses a host with no shell
    with pool.in_use():  # also while the source is slow
        try:
            channel, _ = await pool.call(pool.channel, lambda channel: channel.exec_command(_READER))
        except ConnectionRefusedError:
            raise NoShell("hosts.no_shell", host=pool.name, reason="session refused") from None
        return await _run_on(channel, pool, command, chunks)


async def _run_on(channel: "Channel", pool: Pool, command: Command, chunks: AsyncIterator[bytes]) -> Outcome:
    try:
        channel.settimeout(_STALL_SECONDS)
        line = f"cd; echo {_MARK}; eval {quote(command.text)}\n"
        await pool.call(_send, channel, line.encode(errors="surrogateescape"))
        async for chunk in chunks:
            if not await pool.call(_send, channel, chunk):
                break
        return await pool.call(_conclude, channel, command)
    except (OSError, EOFError) as error:
        raise ConnectionLost(pool.name) from error
    finally:
        pool.start(channel.close)


def _send(channel: "Channel", data: bytes) -> bool:
    """False once the script has ended."""
    try:
        for at in range(0, len(data), _PIECE):
            channel.sendall(data[at : at + _PIECE])
    except OSError:
        if not channel.closed:
            raise
    return not channel.exit_status_ready()


def _conclude(channel: "Channel", command: Command) -> Outcome:
    channel.shutdown_write()
    if not channel.status_event.wait(command.seconds):
        return command.capture.outcome(None)
    if channel.exit_status < 0:
        raise EOFError
    command.capture.add(channel.makefile("rb").read(1 << 16).rpartition(f"{_MARK}\n".encode())[2], error=False)
    command.capture.add(channel.makefile_stderr("rb").read(1 << 16), error=True)
    return command.capture.outcome(channel.exit_status)
