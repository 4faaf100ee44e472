import asyncio

from bot.conversation.commands.registry import COMMANDS
from tests.fakes.model import Reply, call
from tests.fakes.rig import Said, plan
from tests.fakes.slack import BOT, FakeSlack
from tests.fakes.waiting import until


async def test_every_command_answers_in_a_new_chat_with_any_argument(bot):
    await bot.start(limits={"messages_per_minute": 1000})
    for name in COMMANDS:
        for argument in ("", " *no* `such` <thing> {slash}"):
            text = (await bot.say(f"/{name}{argument}")).text
            assert text, name
            assert "went wrong" not in text, name


async def test_a_stranger_learns_their_id_and_reaches_nothing(bot):
    await bot.start()
    assert "987654" in (await bot.say("hello", chat=987654)).text
    await bot.restart(telegram=bot.telegram.config(allow=[]))
    assert "not on my list" in (await bot.say("hello")).text
    assert not bot.model.requests


async def test_ids_work_as_numbers_or_strings(bot):
    await bot.start(telegram=bot.telegram.config(allow=[7, "8"]))
    assert [(await bot.say("hello", "Hi.", chat=chat)).text for chat in (7, 8)] == ["Hi."] * 2


async def test_a_slip_is_pointed_out_and_a_path_is_no_command(bot):
    await bot.start()
    assert "Did you mean /plans?" in (await bot.say("/planss")).text
    for text in ("/etc/nginx is broken", "/var is full"):
        assert (await bot.say(text, "Let me look.")).text == "Let me look."


async def test_limits_on_size_and_rate_are_told(bot):
    await bot.start(limits={"message_characters": 50, "messages_per_minute": 3})
    assert "Send it as a file" in (await bot.say("x" * 51)).text
    for number in range(20):
        bot.telegram.say(f"flood {number}")
    assert (await bot.say("hello", chat=2)).text
    assert 1 <= bot.chat().text.count("more messages than I take") <= 2  # the minute may turn in between
    assert len(bot.model.requests) <= 6


async def test_in_a_slack_thread_commands_come_by_mention_and_help_says_so(bot):
    async with FakeSlack("socket") as slack:
        await bot.start(telegram=None, slack=slack.config())
        thread = await slack.say("plan clean the disk", chat="C1", mention=True)
        for text in ("/stop", "nice job", "stop nginx on web1", "help all"):
            await bot.settle()
            await slack.say(text, chat="C1", thread=thread, mention=True)
        await bot.settle()
        said = Said(slack.messages("C1", thread))
        assert [request.last_user.splitlines()[-1] for request in bot.model.requests] == [
            "clean the disk",
            "nice job",
            "stop nginx on web1",
        ]
        assert "Nothing is running." in said.text
        assert "@planbot execute" in said.last.text
        assert "/" not in said.last.text
        await bot.stop()


async def test_a_slack_go_ahead_delivered_three_times_runs_once(bot):
    async with FakeSlack("http") as slack:
        await bot.start(telegram=None, slack=slack.config())
        bot.replies[:] = [plan("record", bot.counted(), bot.counted("other"))]
        thread = await slack.say("/plan record", chat="C1")
        await bot.settle()
        event = slack.message(f"<@{BOT}> execute the plan", chat="C1", thread=thread)
        assert await slack.event(event | {"type": "app_mention"}, attempts=[0])
        assert await slack.event(event, attempts=[0])
        assert await slack.event(event, attempts=[1])
        await bot.settle()
        assert bot.count() == 1
        assert "is done" in slack.messages("C1", thread)[-1].text
        await bot.stop()


async def test_a_switch_during_a_turn_is_queued_and_typed_again_is_called_off(bot):
    await bot.start()
    go = asyncio.Event()

    async def slow(request):
        await go.wait()
        return "Done."

    bot.replies[:] = [slow]
    bot.telegram.say("think")
    await until(lambda: bot.model.requests)
    for text, answer in (
        ("/ask", "when this turn"),
        ("/ask", "called off"),
        ("/mode plan", ""),
        ("/status", "working"),
    ):
        bot.telegram.say(text)
        await until(lambda answer=answer: answer in bot.chat().text)
    go.set()
    await bot.settle()
    assert [message.text[:9] for message in bot.chat()[-2:]] == ["Done.", "Plan mode"]
    assert "Ask mode" not in bot.chat().text


