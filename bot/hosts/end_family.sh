# Ends the session leader $1 and all that it started; with the word sudo as $2, root's processes too.
# A process group is not enough: `timeout`, `setsid` and job control all leave it.
leader=$1 sudo=$2 known=
family() {
  if [ -r /proc/self/stat ]; then
    cat /proc/[0-9]*/stat | awk '{ id = $1; sub(/.*\) /, ""); print id, $2, $4, $1 }'
  else
    ps -A -o pid= -o ppid= -o pgid= -o stat=
  fi | awk -v leader="$leader" -v known="$known" '
    $4 !~ /^Z/ { parent[$1] = $2; if ($1 == leader || $3 == leader || index(" " known " ", " " $1 " ")) ours[$1] = 1 }
    END {
      do { more = 0; for (id in parent) if (!(id in ours) && (parent[id] in ours)) more = ours[id] = 1 } while (more)
      for (id in ours) printf "%s ", id
    }'
}
send() {
  for id in $known; do
    kill -s "$1" "$id" && continue
    [ -d "/proc/$id" ] || ps -p "$id" >/dev/null || continue
    [ -n "$sudo" ] && sudo -n sh -c 'kill -s "$@"' sh "$1" $known && return
  done
}
exec 2>/dev/null
known=$(family)
[ -n "$known" ] || { kill -s KILL -- "-$leader"; exit 0; }
send TERM
for pause in 0.01 0.04 0.15 0.3 0.5 1; do
  sleep $pause
  known=$(family)
  [ -n "$known" ] || exit 0
done
send KILL
