# shellcheck shell=bash
# Completion for sidelight. Everything comes from the binary's own --help.

# _sidelight_values OPTION: the names that the help on standard input lists under that option.
_sidelight_values() {
	awk -v option="$1" '
		/^ +-/ { inside = $1 == option "," || $1 == option || $2 == option }
		inside && /^        [a-z]/ { print $1 }'
}

_sidelight() {
	local program=${1/#\~/$HOME} word=$2 before=$3 words help
	if ((COMP_CWORD == 1)); then
		words=$("$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
		words+=' --help --version'
	else
		help=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null)
		if [[ $word == -* ]]; then
			words=$(sed -nE 's/^ +(-.*)/\1/p; s/^([uU]sage:| +) sidelight//p' <<<"$help" | sed 's/  .*//' |
				grep -oE -- '--[a-z][a-z-]*')
		else
			words=$(_sidelight_values "$before" <<<"$help")
		fi
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

complete -o default -F _sidelight sidelight
