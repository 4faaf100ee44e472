# For each path: its mode in hex, size, owner, group and time; its name; a link's target. GNU's stat, else BSD's.
if stat -c %f / >/dev/null 2>&1; then facts() { stat -c '%f %s %u %g %Y' -- "$@"; }
else facts() { stat -f '%Xp %z %u %g %m' -- "$@"; }; fi
describe() {
  facts "$@" || exit
  for path; do printf '\0%s\0' "$path"; [ ! -h "$path" ] || readlink -n -- "$path"; done
}
