# Goes before an allow-listed command, so that no setting turns a read into something else.

export GIT_TERMINAL_PROMPT=0 GIT_CONFIG_COUNT=5
export GIT_CONFIG_KEY_0=core.fsmonitor GIT_CONFIG_VALUE_0=false
export GIT_CONFIG_KEY_1=core.hooksPath GIT_CONFIG_VALUE_1=/dev/null
export GIT_CONFIG_KEY_2=diff.autoRefreshIndex GIT_CONFIG_VALUE_2=false
export GIT_CONFIG_KEY_3=log.showSignature GIT_CONFIG_VALUE_3=false
export GIT_CONFIG_KEY_4=protocol.ext.allow GIT_CONFIG_VALUE_4=never
unset BASH_ENV ENV CDPATH SUDO_ASKPASS GIT_EXTERNAL_DIFF RIPGREP_CONFIG_PATH LESSOPEN TAR_OPTIONS

sudo() { command sudo -n "$@"; }
curl() { command curl -q "$@"; }
git() {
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
}
