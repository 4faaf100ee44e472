# A rollback timer as a systemd unit, which outlives logout and reboot. All of this runs as root, after timer.sh.
# It takes $name, $seconds, and $reboot: how long the host may take to go down, if the guarded step is a reboot.
# There is no `daemon-reload`, which would also load whatever else has been edited.

home=/var/lib/$name unit=/etc/systemd/system/$name.service wanted=/etc/systemd/system/multi-user.target.wants
boot=$(cat /proc/sys/kernel/random/boot_id)

# Once the run's folder is gone, anyone can make another by its name.
identity() { pwd -P && stat -c '%u %a' ..; }

remove_unit() { rm -rf "$wanted/$name.service" "$unit" "$home"; }

# The account's name is $1, and its commands come as input.
install_unit() {
  umask 022
  mkdir -m 700 "$home" || return
  cat >"$home/commands" && cp "$0" "$home/timer" && echo "$boot $1" >"$home/armed" &&
    (cd "$t" && identity) >"$home/folder" &&
    printf '%s\n' '[Unit]' "Description=planbot's rollback timer" \
      'After=network-online.target ssh.service sshd.service' \
      '[Service]' "ExecStart=/bin/sh $home/timer serve" KillMode=process IgnoreSIGPIPE=no >"$unit" &&
    mkdir -p "$wanted" && ln -s "$unit" "$wanted/" && sync "$home"/* "$unit" "$wanted" &&
    systemctl start --job-mode=ignore-dependencies "$name.service" || { remove_unit; false; }
}

take_back() { runuser -u "$account" -- sh -s <"$home/commands"; }

serve() {
  cd "$t" && [ "$(identity)" = "$(cat "$home/folder")" ] || { remove_unit; exit; }
  t=. held=$reboot; read -r armed_in account <"$home/armed"
  [ "$boot" = "$armed_in" ] || held=0
  if [ ! -L verdict ]; then
    rm -f files
    # KillMode=process spares a daemon that an undo command starts. So a shutdown ends the countdown from here.
    trap 'trap - TERM; kill 0' TERM
    tick "$seconds" "$held" & wait $!
  elif has_fired && [ ! -s exit ]; then  # it was cut off, and no command may run twice
    : >commands; echo go | sh restore >>log 2>&1; echo 1 >files; echo 1 >exit
  fi
  remove_unit
  ! has_fired || chown -Rh "$account" "../${d##*/}"  # or the account couldn't remove what `seal` made
  if has_fired && [ "$reboot" != 0 ] && [ "$boot" != "$armed_in" ]; then
    echo 'Rebooting again, to load the restored files.' >>log; systemctl --no-block reboot
  fi
  rm -f unit
}
