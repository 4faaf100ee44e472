# Writes standard input to a file. The length is checked because a connection that drops looks like its end.
file=$1 size=$2 owner=$3 mode=$4 name=$5 in_place=$6 folder=${1%/*}/
trap 'rm -rf -- "$draft" "$old"' EXIT
trap 'exit 1' HUP TERM PIPE
draft=$folder$name old=
receive() {
  new=$draft
  # In a folder of its own, nobody can open it while it has the old file's mode or a default ACL.
  [ -z "$mode" ] || { umask 077; mkdir -m 700 -- "$draft" || exit; new=$draft/new; }
  (set -C; exec cat >"$new") || exit
  [ $(wc -c <"$new") -eq "$size" ] || { echo "The transfer broke off" >&2; exit 1; }
}
take_after() {
  [ -n "$owner$mode" ] || return 0
  [ "$(stat -c '%u:%g %a' -- "$1" 2>/dev/null || stat -f '%u:%g %Mp%Lp' -- "$1" | sed 's/ 0/ /')" = "$owner $mode" ] ||
    { { [ -z "$owner" ] || chown -- "$owner" "$1"; } && { [ -z "$mode" ] || chmod -- "$mode" "$1"; }; }
}
overwrite() {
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
if [ -e "$file" ]; then
  set -- $(ls -ldn -- "$file")
  if [ -n "$in_place" ] || [ "$2" -gt 1 ]; then draft=${TMPDIR:-/tmp}/$name; receive; overwrite; fi
  receive
  cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$file" "$new" 2>/dev/null
else
  [ -d "$folder" ] || mkdir -p -- "$folder" || exit
  receive
fi
take_after "$new" || exit
sync -- "$new" 2>/dev/null
if ! failure=$(mv -f -- "$new" "$file" 2>&1); then
  case $failure in *busy*) overwrite ;; *) echo "$failure" >&2; exit 1 ;; esac
fi
sync -- "$folder" 2>/dev/null || true