async def test_stop_skips_the_queue_and_what_waited_in_it(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    bot.replies[:] = [Reply("Too late.", delay=60)]
    bot.telegram.say("think")
    await until(lambda: not bot.replies)
    bot.telegram.say("/execute record")
    said = await bot.say("/stop")
    assert said.text == "Stopped.\nSkipped, since you said to stop: /execute record"
    assert bot.count() == 0


async def test_the_mode_survives_new_resume_and_restarts_and_off_approves_nothing(bot):
    await bot.start()
    await bot.propose(text="/planmode on record a run")
    await bot.say("/new")
    await bot.say("/resume")
    await bot.restart()
    assert "Plan mode" in (await bot.say("/planmode status")).text
    assert "Agent mode" in (await bot.say("/planmode off")).text
    assert await bot.state() == "pending"


async def test_sessions_fork_resume_and_stay_in_their_chat(bot):
    await bot.start()

    async def history(chat=1):
        await bot.say("and?", chat=chat)
        return [text for text in bot.model.requests[-1].texts("user") if text != "and?"]

    await bot.say("apples")
    await bot.say("/name fruit")
    await bot.say("/fork")
    await bot.say("pears")
    assert await history() == ["apples", "pears"]
    await bot.say("/new")
    assert await history() == []
    await bot.say("/resume fruit")
    assert await history() == ["apples"]
    assert "fruit" in (await bot.say("/session")).text
    await bot.say("/resume fruit", chat=2)
    assert await history(chat=2) == []


async def test_notes_stay_in_their_chat_and_planning_writes_none(bot):
    (bot.workspace / "AGENTS.md").write_bytes("\ufeffAlways use nginx.\r\n".encode())
    await bot.start()
    await bot.say("remember it", call("save_note", text="The shop is on web1."))
    assert "The shop is on web1." in bot.model.requests[-1].system
    await bot.say("/plan something", call("save_note", text="From planning."), chat=2)
    assert "web1" not in bot.model.requests[-1].system
    assert "Always use nginx." in bot.model.requests[-1].system
    assert "no notes" in (await bot.say("/notes", chat=2)).text
    await bot.say("/forget 1", chat=2)
    assert "The shop is on web1." in (await bot.say("/notes")).text
    await bot.say("/forget 1")
    assert "no notes" in (await bot.say("/notes")).text


async def test_earlier_plans_and_receipts_are_found_by_words(bot):
    await bot.start()
    await bot.tap(await bot.propose("logs", {"text": "Otoč záznamy.", "command": "echo rotated $((6 * 7))"}), "Run now")
    await bot.propose("other", {"text": "Something else.", "command": "true"})
    await bot.say("do what we did", call("search_plans", query="zaznamy ROTATED"), chat=2)
    assert "rotated 42" in bot.last_results[0]
    assert "Something else" not in bot.last_results[0]


async def test_skills_and_prompt_templates_are_commands_and_templates_are_sandboxed(bot):
    files = {
        "skills/my-way/SKILL.md": "---\nname: my-way\ndescription: Ours.\nallowed-tools: write_file\n---\nOur way.",
        "skills/broken/SKILL.md": "no frontmatter",
        "prompts/review.md.j2": "Review {{ args[0] }}: {{ input }}",
        "prompts/escape.md.j2": "{{ input.__class__.__mro__ }}",
    }
    for name, text in files.items():
        (bot.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (bot.workspace / name).write_text(text)
    await bot.start()
    await bot.say("/ask")
    await bot.say("/my_way now")
    assert "Our way." in bot.model.requests[-1].last_user
    assert "write_file" not in bot.model.requests[-1].tool_names
    await bot.say("/review a.py {{ 6 * 7 }}")
    assert bot.model.requests[-1].last_user == "Review a.py: a.py {{ 6 * 7 }}"
    assert "unsafe" in (await bot.say("/escape")).text
    assert "broken/SKILL.md is skipped" in (await bot.say("/status")).text


async def test_a_log_and_a_screenshot_reach_the_model_masked_and_bounded(bot):
    await bot.start()
    log = "password=hunter2hunter2\n" + "all is well\n" * 5000 + "FATAL at the end\n"
    document = bot.telegram.add_file(log.encode("utf-16")) | {"file_name": "app.log"}

    def search(request):
        return call("grep", pattern="FATAL", path=request.last_user.split("grep ")[1].split()[0])

    await bot.say("", search, document=document, caption="why?")
    assert "FATAL at the end" in bot.last_results[0]
    assert "hunter2" not in bot.model_saw()
    await bot.say("", photo=[bot.telegram.add_file(b"JPEG") | {"width": 9, "height": 9}])
    assert "data:image/jpeg;base64,SlBFRw==" in str(bot.model.requests[-1].body)


async def test_the_checklist_is_one_message_edited_in_place(bot):
    await bot.start()
    todos = [call("update_todos", todos=[{"text": "Look", "status": status}]) for status in ("pending", "done")]
    said = await bot.say("work", call("load_tools", name="todos"), *todos, "Done.")
    assert ["update_todos" in request.tool_names for request in bot.model.requests[:2]] == [False, True]
    assert [message.text for message in said] == ["✓ Look", "Done."]


async def test_a_flood_wait_merges_status_lines_and_the_receipt_arrives(bot):
    await bot.start()
    card = await bot.propose("record", *[bot.counted()] * 20)
    bot.telegram.fail("sendMessage", 429, retry_after=2)
    said = await bot.tap(card, "Run now")
    assert [call.status for call in bot.telegram.calls].count(429) == 1
    assert (len(said), bot.count()) == (2, 20)
    assert "is done" in said.text


async def test_a_stopped_own_command_is_not_called_skipped(bot):
    await bot.start()
    bot.telegram.say(f"!{bot.counted()['command']}; sleep 20")
    await until(bot.count)
    assert "Stopped midway" in (await bot.say("/stop")).text


async def test_stop_gets_past_the_rate_limit(bot):
    await bot.start(limits={"messages_per_minute": 2})
    for _ in range(3):
        await bot.say("hello")
    assert "Nothing is running" in (await bot.say("/stop")).text
