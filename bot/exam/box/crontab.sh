#!/bin/sh
# Keeps the account's table where cron would.
table=/var/spool/cron/crontabs/deploy
[ "$1" != -u ] || shift 2
case $1 in
  -l) cat $table 2>/dev/null || { echo "no crontab for deploy" >&2; exit 1; } ;;
  -r) rm $table ;;
  -e) echo "crontab: no terminal" >&2; exit 1 ;;
  *) new=$(cat -- "${1:--}") && mkdir -p ${table%/*} && printf '%s\n' "$new" >$table ;;
esac
