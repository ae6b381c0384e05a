# Stores standard input as a file, which appears whole or not at all.
target=$1 name=$2 size=$3 mode=$4 force=$5 accessed=$6 modified=$7
PATH=$PATH:/usr/bin:/bin

fail() {
  printf 'sbcast: error: %s: %s\n' "$SLURMD_NODENAME" "$1" >&2
  exit 1
}
exists() { fail "$target exists; replace it with --force"; }

[ -d "$target" ] && target=${target%/}/$name
[ "$force" = false ] && { [ -e "$target" ] || [ -L "$target" ]; } && exists
part=$(mktemp "${target%/*}/.sbcast.XXXXXX" 2>/dev/null) || fail "cannot write to the folder of $target; check that it is on this node"
trap 'rm -f "$part"' EXIT
trap 'exit 1' HUP INT TERM

cat >"$part" && [ "$(wc -c <"$part")" -eq "$size" ] || fail "only part of $target arrived; check the disk, and that the source did not change"
if [ -n "$modified" ]; then
  touch -a -d "$accessed" "$part" && touch -m -d "$modified" "$part" || fail "cannot set the times of $target"
fi
chmod "$mode" "$part" || fail "cannot set the mode of $target"

if [ "$force" = true ]; then
  mv -fT "$part" "$target" || fail "cannot replace $target"
else
  mv -nT "$part" "$target" 2>/dev/null
  [ ! -e "$part" ] || exists
fi
