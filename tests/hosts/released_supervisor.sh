# How the first release ran a step. Its arguments are the folder, the seconds, the shell and the command.
d=$1 group=$$
mkdir "$d" || exit
case $4 in *sudo*) : >"$d/sudo";; esac
sleep "$2" >/dev/null & timer=$!
(trap : TERM; "$3" -c "$4" >"$d/output" 2>&1; echo $? >"$d/exit"; kill $timer) &
echo "$! $$" >"$d/pid"
wait $timer || exit
trap '' TERM
: >"$d/timed_out"

signal() { [ ! -e "$d/sudo" ] || sudo -n sh -c "kill -$1 -$group"; kill "-$1" "-$group"; } >/dev/null 2>&1
end() {
  signal TERM
  for _ in 1 2 3 4 5; do sleep 1; [ ! -s "$d/exit" ] || break; done
  signal KILL
}

end
