"""Requests go to this module's own loopback servers only. Every other address meets just the pure check."""

import base64
import gzip
import os
import shutil
import socket
from asyncio import sleep
from importlib.util import find_spec
from ipaddress import IPv6Address, ip_address
from urllib.parse import quote

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.problem import Problem
from bot.domain.turn import Mode
from bot.integrations.web.addresses import is_allowed, is_public, literal, web_url
from bot.integrations.web.visitor import Visitor
from bot.tools import toolbox
from tests.fakes.model import call

SECRET = "s3cret value/9"
PRIVATE = "not on the public internet"
ARTICLE = f"""<html><head><meta charset="windows-1250"></head><body><nav><a href="/">Site menu</a></nav><article>
<h1>Příručka</h1><p>{"The service reads its port from the settings file when it starts. " * 8}</p>
<pre><code>port = 8081</code></pre><p>See <a href="/more">the reference</a> too.</p></article></body></html>"""


class Site:
    """One server. The name `site.test` is listed in the config; `inner.test` and its bare address are not."""

    def __init__(self):
        self.seen, self.pages = [], {}
        self.names = {"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"]}

    def url(self, path, host="site.test"):
        return f"http://{host}:{self.port}{path}"

    def page(self, path, body, kind="text/html", **more):
        self.pages[path] = {"body": body.encode() if isinstance(body, str) else body, "content_type": kind, **more}
        return self.url(path)

    def redirect(self, path, to):
        return self.page(path, "", status=302, headers={"Location": to})

    @property
    def paths(self):
        return [request.path for request in self.seen]

    async def handle(self, request):
        self.seen.append(request)
        if request.path == "/stall":
            await sleep(600)
        return web.Response(**self.pages.get(request.path, {"status": 404, "text": "No such page."}))

    async def resolve(self, host):
        if host not in self.names:
            raise socket.gaierror(host)
        return self.names[host]

    def guard(self, services):
        services._started[Visitor] = Visitor(services.config, self.resolve)


