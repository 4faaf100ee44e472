# The live processes in the session of $leader or in $known, and all that they started.
# A process group is not enough: `timeout`, `setsid` and job control all leave it.
# Parents come first: a shell that saw its child die before its own signal came would go on to its next line.
family() {
  if [ -r /proc/self/stat ]; then
    cat /proc/[0-9]*/stat | awk '{ id = $1; sub(/.*\) /, ""); print id, $2, $4, $1 }'
  else
    ps -A -o pid= -o ppid= -o pgid= -o stat=
  fi | awk -v leader="$leader" -v known="$known" '
    $4 !~ /^Z/ { parent[$1] = $2; if ($1 == leader || $3 == leader || index(" " known " ", " " $1 " ")) ours[$1] = 1 }
    END {
      do { more = 0; for (id in parent) if (!(id in ours) && (parent[id] in ours)) more = ours[id] = 1 } while (more)
      do {
        above = found; found = ""
        for (id in ours) if (above == "" ? !(parent[id] in ours) : index(" " above, " " parent[id] " ")) found = found id " "
        printf "%s", found
      } while (found != "")
    }'
}
