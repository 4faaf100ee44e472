# A plan's command: sh step.sh SLUG EDITION STEP do|undo. Files beside it hold it up or make it fail.
here=${0%/*} words="$$ $*"
note() { date "+%s.%N $1 $words" >>"$here/log"; }
trap 'note cut; exit 143' TERM
note began
while [ -e "$here/hold-$3" ]; do sleep 0.02; done
if [ -e "$here/fail-$3" ]; then note failed; exit 3; fi
note ok
