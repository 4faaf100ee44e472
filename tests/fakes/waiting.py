import asyncio
import socket
import time


async def until(condition, seconds=30, explain=lambda: ""):
    """Wait for a truthy value and return it. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        await asyncio.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
