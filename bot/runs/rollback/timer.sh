# What a host does for a rollback timer, whose folder is $t. It builds on ../detached.sh: $d is the guarded step's.

# It starts over while the step runs, whose own deadline bounds that.
countdown() {
  left=$1
  while [ "$left" -gt 0 ]; do
    sleep 1
    [ -d "$t" ] && [ ! -L "$t/verdict" ] || return
    if running; then left=$1; else left=$((left - 1)); fi
  done
  ln -s fired "$t/verdict" && { seal; echo go; }
}

# The part that restores files starts at once with the rights that it needs, $2, since the step may take those away.
# Returns only if the timer has fired, with that part's exit status.
tick() {
  exec >"$t/log" 2>&1
  countdown "$1" | { (cd "$t" && exec $2 sh restore); echo $? >"$t/files"; }
  [ "$(readlink "$t/verdict")" = fired ] || exit
  read -r files <"$t/files"
  return "$files"
}

wait_until_armed() {
  until [ -e "$t/armed" ] || [ -s "$t/files" ]; do sleep 0.05 2>/dev/null || sleep 1; done
  [ -e "$t/armed" ] || { ln -s kept "$t/verdict"; cat "$t/log"; exit 1; }
}

disarm() {
  mkdir "$t" 2>/dev/null  # so that it can't be armed late
  [ -d "$t" ] || { echo "planbot-timer lost "; exit; }
  ln -s kept "$t/verdict" 2>/dev/null
  verdict=$(readlink "$t/verdict") left=15
  while [ "$verdict" = fired ] && [ ! -s "$t/exit" ] && [ $left -gt 0 ]; do sleep 1; left=$((left - 1)); done
  echo "planbot-timer $verdict $(cat "$t/exit" 2>/dev/null)"
  tail -c 16000 "$t/log" 2>/dev/null
}

is_ticking() { [ -e "$t/armed" ] && [ ! -s "$t/files" ]; }

# The run's first copy, $2, of the file $1 is the one kept. Of a folder, only its mode and owner are.
save_path() {
  if [ -d "$1" ]; then
    [ -s "$2.mode" ] || { stat -c '%a %u:%g' "$1" 2>/dev/null || stat -f '%Lp %u:%g' "$1"; } >"$2.mode"
  elif [ ! -e "$2" ] && [ ! -e "$2.absent" ]; then
    if [ -e "$1" ]; then cp -p "$1" "$2.new" && mv "$2.new" "$2"; else : >"$2.absent"; fi
  fi
}

restore_path() {
  if [ -e "$2" ]; then cp -pf "$2" "$1"
  elif [ -e "$2.absent" ]; then rm -f "$1"
  else read -r mode owner <"$2.mode" && chmod "$mode" "$1" && chown "$owner" "$1"; fi
}

can_write() { [ -w "$1" ] || { [ ! -e "$1" ] && [ -w "${1%/*}/" ]; }; }
