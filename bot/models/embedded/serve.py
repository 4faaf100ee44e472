"""The model's own process: reads its settings from stdin, prints its address, and lives until stdin closes."""

import json
import os
import sys
import threading


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent).start()
    try:
        os.nice(5)  # chat and running plans come first
        _serve(settings)
    except Exception as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
    os._exit(1)


def _serve(settings: dict[str, str | int]) -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning threads crawl on a busy machine
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["file"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.n_ctx, params.n_parallel, params.cache_ram_mib = settings["context_tokens"], 1, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    threading.Event().wait()


def _exit_with_parent() -> None:
    sys.stdin.read()  # the pipe closes however the bot ends, even by SIGKILL
    os._exit(0)


if __name__ == "__main__":
    main()
