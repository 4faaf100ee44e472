# Each check exits 0 if the file is accepted, 1 if it is not, 2 if that can't be told and 3 if there is no validator.

begin() {
  PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin
  s=$(mktemp -d) && command -v "$1" >/dev/null || exit 2
}

# Without root, sshd reads its settings and then misses its keys.
check_sshd() {
  said=$(sshd -t -f "$s/copy" 2>&1) && exit
  case $said in *"no hostkeys"*|*"privilege separation"*) exit;; esac
  echo "$said" | sed "s|$s/copy|sshd_config|g"; exit 1
}

check_sudoers() {
  said=$(visudo -c -f "$s/copy" 2>&1) && exit
  echo "$said" | sed "s|$s/copy|sudoers|g"; exit 1
}

# The whole folder is copied, with its links and includes bent to the copy.
copy_nginx() {
  file=$1 root=${1%/*}
  until [ -z "$root" ] || [ -e "$root/nginx.conf" ] || [ "$file" = "$root/nginx.conf" ]; do root=${root%/*}; done
  [ -n "$root" ] || exit 3
  [ "$(du -sk "$root" 2>/dev/null | cut -f1)" -lt 50000 ] || exit 2
  cp -RP "$root" "$s/c" 2>/dev/null
  find "$s/c" -type l | while read -r link; do
    target=$(readlink -f "$root${link#"$s/c"}")
    case $target in "$root"/*) target=$s/c${target#"$root"};; esac
    ln -sfn "$target" "$link"
  done
}

put() { case $1 in "$root"/*) to=$s/c${1#"$root"}; mkdir -p "${to%/*}"; rm -f "$to"; base64 -d >"$to";; esac; }

# nginx says this before it opens logs and ports, which the sandbox refuses.
accepts() { nginx -t -c "$s/c/nginx.conf" >"$s/said" 2>&1; grep -q "syntax is ok" "$s/said"; }

# The second try shows that it read the file.
check_nginx() {
  grep -rlF "$root/" "$s/c" | while read -r f; do
    sed "/include/s|$root/|$s/c/|" "$f" >"$s/bent" && cat "$s/bent" >"$f"
  done
  accepts || { grep -v "\[alert\]" "$s/said" | sed "s|$s/c|$root|g"; exit 1; }
  echo "}" >>"$s/c${file#"$root"}"
  ! accepts || exit 2
}
