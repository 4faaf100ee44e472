"""From the chat, over real SSH: restart six real nginx hosts with a new config, behind a real proxy that is in use."""

import pytest

from tests.fakes.rig import plan
from tests.fakes.services import Site

HOSTS = [f"web{number}" for number in range(1, 7)]
OLD, NEW = ([f"{age} {name}" for name in HOSTS] for age in ("old", "new"))
GOOD, BAD = "set $page new;", "sett $page new;"


@pytest.fixture
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.web(6, 'set $page old;\r\nreturn 200 "$page NAME";')
        site.proxy()
        site.client()
        yield site


async def roll_out(bot, site, line, drained=True, **stage):
    state = f"echo 'set server web/{{{{host:name}}}} state %s' | socat -t 30 stdio {site.socket}"
    idle = f"curl -fsS '{site.stats};csv' | grep '^web,{{{{host:name}}}},0,[0-9]*,0,'"
    fetch = "curl -fsS http://127.0.0.1:{{host:port}}/"
    steps = [
        {"text": "Take the host out of the pool.", "via": "lb1", "command": state % "drain", "undo": state % "ready"},
        {"text": "Let its requests end.", "via": "lb1", "command": idle, "wait": 60},
        {"text": "Serve the new page.", "path": "{{host:dir}}/nginx.conf", "old": "set $page old;", "new": line},
        {"text": "Restart nginx.", "command": "systemctl restart nginx", "reload": True},
        {"text": "Wait until it answers.", "command": fetch, "wait": 60},
        {"text": "Put it back.", "via": "lb1", "command": state % "ready", "undo": state % "drain"},
    ]
    steps = [step | {"host": "web"} for step in steps if drained or "via" not in step]
    steps[0] |= {"waves": "1,2,3", **stage}
    gate = {"text": "It serves the new page.", "host": "web", "command": f"{fetch} | grep new"}
    await bot.start(**site.settings)
    card = (await bot.say("/plan switch the page on every web host", plan("page", *steps, checks=[gate]))).last
    said = await bot.tap(card, "Run now")
    return "".join(message.text for message in said if "Approved by" in message.text)


async def test_a_rollout_and_its_undo_fail_no_request(bot, site):
    before = site.files()
    receipt = await roll_out(bot, site, GOOD)
    assert (await bot.state("page"), site.pool(), site.failures) == ("done", set(NEW), [])
    assert "web1–web6: done" in receipt and site.asked() == [["restart"]] * 6

    await bot.say("/undo page")
    assert (await bot.state("page"), site.pool(), site.failures) == ("undone", set(OLD), [])
    assert site.files() == before and site.asked() == [["restart"] * 2] * 6


async def test_a_bad_config_stops_at_the_canary_and_is_undone_and_no_request_fails(bot, site):
    before = site.files()
    receipt = await roll_out(bot, site, BAD)
    assert (await bot.state("page"), site.pool(), site.failures) == ("failed", set(OLD[1:]), [])
    assert "Step 4, Restart nginx (web1): failed" in receipt.splitlines()[0] and 'unknown directive "sett"' in receipt
    assert "web2–web6: not started" in receipt and isinstance(site.pages()[0], ConnectionRefusedError)
    assert [path for path, now in site.files().items() if now != before[path]] == [site.folder / "web1/etc/nginx.conf"]

    await bot.tap(bot.chat().offering("Undo"), "Undo")
    assert (await bot.state("page"), site.pool(), site.failures) == ("undone", set(OLD), [])
    assert site.files() == before and site.asked() == [["restart"] * 2] + [[]] * 5


async def test_without_the_drain_even_the_canary_fails_requests(bot, site):
    await roll_out(bot, site, GOOD, drained=False, pause="first")
    assert site.pages() == NEW[:1] + OLD[1:] and 503 in site.failures
