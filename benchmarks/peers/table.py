"""The figures as a Markdown table."""

from fractions import Fraction

from benchmarks.peers.install import PEERS
from benchmarks.peers.measures import Capped

TITLES = {bot: packages[0].replace("==", " ") for bot, packages in PEERS.items()} | {"relay": "Bare relay"}
ROWS = [  # figure, label, format, target as a share of the better peer
    ("median", "Added delay, median", "{:.0f} ms", "1/20"),
    ("p95", "Added delay, p95", "{:.0f} ms", "1/5"),
    ("cpu", "CPU per message", "{:.0f} ms", "1/10"),
    ("burst100", "100 chats at once, 1 s model", "{:.1f} s", "1/4"),
    ("burst500", "500 chats at once, 1 s model", "{:.1f} s", "1/6"),
    ("start", "Start to first reply", "{:.2f} s", "1/4"),
    ("first start", "The same, with an empty home", "{:.2f} s", ""),
    ("memory", "Memory after a reply", "{:.0f} MiB", "1/2"),
    ("prompt", "System prompt + tool schemas, characters", "{}", ""),
    ("killed", "`kill -9` in a turn", "{}", ""),
    ("down", "A message sent while it is down", "{}", ""),
    ("to card", "A plan of three steps, from `/plan` to its card", "{:.0f} ms", ""),
    ("to receipt", "From the go-ahead to its receipt", "{:.0f} ms", ""),
    ("plan cpu", "CPU for both, with its commands", "{:.0f} ms", ""),
    ("help", "`planbot --help`", "{:.0f} ms", ""),
    ("plans", "`planbot plans list`", "{:.0f} ms", ""),
]


def comparison(figures):
    """`figures` holds each bot's figures by name."""
    rows = []
    for name, label, form, target in ROWS:
        values = {bot: own[name] for bot, own in figures.items() if name in own}
        if values:
            cells = [_cell(values[bot], form) if bot in values else "" for bot in figures]
            rows.append([label, *cells, *_share(values, target)])
    return markdown(["", *(TITLES.get(bot, bot) for bot in figures), "Share of the better peer", "Target"], rows)


def markdown(heading, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


def _cell(value, form):
    return f"over {value.seconds:g} s ({value.answered} answered)" if isinstance(value, Capped) else form.format(value)


def _share(values, target):
    ours, peers = values.get("planbot"), [values[peer] for peer in PEERS if peer in values]
    if not target or ours is None or not peers or isinstance(ours, Capped):
        return "", target
    finished = [value for value in peers if not isinstance(value, Capped)]
    share = ours / (min(finished) if finished else peers[0].seconds)
    if len(peers) < len(PEERS):
        verdict = "a peer is missing"
    elif share <= Fraction(target):
        verdict = "met"
    else:
        verdict = "missed" if finished else "raise --cap to tell"
    return f"{'' if finished else 'under '}{share:.2f}", f"{target}: {verdict}"
