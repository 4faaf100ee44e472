"""Carrying a plan's steps out directly, which costs far less than a whole bot."""

from itertools import groupby


async def carry_out(host, steps):
    for step in steps:
        if "command" in step:
            outcome = await host.run(step["command"], seconds=60)
            assert outcome.ok, outcome.text
        elif "content" in step:
            await host.write(step["path"], step["content"].encode())
        else:
            text = (await host.read(step["path"], limit=10_000)).decode()
            assert text.count(step["old"]) == 1
            await host.write(step["path"], text.replace(step["old"], step["new"]).encode())


async def roll_out(task, hosts, steps):
    """One host at a time through each stage."""
    for target, stage in groupby(steps, lambda step: step["host"]):
        stage_steps = list(stage)
        for name in task.groups.get(target, target.split(",")):
            for step in stage_steps:
                await carry_out(hosts[step.get("via", name)], [_for_host(step, name)])


def _for_host(step, name):
    if "command" not in step:
        return step
    command = step["command"].replace("{{host:name}}", name)
    return {"command": f"until {command}; do sleep 0.3; done" if "wait" in step else command}
