# Turns the output of --help into a manual page, so that the two cannot disagree.
# Variables: page, summary, version, docs (where the Markdown pages are) and others (more pages).

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return "\\&" text
}

# Splits a line at its first run of spaces into `term` and `meaning`.
function split_columns(line) {
	sub(/^ +/, "", line)
	term = line
	meaning = ""
	if (match(line, /  +/) || (line !~ /^-/ && match(line, / /))) {
		term = substr(line, 1, RSTART - 1)
		meaning = substr(line, RSTART + RLENGTH)
	}
}

function enter(wanted) {
	if (state == "values" && wanted != "values")
		print ".RE"
	if (state != "values" && wanted == "values")
		print ".RS"
	if (state != "text" && wanted == "text")
		print ".PP"
	state = wanted
}

BEGIN {
	print ".TH " toupper(page) " 1 \"\" \"Sidelight " version "\" \"Sidelight Manual\""
	print ".nh\n.ad l\n.SH NAME\n" page " \\- " summary
}

/^[uU]sage: / {
	print ".SH SYNOPSIS"
	do
		print roff(substr($0, 8)) "\n.br"
	while ((getline) > 0 && $0 != "")
	print ".SH DESCRIPTION"
	state = "text"
	described = 1
	next
}

!described { next }
/^$/ { enter(""); next }
/^[^ ]/ { enter("text"); print roff($0); next }

# A description that goes on from the line before.
/^            / {
	sub(/^ +/, "")
	print roff($0)
	next
}

{
	enter($0 ~ /^        [^ -]/ ? "values" : "terms")
	split_columns($0)
	print ".TP\n\\fB" roff(term) "\\fR\n" roff(meaning)
}

END {
	enter("")
	print ".SH SEE ALSO"
	count = split(others, names, " ")
	for (i = 1; i <= count; i++)
		print ".BR " names[i] " (1)" (i < count ? "," : "")
	print ".PP\nThe full manual is in " roff(docs) "."
}
