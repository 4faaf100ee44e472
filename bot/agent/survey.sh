# One line of facts about the host, for the model's prompt.
system=$(sed -n 's/^PRETTY_NAME="*\([^"]*\).*/\1/p' /etc/os-release 2>/dev/null)
printf '%s; user %s, home %s' "${system:-$(uname -sr)}" "$(id -un)" "$HOME"
[ -d /run/systemd/system ] && printf '; systemd' || printf '; no systemd'
printf '; has:'
PATH="$PATH:/usr/sbin:/sbin"
for p in sudo apt-get dnf apk brew docker kubectl nginx apache2 httpd psql mysql ufw nft certbot git python3 curl; do
  command -v $p >/dev/null && printf ' %s' $p
done
df -P 2>/dev/null | awk 'NR > 1 && $5 + 0 >= 90 && $1 !~ /loop/ { printf "; %s is %s full", $6, $5 }'
systemctl --failed --no-legend --plain 2>/dev/null | awk '$1 ~ /[.]/ { printf "; %s has failed", $1 }'
{ ss -ltn || netstat -an; } 2>/dev/null | awk '/LISTEN/ && $4 ~ /[:.][0-9]+$/ {
  port = $4; sub(/.*[:.]/, "", port); print port, ($4 ~ /^(127[.]|.?::1[^0-9a-f])/ ? "(lo)" : "") }' |
  LC_ALL=C sort -k1,1n -k2 |
  awk '!seen[$1]++ && ++n <= 13 { printf "%s %s", (n > 1 ? "" : "; listens on TCP"), (n > 12 ? "..." : $1 $2) }'
