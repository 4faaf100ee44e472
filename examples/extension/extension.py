"""An extension with a tool, a command and a hook. Copy this folder to `workspace/extensions/disk/`."""

import shutil


def disk_free(path="/"):
    usage = shutil.disk_usage(path)
    return {"path": path, "free_gb": round(usage.free / 1e9, 1), "total_gb": round(usage.total / 1e9, 1)}


def command_free(argument):
    return "{path}: {free_gb} of {total_gb} GB free".format(**disk_free(argument or "/"))


def on_tool_call(event):
    if event["tool"] == "run_command" and "push --force" in str(event["arguments"]):
        return "This team never force-pushes."
    return None
