# Ends the session leader $1 and all that it started; with the word sudo as $2, root's processes too.
# It follows family.sh.
leader=$1 sudo=$2 known=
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
