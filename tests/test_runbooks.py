"""The shipped runbooks, unchanged but for their values, each run and undone from the chat on real programs."""

import shutil
import ssl
import subprocess
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from bot.plans.format.parameters import with_values
from tests.fakes.postgres import Postgres
from tests.fakes.services import Site
from tests.fakes.sshd import program
from tests.fakes.waiting import until

RUNBOOKS = Path(__file__).parents[1] / "examples/runbooks"


@pytest.fixture
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


async def run(bot, runbook, **values):
    """Returns all that the bot says after the card."""
    text = with_values((RUNBOOKS / f"{runbook}.md").read_text(), {key: str(each) for key, each in values.items()})
    (bot.workspace / "plans").mkdir(exist_ok=True)
    (bot.workspace / f"plans/{runbook}.md").write_text(text)
    return await bot.tap((await bot.say(f"/execute {runbook}")).offering("Run now"), "Run now")


async def undo(bot, runbook):
    await bot.say(f"/undo {runbook}")
    assert await bot.state(runbook) == "undone"


@pytest.mark.parametrize("file", sorted(RUNBOOKS.glob("*.md")), ids=lambda file: file.stem)
def test_a_runbook_passes_the_strict_check(bot, file):
    result = CliRunner().invoke(main, ["plans", "check", "--strict", str(file), "--config", str(bot.configure())])
    assert result.exit_code == 0, result.output


async def test_a_rolling_restart_and_its_undo_fail_no_request(bot, site):
    site.web(2, "return 200 NAME;")
    site.proxy()
    site.client()
    await bot.start(**site.settings)
    values = {"service": "nginx", "socket": site.socket, "stats": site.stats}

    said = await run(bot, "rolling-restart", **values, backend="mistyped")
    assert "No such backend" in said.text and site.asked() == [[], []]

    await run(bot, "rolling-restart", **values)
    assert (await bot.state("rolling-restart"), site.asked()) == ("done", [["restart"]] * 2)
    await bot.say("/undo rolling-restart")
    assert (site.asked(), site.pool(), site.failures) == ([["restart"] * 2] * 2, {"web1", "web2"}, [])


async def test_a_release_spares_the_host_that_has_it_and_goes_back_to_what_each_host_had(bot, site):
    had = {"web1": "1.0", "web2": "1.10", "web3": "0.9"}

    def build(folder, version):
        folder.mkdir(parents=True)
        (folder / "shop.conf").write_text(f"return 200 {version};")
        return folder

    def install(etc):
        version = had[etc.parent.name]
        (etc / "current").symlink_to(build(etc / "releases" / version, version).relative_to(etc))

    site.web(3, "include current/shop.conf;", install)
    builds = site.host("build1")
    with tarfile.open(builds / "shop-1.10.tar.gz", "w:gz") as archive:
        archive.add(build(builds / "work", "1.10"), ".")
    before = site.files()
    await bot.start(**site.settings)

    said = await run(bot, "release", version="1.10", builds=builds)
    assert site.pages() == ["1.10", "1.10", "0.9"]
    await bot.tap(said.offering("Continue"), "Continue")
    assert (await bot.state("release"), site.pages()) == ("done", ["1.10"] * 3)

    await undo(bot, "release")
    assert (site.pages(), site.files()) == (list(had.values()), before)
    assert site.asked() == [["restart"] * 2, [], ["restart"] * 2]


async def test_a_certificate_is_replaced_only_with_its_own_key_and_comes_back(bot, site):
    def issue(folder, name="shop.example", days=30):
        folder.mkdir()
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days {days} -subj /CN={name}"
        files = ["-keyout", "privkey.pem", "-out", "fullchain.pem"]
        subprocess.run([program("openssl"), *request.split(), *files], cwd=folder, check=True, capture_output=True)
        return folder

    def install(etc):
        shutil.copy(old / "fullchain.pem", etc / "shop.example.crt")
        shutil.copy(old / "privkey.pem", etc / "shop.example.key")
        (etc / "shop.example.key").chmod(0o640)

    def all_serve(folder):
        served = {ssl.get_server_certificate(("127.0.0.1", port)) for port in site.ports.values()}
        return served == {(folder / "fullchain.pem").read_text()}

    store = site.host("certs1")
    old, new, mixed = (issue(store / name) for name in ("old", "new", "mixed"))
    shutil.copy(old / "privkey.pem", mixed)
    site.web(2, "ssl_certificate shop.example.crt; ssl_certificate_key shop.example.key;", install, listen="ssl")
    before = site.files()
    await bot.start(**site.settings)

    unfit = {mixed: "The key is not", issue(store / "other", "other.example"): "does NOT match"}
    for source, complaint in (unfit | {issue(store / "short", days=1): "will expire"}).items():
        said = await run(bot, "replace-certificate", domain="shop.example", source=source)
        assert any(complaint in each.text for each in said if "Approved by" in each.text) and site.files() == before

    await run(bot, "replace-certificate", domain="shop.example", source=new)
    assert await bot.state("replace-certificate") == "done"
    await until(lambda: all_serve(new))
    assert [path.stat().st_mode & 0o777 for path in site.folder.glob("web*/etc/*.key")] == [0o600] * 2
    assert (new / "privkey.pem").read_text().splitlines()[1] not in bot.chat().text + bot.model_saw("user", "tool")

    await undo(bot, "replace-certificate")
    assert site.files() == before
    await until(lambda: all_serve(old))


async def test_a_database_is_copied_to_another_server_and_dropped_again(bot, site, postgres):
    def ask(server, database, query):
        url = f"postgresql://planbot@127.0.0.1:{server.port}/{database}"
        return subprocess.run([program("psql"), "-XAtqc", query, url], check=True, capture_output=True).stdout

    other = site.enter_context(Postgres())
    for name, server in {"db1": postgres, "db2": other}.items():
        account = {"PGHOST": "127.0.0.1", "PGPORT": server.port, "PGUSER": "planbot"}
        site.host(name, account, dumps=site.folder / name / "etc")
    shop, taken = (server.new_database().rpartition("/")[2] for server in (postgres, other))
    ask(postgres, shop, r"create table orders as select n, E'žluť\n\\.' || md5(n::text) from generate_series(1, 999) n")
    orders, databases = "select * from orders order by n", "select datname from pg_database order by 1"
    rows, before = ask(postgres, shop, orders), ask(other, "postgres", databases)
    await bot.start(**site.settings)

    said = await run(bot, "copy-database", database=shop, name=taken)
    assert f"{taken} exists" in said.text and not site.files()

    await run(bot, "copy-database", database=shop, name="shop_copy")
    assert (await bot.state("copy-database"), ask(other, "shop_copy", orders)) == ("done", rows)
    assert [mode & 0o777 for _, mode in site.files().values()] == [0o600] * 2

    await undo(bot, "copy-database")
    assert (ask(other, "postgres", databases), ask(postgres, shop, orders), site.files()) == (before, rows, {})
