# shellcheck shell=bash
# Completes commands, options and their choices, and the functions of the program that the line
# names with -x, -p or after --.

_dwarftap_offer() {
	mapfile -t COMPREPLY < <(compgen "$@")
}

_dwarftap_functions() {
	local prefix=$1 index target=()
	for ((index = 2; index < ${#COMP_WORDS[@]} - 1; index++)); do
		case ${COMP_WORDS[index]} in
		-x | --exec | -p | --pid | --debug-dir) target+=("${COMP_WORDS[@]:index:2}") ;;
		--)
			target+=("${COMP_WORDS[@]:index:2}")
			break
			;;
		esac
	done
	mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" funcs "$prefix*" "${target[@]}" 2>/dev/null)
}

_dwarftap() {
	local current=${COMP_WORDS[COMP_CWORD]#[\'\"]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local command=${COMP_WORDS[1]} words argument index
	COMPREPLY=()

	if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		_dwarftap_offer -W "$("${COMP_WORDS[0]}" help --words | cut -f1)" -- "$current"
		return
	fi
	for ((index = 2; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			((index + 1 == COMP_CWORD)) && _dwarftap_offer -c -- "$current"
			return
		fi
	done

	words=$("${COMP_WORDS[0]}" help --words "$command" 2>/dev/null)
	argument=$(awk -F '\t' -v option="$previous" '$1 == option { print $2 }' <<<"$words")
	case ${argument:--} in
	-)
		if [[ $current == -* ]]; then
			_dwarftap_offer -W "$(cut -f1 <<<"$words")" -- "$current"
		elif [[ $command =~ ^(trace|record|funcs|lines|vars|probe)$ ]]; then
			_dwarftap_functions "$current"
		fi
		;;
	*\|*) _dwarftap_offer -W "${argument//|/ }" -- "$current" ;;
	PID*) _dwarftap_offer -W "$(cd /proc && echo [0-9]*)" -- "$current" ;;
	USER) _dwarftap_offer -u -- "$current" ;;
	FUNC | PROBE) _dwarftap_functions "$current" ;;
	esac
}

# Where nothing is offered, the shell completes a file's name.
complete -o default -F _dwarftap dwarftap
