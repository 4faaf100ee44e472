"""Shell text that goes before a read, so that no setting turns it into something else."""

from bot.hosts.sandbox.launch import SYSTEM_PATH

_GIT_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": "/dev/null",
    "diff.autoRefreshIndex": "false",
    "log.showSignature": "false",
    "protocol.ext.allow": "never",
}
_QUIET = "export PAGER=cat GIT_PAGER=cat SYSTEMD_PAGER=cat MANPAGER=cat AWS_PAGER= GIT_OPTIONAL_LOCKS=0\n"
_GIT = " ".join(
    f"GIT_CONFIG_KEY_{at}={key} GIT_CONFIG_VALUE_{at}={value}" for at, (key, value) in enumerate(_GIT_SETTINGS.items())
)

# Any command, in the strict sandbox: the account's own programs stay on the path.
STRICT = f'{_QUIET}export PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin" PYTHONDONTWRITEBYTECODE=1\n'

# An allow-listed command: a name must mean the program that the rule was written for.
LISTED = f"""{_QUIET}export PATH={SYSTEM_PATH} GIT_TERMINAL_PROMPT=0 GIT_CONFIG_COUNT={len(_GIT_SETTINGS)} {_GIT}
unset BASH_ENV ENV CDPATH SUDO_ASKPASS GIT_EXTERNAL_DIFF RIPGREP_CONFIG_PATH LESSOPEN TAR_OPTIONS
sudo() {{ command sudo -n "$@"; }}
curl() {{ command curl -q "$@"; }}
git() {{
  _seen= _last=
  for _word; do
    shift; set -- "$@" "$_word"
    case $_seen/$_last/$_word in
      /-C/* | //-*) ;;
      //diff | //log | //show) set -- "$@" --no-ext-diff --no-textconv; _seen=1 ;;
      //blame) set -- "$@" --no-textconv; _seen=1 ;;
      *) _seen=1 ;;
    esac
    case $_word in -C) _last=-C ;; *) _last= ;; esac
  done
  command git "$@"
}}
"""

# Inside a sandbox, an empty settings file also reaches a `curl` that `timeout` or `xargs` starts.
LISTED_INSIDE = f'{LISTED}export CURL_HOME="$TMPDIR"; true 2>/dev/null >"$CURL_HOME/.curlrc"\n'
