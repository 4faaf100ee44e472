# What a host does for a detached command. Each function works on the command's folder, $d.

# A process id alone could be someone else's after a reboot, and a zombie answers `kill -0`. So the supervisor's
# arguments hold the random end of its folder's path.
running() {
  { [ ! -s "$d/exit" ] || [ ! -e "$d/copied" ]; } && read -r pid group <"$d/pid" &&
    if [ -d /proc/self ]; then grep -qF -- "${d##*planbot-run.}" "/proc/$pid/cmdline"
    else ps -ww -o args= -p "$pid" | grep -qF -- "${d##*planbot-run.}"; fi
} 2>/dev/null

# Makes sure that a command which has not started never will.
seal() { [ ! -d "$d" ] && mkdir "$d" 2>/dev/null && : >"$d/sealed"; }

settle() { seal || [ ! -d "$d" ] || [ -s "$d/pid" ] || [ -e "$d/sealed" ] || sleep 1; }

# Runs the script $1 with the other arguments. It goes in a variable, where `pgrep -f` can't find its words.
# The process is orphaned by `setsid -f` or by killing its parent, since `&` would make all below it ignore INT and
# QUIT. Without setsid, job control gives it a group of its own.
detach() {
  export _pb="$1"; shift
  set -- sh -c 'eval "unset _pb;$_pb"' "$@"
  if ! command -v setsid >/dev/null; then set -m; "$@" &
  else setsid -f "$@" || sh -c 'setsid "$@" >&3 3>&- | kill -9 $$' sh "$@" 3>&1; fi
} </dev/null 2>/dev/null

# From a new shell, which outlives the caller if that is among them.
signal() { [ ! -e "$d/sudo" ] || sudo -n sh -c "kill $*"; sh -c "kill $*"; } >/dev/null 2>&1

end() {
  leader=$group known=; known=$(family 2>/dev/null)
  signal -TERM "${known:--$group}"
  for _ in 1 2 3 4 5; do sleep 1; [ ! -s "$d/exit" ] || break; done
  signal -KILL "$(family 2>/dev/null)" "-$group"
}

# Copies the output to a file, in pieces of at most 2 MB, and cuts out the file's middle whenever it is over 1 MB.
# What a service writes after the step has ended is read and dropped, so it neither dies nor fills the disk.
keep() {
  trap '' TERM; exec 3<&0 >/dev/null; size=0
  until [ -e "$d/enough" ]; do
    LC_ALL=C dd bs=65536 count=32 <&3 >>"$d/output" 2>"$d/blocks" & echo $! >"$d/copier"
    wait $! && IFS='+ ' read -r whole partial _ <"$d/blocks" || break
    # Most commands say so little that dd meets the end at once, with nothing to cut.
    case $size:$whole:$partial in 0:0:? | 0:0:1[0-5]) true >"$d/copied"; return;; esac
    last=$size; size=$(wc -c <"$d/output") && [ $size -gt $last ] || break
    [ $size -gt 1000000 ] || continue
    { head -c 100000 "$d/output"; printf '\n[... output cut ...]\n'; tail -c 100000 "$d/output"; } >"$d/cut"
    mv "$d/cut" "$d/output" && size=$(wc -c <"$d/output") || break
  done
  true >"$d/copied"; cd /; cat <&3 &
}

# Says which process to kill to call it off, and succeeds if nobody has within $1 seconds.
alarm() { sleep "$1" >/dev/null & echo $!; wait $!; }

# Ends the command after $1 seconds, and the copying a second after the command, if a service holds the output open.
keep_time() {
  trap '' TERM
  if alarm "$1"; then true >"$d/timed_out"; end; fi
  [ -e "$d/exit" ] && [ ! -e "$d/copied" ] && alarm 1 || return
  true >"$d/enough"; read -r copier <"$d/copier" && kill -9 "$copier"
}

# Runs $_pb_command in the shell $2, for at most $1 seconds.
supervise() {
  group=$$ text=$_pb_command; unset _pb_command
  mkdir "$d" || exit
  case $text in *sudo*) : >"$d/sudo";; esac
  echo "$$ $$" >"$d/pid"
  trap : TERM
  keep_time "$1" | {
    trap : TERM; read -r timer
    { trap : TERM; _pb=$text "$2" -c 'eval "unset _pb;$_pb"' </dev/null 2>&1; echo $? >"$d/exit"; kill -9 $timer; } | keep
    read -r timer && kill -9 $timer
  }
}

# The substitution ends when the supervisor does, which is no child of this shell and so outlives it.
start_step() {
  if command -v bash >/dev/null; then set -- "$@" bash; else set -- "$@" sh; fi
  : "$(detach "$1" "${d##*planbot-run.}" "$2" "$3")"
  seal
}

watch_step() {
  settle; left=$1
  while [ "$left" -gt 0 ] && running; do sleep 1; left=$((left - 1)); done
}

stop_step() {
  settle
  if running; then : >"$d/stopped"; end; : >"$d/copied"; fi
}

report() {
  code=
  if running; then state=running
  elif [ -e "$d/timed_out" ]; then state=timed_out
  elif [ -e "$d/stopped" ]; then state=stopped
  elif [ -s "$d/exit" ]; then state=done; read -r code <"$d/exit"
  elif [ -e "$d/sealed" ]; then state=waiting
  else state=unknown; fi
  echo "planbot-step $state $code"
  [ ! -s "$d/output" ] || tail -c 16000 "$d/output"
}