@pytest.fixture
async def site():
    site = Site()
    runner = web.ServerRunner(web.Server(site.handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.port = runner.addresses[0][1]
    yield site
    await runner.cleanup()


@pytest.fixture
def visit(desk, site):
    site.guard(desk.start(web={"private_hosts": "site.test"}, secrets={"db": SECRET}).services)
    return desk


@pytest.fixture
def chromium():
    if not (find_spec("playwright") and any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium or Playwright is missing")


@pytest.mark.parametrize(
    "host",
    """10.0.0.1 172.16.0.1 192.168.1.1 127.0.0.1 0.0.0.0 169.254.169.254 100.64.0.1 100.100.100.200 192.0.0.192
    168.63.129.16 198.18.0.1 192.0.2.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00:ec2::254
    fec0::1 ff0e::1 ::ffff:10.0.0.1 ::ffff:8.8.8.8 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1
    2001:db8::1 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 10.1 10.0.0.1. 0""".split(),  # noqa: SIM905
)
def test_addresses_off_the_public_internet_are_recognised(host):
    assert not is_public(literal(host))


def test_public_addresses_need_no_listing():
    assert all(is_allowed("any", ip_address(each), 443, ()) for each in ("8.8.8.8", "100.128.0.1", "2606:4700::1"))


@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:0:0", "64:ff9b::", "::"]))
def test_no_ipv6_wrapping_of_an_ipv4_address_is_public(address, prefix):
    assert not is_public(IPv6Address(prefix) + int(address))
    assert literal(hex(int(address))) == literal(str(int(address))) == address


@pytest.mark.parametrize(
    ("entry", "host", "address", "allowed"),
    [
        (" Wiki.LAN ", "wiki.lan.", "10.0.0.1", True),
        ("http://wiki.lan:80/", "wiki.lan", "10.0.0.1", True),
        ("wiki.lan:81", "wiki.lan", "10.0.0.1", False),
        ("wiki.lan", "wiki.lan.example.com", "10.0.0.1", False),
        ("*.lan", "wiki.lan", "10.0.0.1", True),
        ("10.0.0.0/8", "wiki.lan", "10.0.0.1", True),
        ("10.0.0.0/8", "wiki.lan", "192.168.0.1", False),
        ("10.*", "10.example.com", "192.168.0.1", False),
        ("[::1]:80", "::1", "::1", True),
        ("::1", "::1", "::1", True),
    ],
)
def test_the_owner_lists_names_networks_and_ports(entry, host, address, allowed):
    assert is_allowed(host, ip_address(address), 80, [entry]) is allowed


@pytest.mark.parametrize(
    "url",
    ["file:///x", "ftp://a.test/", "a.test", "http://", "http://u:p@a.test/", "http://a.test:99999", "http://[::1"],
)
def test_only_plain_web_addresses_are_taken(url):
    with pytest.raises(Problem, match="bad_url"):
        web_url(url)


@given(st.text(max_size=30))
def test_any_text_is_a_url_or_a_clear_error(text):
    try:
        assert web_url(f"http://{text}").raw_host
    except Problem as problem:
        assert problem.phrase.key == "integrations.bad_url"


async def test_a_page_is_read_while_planning(bot, site):
    site.guard((await bot.start(web={"private_hosts": ["site.test"]})).app.services)
    site.page("/doc", ARTICLE.encode("cp1250"))
    await bot.say("/plan move the port", call("web_fetch", url=site.redirect("/old", "doc")), "Read.")
    text = bot.last_results[0]
    assert "Příručka" in text and "port = 8081" in text and "/more)" in text and "Site menu" not in text


async def test_text_and_json_come_as_they_are(visit, site):
    for kind, body in (("application/json", '{"a":  "<b>"}'), ("text/plain", "<p>x</p>\n  y")):
        assert (await visit.text("web_fetch", url=site.page("/raw", body, kind))).endswith(f"]\n{body}")
    assert "Hi there" in await visit.text("web_fetch", url=site.page("/bit", "<p>Hi there</p>"))
    assert "can't read as text" in await visit.text("web_fetch", url=site.page("/a", b"%PDF", "application/pdf"))
    assert (missing := await visit.call("web_fetch", url=site.url("/none"))).failed and "HTTP 404" in missing.text


async def test_a_long_page_comes_in_parts_of_one_download(visit, site):
    url = site.page("/long", "a " * 5_998 + SECRET + " the end", "text/plain")
    first, second = await visit.text("web_fetch", url=url), await visit.text("web_fetch", url=url, offset=12_000)
    assert "offset=12000" in first and second.endswith("the end") and "s3cr" not in first
    assert site.paths == ["/long"]


@pytest.mark.parametrize("compressed", [False, True])
async def test_a_huge_body_is_cut(visit, site, compressed):
    body = b"\n" * 20_000_000
    more = {"headers": {"Content-Encoding": "gzip"}} if compressed else {}
    url = site.page("/huge", gzip.compress(body, 1) if compressed else body, "text/plain", **more)
    page = await visit.services.on_demand(Visitor).page(url, str, fresh=True)
    assert len(page.text) < 3_000_100 and page.text.endswith("3,000,000 bytes.]")


async def test_stalls_and_loops_end(desk, site):
    site.guard(desk.start(web={"private_hosts": "site.test"}, limits={"command_seconds": 1}).services)
    assert "within 1 s" in await desk.text("web_fetch", url=site.url("/stall"))
    assert "redirects more than" in await desk.text("web_fetch", url=site.redirect("/loop", "/loop"))
    assert "was not found" in await desk.text("web_fetch", url=site.url("/", "unknown.test"))


async def test_unlisted_private_hosts_are_refused_however_reached(visit, site):
    for host in ("inner.test", "127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "[::ffff:127.0.0.1]"):
        assert PRIVATE in await visit.text("web_fetch", url=site.url("/inner", host))
        assert PRIVATE in await visit.text("web_fetch", url=site.redirect("/go", site.url("/inner", host)))
    assert "not a web address" in await visit.text("web_fetch", url=site.redirect("/go", "file:///nothing"))
    assert set(site.paths) == {"/go"}


async def test_the_checked_address_is_the_one_connected_to(desk, site):
    asked = []

    async def once(host):
        asked.append(host)
        return ["127.0.0.1"] if len(asked) == 1 else []

    site.resolve = once
    site.guard(desk.start(web={"private_hosts": "127.0.0.1"}).services)
    assert "hello" in await desk.text("web_fetch", url=site.page("/a", "hello", "text/plain"))
    assert asked == ["site.test"] and site.seen[0].host == f"site.test:{site.port}"


@pytest.mark.parametrize("tool", ["web_fetch", "screenshot"])
async def test_a_secret_never_leaves_in_a_url(visit, site, tool):
    every_byte = "".join(f"%{byte:02x}" for byte in SECRET.encode())
    for form in (SECRET, quote(SECRET), every_byte, base64.b64encode(SECRET.encode()).decode(), "\n".join(SECRET)):
        assert "owner's secrets" in await visit.text(tool, url=site.url(f"/?q={form}"))
    assert not site.seen


async def test_the_network_permission_covers_the_web(desk, site):
    site.guard(desk.start(web={"private_hosts": "site.test"}, permissions={"network": "never"}).services)
    assert "`never`" in await desk.text("web_fetch", url=site.url("/")) and not site.seen
    assert "web_search" not in await toolbox.every_tool(desk.services)


async def test_search_asks_searxng_and_then_brave(desk, site):
    base = site.url("", "127.0.0.1")
    desk.start(web={"searxng_url": base, "brave_url": base, "brave_api_key": "brave-key-0123"}, secrets={"db": SECRET})
    assert "Brave refused the search with status 404" in await desk.text("web_search", query="a")
    site.page("/res/v1/web/search", '{"web": {"results": [{"url": "u", "description": "<strong>B</strong> &amp;"}]}}')
    assert await desk.text("web_search", query="a") == "u\nB &"
    assert site.seen[-1].headers["X-Subscription-Token"] == "brave-key-0123"
    site.page("/search", '{"results": [{"title": "T", "url": "v", "content": "C"}]}')
    assert await desk.text("web_search", Mode.PLAN, query="a&b=ř") == "T\nv\nC"
    assert dict(site.seen[-1].query) == {"q": "a&b=ř", "format": "json"}
    assert "owner's secrets" in await desk.text("web_search", query=f"why {SECRET}")


async def test_a_screenshot_loads_only_what_a_fetch_could(visit, site, chromium):
    inner, bare = site.url("/inner", "inner.test"), site.url("/inner", "127.0.0.1")
    site.redirect("/go", bare)
    url = site.page(
        "/shop",
        f"""<title>Shop</title><img src="/logo"><img src="{inner}"><img src="/go"><iframe src="{bare}"></iframe>
        <script>fetch("{bare}"); new WebSocket("{bare.replace("http", "ws")}")</script>""",
    )
    shot = await visit.call("screenshot", url=url)
    assert shot.text.startswith("Shop") and "inner.test" in shot.text and "127.0.0.1" in shot.text
    assert base64.b64decode(shot.images[0].base64).startswith(b"\xff\xd8")
    assert PRIVATE in await visit.text("screenshot", url=site.url("/go"))
    assert "/logo" in site.paths and "/inner" not in site.paths
    assert "not available" in await visit.text("screenshot", Mode.ORCHESTRATOR, url=url)


async def test_a_missing_browser_is_named(desk, site, tmp_path):
    site.guard(desk.start(web={"chromium": tmp_path / "nothing"}).services)
    assert "need Chromium" in await desk.text("screenshot", url=site.url("/"))
