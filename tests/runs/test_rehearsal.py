import pytest

from bot.plans.format.plan import Edit, Step, Write
from tests.fakes.sshd import program
from tests.runs.rig import sh


async def rehearse(rig, folder, *steps):
    def tree():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = tree()
    await rig.do(rig.runs.rehearse, rig.actor(), "plan", await rig.file(*steps))
    await rig.settled()
    assert tree() == before
    return rig.messages[-1].text


async def test_a_rehearsal_shows_the_real_difference_and_what_it_left_out(rig, remote):
    (remote / "a").write_text("1\n")
    said = await rehearse(
        rig,
        remote,
        Step("One.", "web1", Edit(f"{remote}/a", "1", "2")),
        Step("Two.", "web1", Edit(f"{remote}/a", "2", "{{secret:db}}")),
        Step("Three.", "web1", Edit(f"{remote}/a", "7", "8")),
        sh(f"touch {remote}/ran"),
    )
    assert "-1\n+[masked:" in said and "Step 3 would fail" in said and "not file changes: 4" in said


@pytest.mark.parametrize(
    ("name", "needs", "good", "bad"),
    [
        ("a.json", "sh", "{}", "{,}"),
        ("a.YML", "sh", "a: !Ref b", "a: [b"),
        ("a.toml", "sh", "a = 1", "a ="),
        ("sshd_config", "sshd", "Port 22", "Prot 22"),
        ("sudoers.d/deploy", "visudo", "deploy ALL=(ALL) ALL", "deploy ALL"),
    ],
)
async def test_validators_give_their_verdict(rig, remote, name, needs, good, bad):
    program(needs)
    for content, verdict in ((good, ": valid."), (bad, "**not valid**.")):
        assert verdict in await rehearse(rig, remote, Step("Write.", "web1", Write(f"{remote}/{name}", f"{content}\n")))


async def test_nginx_judges_a_site_within_its_whole_configuration(rig, remote):
    program("nginx")
    root = remote / "nginx"
    for name in ("available", "enabled"):
        (root / name).mkdir(parents=True)
    (root / "nginx.conf").write_text(f"pid {remote}/pid;\nevents {{}}\nhttp {{\ninclude {root}/enabled/*;\n}}\n")
    (root / "available/shop").write_text("server {\nlisten 127.0.0.1:8080;\n}\n")
    (root / "enabled/shop").symlink_to(root / "available/shop")
    for line, verdict in (("listen 127.0.0.1:8081;", ": valid."), ("lisen 8081;", "unknown directive")):
        edit = Edit(f"{root}/enabled/shop", "listen 127.0.0.1:8080;", line)
        assert verdict in await rehearse(rig, remote, Step("Move.", "web1", edit))
    unused = Step("Add.", "web1", Write(f"{root}/available/other", "nonsense\n"))
    assert "could not judge" in await rehearse(rig, remote, unused)
