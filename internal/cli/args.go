package cli

// This file sorts a command line into flags and words, before urfave/cli parses the flags.

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
)

// endOfFlags says that all that follows is a word, even if it begins with a hyphen.
const endOfFlags = "--"

// isFlag reports whether the argument looks like a flag. A lone "-" is a word: standard input.
func isFlag(arg string) bool {
	return len(arg) > 1 && arg[0] == '-' && arg != endOfFlags
}

// flagName returns the name in "--name", "-name" or "--name=value", or "" if the argument is no flag.
func flagName(arg string) (name string, hasValue bool) {
	if !isFlag(arg) {
		return "", false
	}

	name, _, hasValue = strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")

	return name, hasValue
}

// withHelp adds the flags that urfave/cli adds by itself.
func withHelp(flags []cli.Flag) []cli.Flag {
	return append(slices.Clone(flags), cli.HelpFlag, cli.VersionFlag)
}

// findFlag returns the flag of that name or alias, or nil. As in torchrun, underscores count as hyphens.
func findFlag(flags []cli.Flag, name string) cli.Flag {
	name = strings.ReplaceAll(name, "_", "-")

	for _, flag := range withHelp(flags) {
		if slices.Contains(namesOf(flag), name) {
			return flag
		}
	}

	return nil
}

// unknownFlag returns the error for an argument that is none of the flags. It suggests the closest
// of them, or of the other names.
func unknownFlag(arg string, flags []cli.Flag, otherNames ...string) error {
	name, _ := flagName(arg)

	known := slices.Clone(otherNames)
	for _, flag := range withHelp(flags) {
		known = append(known, mainName(flag))
	}

	if closest := suggest.Closest(name, known); closest != "" {
		return failure.Usagef("unknown flag --%s; did you mean --%s?", name, closest)
	}

	return failure.Usagef("unknown flag %s; see --help (a workload's parameters follow its name)", arg)
}

// takeFlag removes the flag at the start of args, with its value if that is a separate argument.
// It respells the flag with its main name, since urfave/cli refuses two spellings in one line.
func takeFlag(args []string, flags []cli.Flag) (taken, rest []string, err error) {
	if option, isMpiruns := findMpirunOption(args, flags); isMpiruns {
		return option.take(args)
	}

	arg, err := expandShorthand(args[0], flags)
	if err != nil {
		return nil, nil, err
	}

	name, hasValue := flagName(arg)

	flag := findFlag(flags, name)
	if flag == nil {
		return nil, nil, unknownFlag(arg, flags)
	}

	respelt := "--" + mainName(flag)

	switch {
	case hasValue:
		_, value, _ := strings.Cut(arg, "=")

		return []string{respelt + "=" + value}, args[1:], nil
	case !takesValue(flag):
		return []string{respelt}, args[1:], nil
	case isBareSwitchAxis(flag, args[1:]):
		return []string{respelt + "=true"}, args[1:], nil
	case len(args) < 2:
		return nil, nil, failure.Usagef("%s needs a value", args[0])
	default:
		return []string{respelt, args[1]}, args[2:], nil
	}
}

// splitAtWord separates the leading flags from the first word and all that follows it.
// afterDashes says that a "--" stood between them.
func splitAtWord(args []string, known []cli.Flag) (flags, rest []string, afterDashes bool, err error) {
	for len(args) > 0 && isFlag(args[0]) {
		var taken []string

		taken, args, err = takeFlag(args, known)
		if err != nil {
			return nil, nil, false, err
		}

		flags = append(flags, taken...)
	}

	if len(args) > 0 && args[0] == endOfFlags {
		return flags, args[1:], true, nil
	}

	return flags, args, false, nil
}

// flagsFirst moves a command's flags before its words, where urfave/cli wants them. A "--" of the
// user's stays among the words, since `gorun sweep` takes a program after it.
func flagsFirst(args []string, known []cli.Flag) ([]string, error) {
	var flags, words []string

	for len(args) > 0 && args[0] != endOfFlags {
		if !isFlag(args[0]) {
			words = append(words, args[0])
			args = args[1:]

			continue
		}

		taken, rest, err := takeFlag(args, known)
		if err != nil {
			return nil, err
		}

		flags = append(flags, taken...)
		args = rest
	}

	return slices.Concat(flags, []string{endOfFlags}, words, args), nil
}
