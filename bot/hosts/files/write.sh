# Writes standard input to a file. The length is checked because a connection that drops looks like its end.
# The path had no links when it was checked. One that has appeared since must not lead the write elsewhere.
path=$1 size=$2 owner=$3 mode=$4 name=$5 in_place=$6 file=./${1##*/}
trap 'rm -rf -- "$draft" "$old"' EXIT
trap 'exit 1' HUP TERM PIPE
draft= old=
changed() { echo "The path changed while it was being written" >&2; exit 1; }
# Whether what is open as /proc/self/$1 lies at the path $2. Without /proc, the caller's own test must do.
lies_at() { [ ! -h "/proc/self/$1" ] || [ "$(readlink -n "/proc/self/$1"; echo .)" = "$2." ]; }
enter() {
  [ -d "$1/" ] || { enter "${1%/*}"; mkdir -p -- "./${1##*/}" || exit; }
  cd -P -- "$1/" || { ls -d -- "$1/." >/dev/null; exit 1; }  # dash's cd gives no reason
  [ ! -h "$1" ] && lies_at cwd "${1:-/}" || changed
}
receive() {
  draft=$1/$name new=$1/$name/$file
  # In a folder of its own, nobody can open it while it has the old file's mode or a default ACL.
  if [ -n "$mode" ]; then umask 077; mkdir -m 700 -- "$draft"; else mkdir -- "$draft"; fi || exit
  (set -C; exec cat >"$new") || exit
  [ $(wc -c <"$new") -eq "$size" ] || { echo "The transfer broke off" >&2; exit 1; }
}
take_after() {
  [ -n "$owner$mode" ] || return 0
  [ "$(stat -L -c '%u:%g %a' -- "$1" 2>/dev/null || stat -L -f '%u:%g %Mp%Lp' -- "$1" | sed 's/ 0/ /')" = "$owner $mode" ] ||
    { { [ -z "$owner" ] || chown -- "$owner" "$1"; } && { [ -z "$mode" ] || chmod -- "$mode" "$1"; }; }
}
overwrite() {
  [ -f "$file" ] && [ ! -h "$file" ] || changed
  exec 3<"$file"
  lies_at fd/3 "$path" || changed
  [ ! -h /proc/self/fd/3 ] || file=/proc/self/fd/3
  true >>"$file" || exit
  old=${TMPDIR:-/tmp}/$name.old
  (umask 077; set -C; exec cat -- "$file" >"$old") || exit
  trap '' HUP TERM PIPE
  take_after "$file" || exit
  cat -- "$new" >"$file" || { cat -- "$old" >"$file"; exit 1; }
  sync -- "$file" 2>/dev/null
  take_after "$file"
  exit
}
enter "${path%/*}"
if [ -e "$file" ]; then
  set -- $(ls -ldn -- "$file")
  if [ -n "$in_place" ] || [ "$2" -gt 1 ]; then receive "${TMPDIR:-/tmp}"; overwrite; fi
  receive .
  cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$file" "$new" 2>/dev/null
else
  receive .
fi
take_after "$new" || exit
sync -- "$new" 2>/dev/null
# Given the file's name, mv would follow a link to a folder.
if ! failure=$(mv -f -- "$new" . 2>&1); then
  case $failure in *busy*) overwrite ;; *) echo "$failure" >&2; exit 1 ;; esac
fi
sync -- . 2>/dev/null || true
