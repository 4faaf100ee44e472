# Prints a line that starts with the SHA-256 of standard input.
digest() {
  for program in 'openssl dgst -sha256 -r' sha256sum 'shasum -a 256' sha256; do  # the fastest first
    if $program </dev/null >/dev/null 2>&1; then $program; return; fi
  done
  echo "There is no sha256sum to verify it with" >&2; return 1
}
