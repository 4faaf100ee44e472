"""A real Prometheus, blackbox exporter and Alertmanager watch a real nginx, which is broken and then fixed by a tap."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.fakes.alerts import TOKEN, diagnosis
from tests.fakes.model import call
from tests.fakes.rig import plan
from tests.fakes.sshd import program
from tests.fakes.waiting import free_port, until
from tests.runs.test_undo import answers


@pytest.fixture
def start(bot):
    """Runs a program until the test's end. JSON is YAML too, so `files` are its settings."""

    def run(name, *arguments, **files):
        for file, settings in files.items():
            (bot.server / f"{file}.yml").write_text(json.dumps(settings))
        log = stack.enter_context((bot.server / f"{name}.log").open("w"))
        process = subprocess.Popen([program(name), *arguments], cwd=bot.server, stdout=log, stderr=log)
        stack.callback(process.wait)
        stack.callback(process.terminate)

    with ExitStack() as stack:
        yield run


def serve_shop(start, folder, port):
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("shop")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (conf := folder / "nginx.conf").write_text(
        f"{'user root;' * (os.geteuid() == 0)} pid {folder}/pid; error_log {folder}/errors; events {{}}\n"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port};\nroot {folder}/site;\n}} }}\n"
    )
    start("nginx", "-e", "stderr", "-c", conf, "-g", "daemon off;")
    return conf


def watch_shop(start, port, listen):
    prober, manager, prometheus = (f"127.0.0.1:{free_port()}" for _ in range(3))
    modules = {"modules": {"http": {"prober": "http"}}}
    start("prometheus-blackbox-exporter", "--config.file=probe.yml", f"--web.listen-address={prober}", probe=modules)
    hook = {"url": f"http://{listen}/alerts/prod", "http_config": {"authorization": {"credentials": TOKEN}}}
    route = {"receiver": "planbot", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"}
    routing = {
        "route": route | {"repeat_interval": "1s"},
        "receivers": [{"name": "planbot", "webhook_configs": [hook]}],
    }
    flags = "--config.file=routing.yml", "--storage.path=silences", "--cluster.listen-address="
    start("prometheus-alertmanager", *flags, f"--web.listen-address={manager}", routing=routing)
    rule = {"alert": "ShopDown", "expr": "probe_http_status_code == 404", "annotations": {"summary": "It says 404."}}
    probe = {"job_name": "shop", "metrics_path": "/probe"}
    probe["params"] = {"module": ["http"], "target": [f"http://127.0.0.1:{port}/"]}
    probe["static_configs"] = [{"targets": [prober], "labels": {"instance": "web1:80"}}]
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yml"]}
    settings |= {
        "scrape_configs": [probe],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
    }
    flags = "--config.file=settings.yml", "--storage.tsdb.path=series", "--rules.alert.resend-delay=1s"
    rules = {"groups": [{"name": "shop", "rules": [rule]}]}
    start("prometheus", *flags, f"--web.listen-address={prometheus}", settings=settings, rules=rules)


async def test_alert_diagnosis_card_tap_fix_resolved(bot, monitoring, web1, start):
    folder, port = bot.server, free_port()
    conf = serve_shop(start, folder, port)
    reload = f"{program('nginx')} -e stderr -c {conf} -s reload"
    await until(lambda: answers(port) == b"shop")
    await monitoring.start(hosts=web1)
    watch_shop(start, port, monitoring.listen)

    edit = {"text": "Mend the root.", "host": "web1", "path": str(conf), "old": "/stie;", "new": "/site;"}
    check = {
        "text": "It answers.",
        "host": "web1",
        "command": f"curl -fsS --noproxy '*' 127.0.0.1:{port}",
        "wait": "30",
    }
    bot.subagent_replies += [
        call("run_command", host="web1", command=f"tail -n 1 {folder}/errors"),
        lambda request: diagnosis("The root is misspelt.", evidence=request.tool_results),
        plan("mend-root", edit, {"text": "Reload.", "host": "web1", "command": reload, "reload": True}, checks=[check]),
    ]
    conf.write_text(conf.read_text().replace("/site;", "/stie;"))
    subprocess.run(reload.split(), check=True)

    await until(lambda: any("Run now" in each.buttons for each in bot.chat()), 120, lambda: bot.chat().text)
    posted, found, card = bot.chat()[:3]
    assert posted.text.startswith("ShopDown on web1 (incident 1)\nIt says 404.")
    assert "stie/index.html" in found.text and "/stie;" in conf.read_text()

    bot.telegram.tap(card, "Run now")
    await until(lambda: "has cleared after the run of mend-root" in bot.chat().text, 120, lambda: bot.chat().text)
    await bot.settle()
    assert answers(port) == b"shop" and posted.text.startswith("Resolved: ShopDown on web1")
    assert len(bot.model.requests) == 3 and "incident 2" not in bot.chat().text
