package cli

// torchrun parses its flags with Python's argparse, so job scripts use argparse's shorthands. This
// file accepts them, for torchrun's flags only: gorun's own can then grow without breaking a script.

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
)

// expandShorthand rewrites "-t3" as "-t=3", and "--nnode=2" as "--nnodes=2". It returns any other
// argument as it is.
func expandShorthand(arg string, flags []cli.Flag) (string, error) {
	name, hasValue := flagName(arg)
	if name == "" || findFlag(flags, name) != nil {
		return arg, nil
	}

	if !strings.HasPrefix(arg, "--") {
		return expandAttachedValue(arg, flags), nil
	}

	matches := abbreviatedBy(name, flags)

	switch {
	case len(matches) == 0:
		return arg, nil
	case len(matches) > 1:
		return "", failure.Usagef("--%s is ambiguous: it may mean %s", name, strings.Join(matches, " or "))
	case hasValue:
		return matches[0] + arg[strings.IndexByte(arg, '='):], nil
	default:
		return matches[0], nil
	}
}

// expandAttachedValue separates a one-letter flag from a value that begins with a digit.
func expandAttachedValue(arg string, flags []cli.Flag) string {
	letter, value := arg[1:2], arg[2:]
	flag := findFlag(flags, letter)
	isNumeric := value != "" && value[0] >= '0' && value[0] <= '9'

	if flag == nil || !takesValue(flag) || !isNumeric {
		return arg
	}

	return "-" + letter + "=" + value
}

// abbreviatedBy returns those of torchrun's flags that begin with the prefix, with their dashes.
func abbreviatedBy(prefix string, flags []cli.Flag) []string {
	prefix = strings.ReplaceAll(prefix, "_", "-")
	hasPrefix := func(name string) bool { return strings.HasPrefix(name, prefix) }

	var matches []string

	for _, flag := range flags {
		if isTorchruns(flag) && slices.ContainsFunc(namesOf(flag), hasPrefix) {
			matches = append(matches, "--"+mainName(flag))
		}
	}

	return matches
}

// isTorchruns reports whether the flag was declared with [fromPET].
func isTorchruns(flag cli.Flag) bool {
	return len(flag.(cli.DocGenerationFlag).GetEnvVars()) > 0
}
