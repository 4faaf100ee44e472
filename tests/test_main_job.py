"""From the chat, over real SSH: dump a real PostgreSQL database, edit a real nginx and reload it."""

import gzip
import os
import subprocess

import pytest

from tests.fakes.postgres import Postgres
from tests.fakes.rig import plan
from tests.fakes.sshd import program
from tests.fakes.waiting import free_port, until
from tests.runs.test_undo import answers


@pytest.fixture
def shop_database():
    with Postgres() as server:
        url = server.new_database()
        subprocess.run([program("psql"), url, "-qc", "create table orders as select 'walrus' as item"], check=True)
        yield server, url


@pytest.fixture
def nginx(bot):
    folder, port = bot.server, free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    user = "user root;" if os.geteuid() == 0 else ""
    (conf := folder / "nginx.conf").write_bytes(
        f"{user}pid {folder}/pid; error_log {folder}/errors;\r\nevents {{}} # žluťoučký\r\n"
        f"http {{ access_log off; {temporary}\r\nserver {{ listen 127.0.0.1:{port};\r\n"
        "return 200 old;\r\n} }".encode()
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", conf, "-g", "daemon off;"]) as server:
        yield conf, port
        server.terminate()


async def test_a_backup_and_a_reload_stop_pass_repeat_and_undo(bot, web1, shop_database, nginx):
    (postgres, url), (conf, port), folder = shop_database, nginx, bot.server
    (folder / "last.sql.gz").write_bytes(last_backup := gzip.compress(b"yesterday"))
    original = conf.read_bytes()
    steps = [
        {"text": "Dump the database.", "command": f"pg_dump {url} | gzip > {folder}/new.sql.gz", "undo": "none"},
        {"text": "Replace the last backup.", "command": f"mv {folder}/new.sql.gz {folder}/last.sql.gz", "undo": "none"},
        {"text": "Serve the new page.", "path": str(conf), "old": "return 200 old;", "new": "return 200 new;"},
        {"text": "Reload nginx.", "command": f"{program('nginx')} -e stderr -c {conf} -s reload", "reload": True},
    ]
    check = {"text": "It answers.", "host": "web1", "command": f"curl -fsS --noproxy '*' http://127.0.0.1:{port}/"}
    await until(lambda: answers(port) == b"old")
    await bot.start(hosts=web1)
    proposal = plan("shop", *(step | {"host": "web1"} for step in steps), checks=[check])
    card = (await bot.say("/plan back the shop up and switch its page", proposal)).last

    async def run_again():
        return await bot.tap((await bot.say("/execute shop")).last, "Run now")

    postgres.stop()
    said = await bot.tap(card, "Run now")
    receipt = next(message.text for message in said if "Approved by" in message.text)
    assert receipt.startswith("shop (revision 1) failed. Step 1, Dump the database (web1): failed, exit code 1")
    assert "Connection refused" in receipt.splitlines()[0]
    assert ((folder / "last.sql.gz").read_bytes(), conf.read_bytes()) == (last_backup, original)

    postgres.start()
    await run_again()
    assert await bot.state("shop") == "done" and b"walrus" in gzip.decompress((folder / "last.sql.gz").read_bytes())
    await until(lambda: answers(port) == b"new")

    assert "Serve the new page (web1): unchanged" in (await run_again()).text
    assert await bot.state("shop") == "done" and conf.read_bytes() == original.replace(b"200 old", b"200 new")

    await bot.say("/undo shop")
    assert (conf.read_bytes(), await bot.state("shop")) == (original, "undone")
    await until(lambda: answers(port) == b"old")
