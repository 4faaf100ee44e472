# What a rollback timer saves and puts back. scope.toml names the functions for settings.

# Saves, says that it is armed, and restores on the word. It runs in the timer's folder.
# Settings come after the plan's commands, which may take a rule out or load the same bad rules again. They don't wait
# for long, since a command may need the network.
stand_by() {
  PATH=$PATH:/usr/sbin:/sbin failed=0
  save
  [ ! -e unit ] || sync restore ../saved-* 2>/dev/null
  : >armed
  read -r _ || exit 0
  restore_files; : >restored
  wait_for 10 test -e commands
  [ -e commands ] || { restore_settings; wait_for 600 test -e commands; }
  restore_settings
  exit $failed
}

save_setting() { [ -e "$1" ] || { eval "$2" >"$1.new" && mv "$1.new" "$1"; }; }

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

# nft can't load what iptables wrote, or else loads it so that iptables can't read it. Such tables go as comments, in
# iptables' own words. A table with an owner is out of everyone else's reach.
save_nft() {
  tables=$(nft list tables) || return
  rules=$(echo flush ruleset; printf '%s\n' "$tables" | while read -r _ family name; do
    [ -n "$name" ] || continue
    table=$(nft list table "$family" "$name" 2>&1) || { echo "$table" >&2; exit 1; }
    case $table in
      (*"flags owner"*) continue;;
      (*"managed by iptables-nft"*)
        "${family}tables-nft-save" -t "$name" 2>/dev/null | sed "s/^/#$family /" | grep -A 999999 "^#$family \*" && continue;;
    esac
    printf '%s\n' "$table"
  done) && printf '%s\n' "$rules" | nft --check -f - && printf '%s\n' "$rules"
}

restore_nft() {
  rules=$(cat)
  printf '%s\n' "$rules" | nft -f - || return
  for family in ip ip6; do
    own=$(printf '%s\n' "$rules" | sed -n "s/^#$family //p")
    [ -z "$own" ] || printf '%s\n' "$own" | "${family}tables-nft-restore" || return
  done
}

# $1 is iptables or ip6tables.
save_iptables() { "$1" -S >/dev/null && "$1-save" -t filter && "$1-save"; }

# A table that was not in use before is emptied.
restore_iptables() {
  rules=$(cat)
  for name in $("$1-save" | sed -n 's/^\*//p'); do
    case $rules in *"*$name"*) ;; *) rules=$(printf '%s\n*%s\nCOMMIT' "$rules" "$name");; esac
  done
  printf '%s\n' "$rules" | "$1-restore"
}

# A link that goes down loses its routes and IPv6 addresses. This prints arguments for `ip` that bring back those
# which neither the kernel nor a routing daemon will. A gateway's own route comes before the routes through it.
save_links() {
  links=$(ip -o link show up) || return
  printf '%s\n' "$links" | awk -F '[:@] *' '$2 !~ /^veth/ { print "link set dev", $2, "up" }'
  ip -o -6 address show scope global | awk '!/dynamic/ { print "address replace", $4, "dev", $2, "nodad" }'
  for family in 4 6; do
    ip -o -$family route show table all | tr '\\' ' ' | sed -E 's/ (linkdown|dead|expires [^ ]*)//g' |
      awk -v start="-$family route replace " '/ proto / && !/ proto (static|dhcp) / { next }
        / via / { last = last start $0 "\n"; next } { print start $0 } END { printf "%s", last }'
  done
}

restore_links() (
  set -f; status=0
  while read -r words; do ip $words || status=1; done
  exit $status
)
