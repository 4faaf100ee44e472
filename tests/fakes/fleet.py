"""Many hosts behind one real sshd. Each has a connection of its own, and a scratch folder as `{{host:dir}}`."""

from pathlib import Path


def fleet(server, folder, size, group="web", **more):
    """The settings for web1…webN as a group, and for lb1, which is not in it."""
    names = [f"{group}{number}" for number in range(1, size + 1)]
    hosts = {}
    for name in (*names, "lb1"):
        Path(folder, name).mkdir(exist_ok=True)
        hosts[name] = server.config | {"vars": {"dir": str(Path(folder, name))}}
    return {"hosts": hosts, "groups": {group: names}, **more}
