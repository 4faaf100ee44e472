# Writes standard input to a file. The length is checked because a connection that drops looks like its end.
# The path had no links when it was checked. One that has appeared since must not lead the write elsewhere.
# With $sum it follows digest.sh. The old file lives on as $keep, and $kept stands in for standard input.
# Starting programs is most of what a write costs, so the shell does what it can by itself.
path=$1 owner=$2 mode=$3 name=$4 in_place=$5 keep=${6##*/} size=$7 sum=$8 kept=$9 file=./${1##*/}
draft= old=
trap 'rm -rf -- "$draft" "$old"' EXIT
trap 'exit 1' HUP TERM PIPE
fail() { echo "$1" >&2; exit 1; }
changed() { fail "The path changed while it was being written"; }
enter() {
  [ -d "$1/" ] || { enter "${1%/*}"; mkdir -p -- "./${1##*/}" || exit; }
  cd -P -- "$1/" || { ls -d -- "$1/." >/dev/null; exit 1; }  # dash's cd gives no reason
  [ ! -h "$1" ] || changed
  [ ! -h /proc/self/cwd ] || (cd -P /proc/self/cwd && [ "$PWD" = "${1:-/}" ]) || changed
}
# Sets $facts to each file's size, names, owner and mode. GNU's stat, else BSD's.
facts() {
  facts=$(exec stat -L -c '%s %h %u:%g %a' -- "$@" 2>/dev/null) ||
    facts=$(stat -L -f '%z %l %u:%g %Mp%Lp' -- "$@" | sed 's/ 0\([0-7]*\)$/ \1/')
}
receive() {
  draft=$1/$name new=$1/$name/$file
  [ -z "$sum" ] || rm -rf -- "${draft%-*}"-* ${keep:+"./$keep"} 2>/dev/null
  # In a folder of its own, nobody can open it while it has the old file's mode or a default ACL.
  [ -z "$mode" ] || umask 077
  mkdir ${mode:+-m 700} -- "$draft" || exit
  if [ -n "$kept" ]; then
    ln -- "$kept" "$new" 2>/dev/null || cp -P -- "$kept" "$new" || exit
    [ ! -h "$new" ] || changed
  else
    # A refusal must come before a long transfer, not after it.
    if [ -n "$sum" ] && [ -n "$owner" ] && [ -z "$in_place" ]; then
      (set -C; : >"$draft/$name") && chown -h -- "$owner" "$draft/$name" || exit
    fi
    set -C; cat >"$new" || exit; set +C
  fi
}
verify() {
  [ -n "$sum" ] || return 0
  found=$(digest <"$new") || exit
  [ "${found%% *}" = "$sum" ] || fail "It has another checksum"
}
# Gives $1, which has the owner $2 and the mode $3, those that are wanted.
take_after() {
  if [ -n "$owner" ] && [ "$owner" != "$2" ]; then chown -- "$owner" "$1" || exit; set -- "$1"; fi
  [ -z "$mode" ] || [ "$mode" = "$3" ] || chmod -- "$mode" "$1" || exit
}
# The last moment to give up: after a long wait, the bot may have. $1 makes the file that is kept.
commit() {
  if [ -n "$keep" ]; then
    { $1 -- "$file" "$draft/$keep" 2>/dev/null || { cp -p -- "$file" "$draft/$keep" && sync -- "$draft/$keep"; }; } || exit
  fi
  [ -z "$sum" ] || echo ready || exit
  trap '' HUP TERM PIPE
  [ -z "$keep" ] || mv -f -- "$draft/$keep" . || exit
}
overwrite() {
  [ -f "$file" ] && [ ! -h "$file" ] || changed
  exec 3<"$file"
  if [ -h /proc/self/fd/3 ]; then
    [ "$(readlink -n /proc/self/fd/3; echo .)" = "$path." ] || changed
    file=/proc/self/fd/3
  fi
  true >>"$file" || exit
  old=${TMPDIR:-/tmp}/$name.old
  backup=${keep:+./$keep}
  [ -n "$backup" ] || { backup=$old; (umask 077; set -C; exec cat -- "$file" >"$old") || exit; }
  commit false
  facts "$file"; set -- $facts; take_after "$file" "$3" "$4"
  cat -- "$new" >"$file" || { cat -- "$backup" >"$file"; exit 1; }
  sync -- "$file" 2>/dev/null
  facts "$file"; set -- $facts; take_after "$file" "$3" "$4"
  exit
}
enter "${path%/*}"
if [ -e "$file" ]; then
  [ -z "$in_place" ] || [ -z "$sum" ] || [ -w "$file" ] || fail "Permission denied"
  if [ -n "$in_place" ]; then receive "${TMPDIR:-/tmp}"; else receive .; fi
  [ -n "$in_place$kept" ] || cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$file" "$new" 2>/dev/null
  facts "$new" "$file"
else
  in_place=
  receive .
  facts "$new"
fi
set -- $facts
[ "$1" = "$size" ] || fail "The transfer broke off"
verify
[ -z "$in_place" ] && [ "${6:-1}" -le 1 ] || overwrite
take_after "$new" "$3" "$4"
sync -- "$new" 2>/dev/null
commit ln
# Given the file's name, mv would follow a link to a folder.
if ! failure=$(exec mv -f -- "$new" . 2>&1); then
  case $failure in *busy*) overwrite ;; *) fail "$failure" ;; esac
fi
[ -z "$kept" ] || rm -f -- "$kept"
sync -- . 2>/dev/null || true
