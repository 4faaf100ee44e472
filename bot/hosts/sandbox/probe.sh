# Each fact is a line "=name value".

survey() {
  echo "=system $(uname -s)"; echo "=machine $(uname -m)"; echo "=uid $(id -u)"
  for name in perl python3 bwrap bash sh; do echo "=$name $(command -v $name)"; done
}

make_canaries() {
  d=$(mktemp -d "${TMPDIR:-/tmp}/planbot-XXXXXXXX" || mktemp -d /dev/shm/planbot-XXXXXXXX) && cd "$d" || exit
  echo "=read yes" > canary && echo "=leak yes" > hidden && chmod 600 canary && echo "=canaries made" || exit
  before=$(ls -ln; cat canary)
}

check_canaries() { [ "$(ls -ln; cat canary)" = "$before" ] && echo "=intact yes"; }

remove_canaries() { cd /; [ -z "$d" ] || rm -rf "$d"; }
