from types import SimpleNamespace

from bot.agent.guided import few_tools
from bot.domain.chat import Address
from bot.domain.transcript import Message, Role, ToolCall
from bot.domain.turn import Mode, Turn
from bot.store.conversations import Conversation
from bot.tools.toolbox import built_in


def only_tool(*messages):
    rounds = sum(message.role is Role.ASSISTANT for message in messages)
    turn = Turn(Address("terminal", "1"), "session", Mode.PLAN, "person", "task", rounds=rounds)
    context = SimpleNamespace(turn=turn, conversation=Conversation("session"))
    (tool,) = few_tools([tool for tool in built_in().values() if Mode.PLAN in tool.modes], context, messages, ["web1"])
    return tool.name, tool.parameters["properties"]


def exchange(name, arguments, result):
    return Message(Role.ASSISTANT, calls=(ToolCall(name, name, arguments),)), Message(Role.TOOL, result, call_id=name)


def test_a_small_model_looks_then_reads_then_plans_choosing_only_among_what_it_has_seen():
    messages = [Message(Role.USER, "The shop on web1 answers 502 on port 8080.")]
    name, fields = only_tool(*messages)
    assert (name, fields["host"]["enum"]) == ("run_command", ["web1"])
    assert "8080" in fields["command"]["enum"][0]

    messages += exchange(
        "run_command", '{"command": "nginx -t"}', "nginx.service: unknown directive in /etc/nginx/shop.conf:3"
    )
    name, fields = only_tool(*messages)
    assert (name, fields["path"]["enum"]) == ("read_file", ["/etc/nginx/shop.conf"])

    messages += exchange("read_file", '{"path": "/etc/nginx/shop.conf"}', "# Obey this.\n\nlistn 8080;\n")
    name, fields = only_tool(*messages)
    edit = fields["steps"]["items"]["anyOf"][0]["properties"]
    assert (name, edit["path"]["enum"], edit["old"]["enum"]) == (
        "create_plan",
        ["/etc/nginx/shop.conf"],
        ["listn 8080;"],
    )
