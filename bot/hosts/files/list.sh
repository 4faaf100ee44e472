# Describes what the folder $1 holds. It follows describe.sh.
ls -- "$1/." >/dev/null && cd -- "$1" || exit
set --
for path in * .[!.]* ..?*; do if [ -e "$path" ] || [ -h "$path" ]; then set -- "$@" "$path"; fi; done
[ $# -eq 0 ] || describe "$@"
