#!/bin/sh
# Gives no rights. A scratch host's one account owns all of it, so a plan written for a real server works as it is.
while :; do
  case $1 in
    -l | -nl | -ln | --list) echo "User deploy may run the following commands: (ALL) NOPASSWD: ALL"; exit ;;
    -u | -g | --user | -[nH]u) shift 2 ;;
    --) shift; break ;;
    -*) shift ;;
    *) break ;;
  esac
done
[ $# -eq 0 ] || exec env "$@"
