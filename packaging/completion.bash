# shellcheck shell=bash
# Commands, flags and operands come from --help, so this fits whichever version is installed.

# Offers the lines of its input. compgen -W would expand them, and names can hold $(...).
_xdplimit_offer() {
	local word
	while IFS= read -r word; do
		[[ $word && $word == "$cur"* ]] && printf -v word %q "$word" && COMPREPLY+=("$word")
	done
}

_xdplimit_paths() {
	compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(compgen "$1" -- "$cur")
}

# Completes what --help calls by this name.
_xdplimit_value() {
	local interface=${operands[0]-}
	case $1 in
	FILE) _xdplimit_paths -f ;;
	DIR) _xdplimit_paths -d ;;
	IF) _xdplimit_offer < <(sed -n 's/^ *\([^ :]*\):.*/\1/p' /proc/net/dev) ;;
	'IF|FILE') _xdplimit_value FILE; _xdplimit_value IF ;;
	LIMIT) _xdplimit_offer < <(command ls "$root/${interface//./:}/limits" 2>/dev/null) ;;
	ID) _xdplimit_offer < <("$program" attacks "$interface" "${store[@]}" 2>/dev/null |
		awk '$1 ~ /^[0-9]+$/ { print $1 }') ;;
	*'|'*) _xdplimit_offer <<<"${1//|/$'\n'}" ;;
	esac
}

# Prints the rest of a flag's line of help, if it takes a value: "MODE   auto (default), ...".
_xdplimit_takes() {
	[[ $help =~ \ "$1"(,\ --[a-z-]+)?\ ([A-Z]+\ [^$'\n']*) ]] && echo "${BASH_REMATCH[2]}"
}

_xdplimit_flag_value() {
	local name text
	read -r name text <<<"$1"
	if [[ $text == *' (default),'* ]]; then
		_xdplimit_offer < <(sed -E 's/ \(default\)//; s/(,| or) /\n/g' <<<"$text")
	else
		_xdplimit_value "$name"
	fi
}

_xdplimit_operand() {
	local names usage=${help%%' [OPTION]'*} place=${#operands[@]}
	read -ra names <<<"${usage//[][]/}"
	names=("${names[@]:3}")
	if ((place < ${#names[@]})); then
		_xdplimit_value "${names[place]%...}"
	elif [[ ${names[-1]} == *... ]]; then
		_xdplimit_value "${names[-1]%...}"
	fi
}

_xdplimit() {
	local cur=${COMP_WORDS[COMP_CWORD]} root=${XDPLIMIT_PIN_ROOT:-/sys/fs/bpf/xdplimit}
	local help word flag='' takes='' operands=() program=$1 store=()
	# An ordinary user's PATH lacks sbin, and the command may follow sudo.
	local PATH=$PATH:/usr/local/sbin:/usr/sbin
	COMPREPLY=()

	if ((COMP_CWORD == 1)); then
		_xdplimit_offer < <("$1" --help 2>/dev/null | sed -n 's/^  \([a-z]*\) .*/\1/p')
		[[ $cur == -* ]] && _xdplimit_offer <<<$'--help\n--version'
		return 0
	fi
	help=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null) || return 0
	[[ $help == *' [OPTION]'* ]] || return 0

	# Bash splits --flag=value into three words.
	[[ $cur == = ]] && cur=''
	for word in "${COMP_WORDS[@]:2:COMP_CWORD-2}"; do
		if [[ $word == = ]]; then
			continue
		elif [[ $takes ]]; then
			[[ $flag == --pin-root ]] && root=$word
			[[ $flag == --state-dir ]] && store=(--state-dir "$word")
			takes=''
		elif [[ $word == -?* ]]; then
			flag=$word takes=$(_xdplimit_takes "$word")
		else
			operands+=("$word")
		fi
	done

	if [[ $takes ]]; then
		_xdplimit_flag_value "$takes"
	elif [[ $cur == -* ]]; then
		_xdplimit_offer < <(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
	else
		_xdplimit_operand
	fi
	return 0
}

complete -F _xdplimit xdplimit
