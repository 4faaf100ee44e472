# What a host does for a rollback timer, whose folder is $t. It builds on ../detached.sh: $d is the guarded step's.

has_fired() { [ "$(readlink "$t/verdict")" = fired ]; }

# Waits for about $1 seconds, or until the command in the other arguments succeeds.
wait_for() {
  tries=$(($1 * 20)); shift
  until "$@" || [ $((tries -= 1)) -lt 0 ]; do sleep 0.05 2>/dev/null || { sleep 1; tries=$((tries - 19)); }; done
}

reached() { [ -e "$t/$1" ] || [ -s "$t/files" ]; }

# $1 seconds. It starts over while the step runs, whose own deadline bounds that, and during the first $2 seconds.
countdown() {
  left=$1 held=$2
  while [ "$left" -gt 0 ]; do
    sleep 1
    [ -e "$t/restore" ] && [ ! -L "$t/verdict" ] || return
    if running || [ $((held -= 1)) -ge 0 ]; then left=$1; else left=$((left - 1)); fi
  done
  ln -s fired "$t/verdict" && { seal; (echo go); :; }
}

# The part that restores files and settings starts at once with the rights that it needs, $3, since the step may take
# those away. Between the two, the caller's `take_back` runs the plan's commands.
tick() {
  exec >>"$t/log" 2>&1
  { countdown "$1" "$2" && { wait_for 30 reached restored; take_back >&2; echo $? >"$t/commands"; }; } |
    { (cd "$t" && exec $3 sh restore); echo $? >"$t/files"; }
  has_fired || return
  [ "$(cat "$t/files" "$t/commands" | tr -d '\n')" = 00 ]; echo $? >"$t/exit"
}

wait_until_armed() {
  wait_for 60 reached armed
  [ -e "$t/armed" ] || { ln -s kept "$t/verdict"; cat "$t/log"; exit 1; }
}

is_over() { [ ! -e "$t/unit" ] && { [ -s "$t/exit" ] || ! has_fired; }; }

disarm() {
  mkdir "$t" 2>/dev/null  # so that it can't be armed late
  [ -d "$t" ] || { echo "planbot-timer lost "; exit; }
  ln -s kept "$t/verdict" 2>/dev/null
  [ ! -e "$t/unit" ] || sync "$t"  # a unit that came back from a power cut to no verdict would fire
  wait_for 15 is_over
  echo "planbot-timer $(readlink "$t/verdict") $(cat "$t/exit" 2>/dev/null)"
  tail -c 16000 "$t/log" 2>/dev/null
}

is_ticking() { [ -e "$t/armed" ] && [ ! -s "$t/files" ]; }

can_write() { [ -w "$1" ] || { [ ! -e "$1" ] && [ -w "${1%/*}/" ]; }; }

# Hands the timer to systemd, with $1 as unit.sh and $2 as the commands. Any further arguments are sudo's words.
# The commands keep this shell's variables, secrets among them, which travel through a pipe.
hand_over() {
  [ -d /run/systemd/system ] && [ -n "$(systemctl show --property=Version)" ] || return
  printf %s "$1" >"$t/unit"; commands=$2; shift 2
  [ "$(id -u)" != 0 ] || set --
  { sh -c 'export -p'; printf 'cd "$PWD"\n%s' "$commands"; } | "$@" sh "$t/unit" install_unit "$(id -un)" ||
    { rm -f "$t/unit"; false; }
} >/dev/null 2>&1
