"""The fake refuses what the real APIs refuse; otherwise `not fake.rejected` would prove nothing."""

import aiohttp
import pytest

from tests.fakes.model import KEY

USER = {"role": "user", "content": [{"type": "text", "text": "hi"}]}
CALLED = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "done"}
USED = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
LATE = {"role": "user", "content": [*USER["content"], {"type": "tool_result", "tool_use_id": "a", "content": "done"}]}
THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm", "signature": "stale"}]}


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("/v1/chat/completions", {"messages": [USER, CALLED, USER, RESULT]}, "without results"),
        ("/v1/chat/completions", {"messages": [USER, RESULT]}, "does not follow"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": ""}]}, "empty"),
        ("/v1/responses", {"input": [USER]}, "store"),
        ("/v1/responses", {"input": [{"type": "function_call", "call_id": "a b", "name": "f"}], "store": False}, "id"),
        ("/v1/messages", {"messages": [USER, USED, LATE]}, "without results"),
        ("/v1/messages", {"messages": [USER, THOUGHT, USER]}, "different conversation"),
        ("/api/chat", {"messages": [{"role": "user", "content": "hi"}]}, "num_ctx"),
    ],
)
async def test_a_faulty_request_is_refused(fake, path, body, reason):
    headers = {"Authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"}
    body = {"model": "m", "stream": True, "max_tokens": 9, **body}
    async with aiohttp.ClientSession() as session, session.post(fake.url + path, json=body, headers=headers) as answer:
        assert answer.status == 400
    assert reason in fake.rejected[0] and not fake.requests
