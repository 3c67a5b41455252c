#!/bin/sh
# manuals.sh SIDELIGHT DIRECTORY DOCS: writes sidelight.1, and a manual page for each command.
set -eu
sidelight=$1 directory=$2 docs=$3
version=$("$sidelight" --version)
commands=$("$sidelight" --help | grep '^  [a-z]')

# page NAME SUMMARY OTHER_PAGES, from the help on standard input.
page() {
	awk -v page="$1" -v summary="$2" -v others="$3" -v version="${version#* }" -v docs="$docs" \
		-f "$(dirname "$0")/manual.awk" >"$directory/$1.1"
}

rm -rf "$directory"
mkdir -p "$directory"
echo "$commands" | while read -r name summary; do
	"$sidelight" help "$name" | page "sidelight-$name" "$summary" sidelight
done
"$sidelight" --help | page sidelight "show why a GPU job is slow, hung or dead" \
	"$(echo "$commands" | awk '{ printf "sidelight-%s ", $1 }')"
