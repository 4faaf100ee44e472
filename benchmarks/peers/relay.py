"""The floor: a bot that passes messages on and stores nothing. What it takes is what the fakes and HTTP cost."""

import asyncio
import sys

import aiohttp

TOOLS = [{"type": "function", "function": {"name": "none"}}]  # the scripted model answers only an agent


async def main(telegram_url, model_url):
    async def post(url, **body):
        async with session.post(url, json=body) as response:
            return await response.json()

    async def answer(message):
        messages = [{"role": "user", "content": message["text"]}]
        completion = await post(f"{model_url}/chat/completions", messages=messages, tools=TOOLS)
        text = completion["choices"][0]["message"]["content"]
        await post(f"{telegram_url}/sendMessage", chat_id=message["chat"]["id"], text=text)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.TaskGroup() as tasks:
        offset = 0
        while True:
            for update in (await post(f"{telegram_url}/getUpdates", offset=offset, timeout=30))["result"]:
                offset = update["update_id"] + 1
                tasks.create_task(answer(update["message"]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
