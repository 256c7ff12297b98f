# Shared by the black-box tests of the command. Each takes the command's path, and runs in a scratch folder.
set -u
command=$1
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
plane=$root/examples/models/plane.json
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/my tést" && cd "$scratch/my tést" || exit 1
export OMP_NUM_THREADS=1 LC_ALL=C XDG_CACHE_HOME=$scratch/cache
failures=0

chardiff() { "$command" "$@"; }

failed() {
  echo "FAILED at line ${BASH_LINENO[${#BASH_LINENO[@]} - 2]}: $*"
  failures=$((failures + 1))
}

check() { "$@" || failed "$*"; }
not() { ! "$@"; }

# Runs the command, which must succeed, and keeps its report.
ok() { report=$(chardiff "$@" --json) || failed "chardiff $*"; }

# The value of a key in the last report.
field() { sed -nE "s/.*\"$1\":(\"[^\"]*\"|[^,}]*).*/\1/p" <<<"$report"; }

below() { awk -v a="$1" -v b="$2" 'BEGIN { exit !(a != "" && b != "" && a + 0 < b + 0) }'; }

folder_state() { find . -type f -exec cksum {} + | sort; }

# refused WORDS ARGUMENTS...: the command fails with one line that holds the words, and changes no file.
refused() {
  local words=$1 before message status
  shift
  before=$(folder_state)
  message=$(chardiff "$@" 2>&1)
  status=$?
  [[ $status == [12] && $message == "chardiff: "*"$words"* && $message != *$'\n'* ]] ||
    failed "chardiff $*: status $status, message '$message', expected '$words'"
  [[ $(folder_state) == "$before" ]] || failed "chardiff $*: files changed"
}

# The numbers in a .npy that the command wrote, one on each line.
values() { tail -c +129 "$1" | od -An -v -tf4 | tr -s ' ' '\n' | grep .; }

# close TOLERANCE A.npy B.npy: the root mean square of the differences is within the tolerance.
close() {
  paste <(values "$2") <(values "$3") | awk -v most="$1" -v what="$2 and $3" '
    NF != 2 { uneven = 1 }
    { sum += ($1 - $2) ^ 2 }
    END { if (uneven || !NR) exit 1; print what, "differ by", sqrt(sum / NR); exit !(sqrt(sum / NR) <= most + 0) }'
}

# patched FROM TO OFFSET BYTES: a copy of a file with some bytes replaced.
patched() {
  cp "$1" "$2"
  printf %b "$4" | dd of="$2" bs=1 seek="$3" conv=notrunc 2>/dev/null
}

nan='\x00\x00\xc0\x7f'

finish() { exit $((failures > 0)); }
