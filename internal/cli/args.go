package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
)

// flagName returns the name in "--name", "-name" or "--name=value", or "" for an argument that is no flag.
func flagName(arg string) (name string, hasValue bool) {
	if len(arg) < 2 || arg[0] != '-' {
		return "", false
	}
	name, _, hasValue = strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	return name, hasValue
}

func withHelp(flags []cli.Flag) []cli.Flag {
	return append(slices.Clone(flags), cli.HelpFlag, cli.VersionFlag)
}

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, flag := range withHelp(flags) {
		if slices.Contains(flag.Names(), strings.ReplaceAll(name, "_", "-")) { // torchrun takes both
			return flag
		}
	}
	return nil
}

// unknownFlag suggests one of the flags or of the other names.
func unknownFlag(arg string, flags []cli.Flag, names ...string) error {
	name, _ := flagName(arg)
	if err := cluster.CheckFlag(name); err != nil {
		return err
	}
	for _, flag := range withHelp(flags) {
		names = append(names, flag.Names()[0])
	}
	if closest := failure.Closest(name, names); closest != "" {
		return failure.Usagef("unknown flag --%s; did you mean --%s?", name, closest)
	}
	return failure.Usagef("unknown flag %s; see --help (a workload's parameters follow its name)", arg)
}

// takeFlag returns the flag at the start of args, with its value if that is a separate argument.
// The flag is respelt with its first name, since urfave/cli refuses two spellings in one line.
func takeFlag(args []string, flags []cli.Flag) (taken, rest []string, err error) {
	name, hasValue := flagName(args[0])
	flag := findFlag(flags, name)
	if flag == nil {
		return nil, nil, unknownFlag(args[0], flags)
	}
	spelt := "--" + flag.Names()[0] + strings.TrimPrefix(strings.TrimLeft(args[0], "-"), name)
	if _, isSwitch := flag.(*cli.BoolFlag); isSwitch || hasValue {
		return []string{spelt}, args[1:], nil
	}
	if len(args) < 2 {
		return nil, nil, failure.Usagef("%s needs a value", args[0])
	}
	return []string{spelt, args[1]}, args[2:], nil
}

// splitAtWord parts the leading flags from the first word and all after it. forced says that "--" came first.
func splitAtWord(args []string, known []cli.Flag) (flags, rest []string, forced bool, err error) {
	for len(args) > 0 && args[0] != "--" && len(args[0]) > 1 && args[0][0] == '-' {
		var taken []string
		if taken, args, err = takeFlag(args, known); err != nil {
			return nil, nil, false, err
		}
		flags = append(flags, taken...)
	}
	if len(args) > 0 && args[0] == "--" {
		return flags, args[1:], true, nil
	}
	return flags, args, false, nil
}

// flagsFirst moves the flags before the words, where urfave/cli wants them. The words keep the user's "--".
func flagsFirst(args []string, known []cli.Flag) ([]string, error) {
	var flags, words []string
	for len(args) > 0 {
		leading, rest, forced, err := splitAtWord(args, known)
		if err != nil {
			return nil, err
		}
		if flags = append(flags, leading...); forced {
			words, args = slices.Concat(words, []string{"--"}, rest), nil
		} else {
			words, args = append(words, rest[:min(1, len(rest))]...), rest[min(1, len(rest)):]
		}
	}
	return slices.Concat(flags, []string{"--"}, words), nil
}
