package cli

// This file declares flags and reads their values. Numbers are string flags that package units
// parses, because urfave/cli would read 010 as eight.
//
// Help, the man page and completion all come from a flag's usage text. The word in backquotes names
// the value, and a list after a colon, as in "`KIND` of device: auto, cuda or cpu", gives its choices.

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/job/interpose"
)

// The headings under which several commands' help groups flags.
const (
	jobFlags      = "Job"
	workloadFlags = "Measuring a workload"
	outputFlags   = "Output"
)

// text declares a flag that takes one value.
func text(category, name, defaultValue, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, Value: defaultValue, Usage: usage, Aliases: aliases}
}

// repeated declares a flag that may be given several times.
func repeated(category, name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage, Aliases: aliases, KeepSpace: true}
}

// toggle declares a flag that takes no value.
func toggle(category, name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

// parsedFlag is a flag that remembers its names, and has no place in the help.
type parsedFlag struct {
	cli.Flag

	names []string
}

func (f parsedFlag) Names() []string { return f.names }

// parsedRepeatedFlag also keeps the method by which urfave/cli tells it not to split its values at commas.
type parsedRepeatedFlag struct {
	*cli.StringSliceFlag

	names []string
}

func (f parsedRepeatedFlag) Names() []string { return f.names }

func (parsedRepeatedFlag) GetCategory() string { return "" }

// forParsingOnly spares urfave/cli work that took a tenth of a small job's time. It formats the help of each flag that
// has a category. And for each flag it asks all the others for their names, which runs a regular expression.
func forParsingOnly(flags []cli.Flag) []cli.Flag {
	parsed := make([]cli.Flag, len(flags))

	for i, flag := range flags {
		if repeated, isRepeated := flag.(*cli.StringSliceFlag); isRepeated {
			parsed[i] = parsedRepeatedFlag{StringSliceFlag: repeated, names: namesOf(flag)}
		} else {
			parsed[i] = parsedFlag{Flag: flag, names: namesOf(flag)}
		}
	}

	return parsed
}

// namesOf returns a flag's name and aliases. Its Names method says the same, but runs a regular expression on each.
func namesOf(flag cli.Flag) []string {
	switch flag := flag.(type) {
	case *cli.StringFlag:
		return append([]string{flag.Name}, flag.Aliases...)
	case *cli.BoolFlag:
		return append([]string{flag.Name}, flag.Aliases...)
	default:
		return flag.Names()
	}
}

// mainName returns the name that a flag was declared with, as opposed to an alias.
func mainName(flag cli.Flag) string {
	return namesOf(flag)[0]
}

func takesValue(flag cli.Flag) bool {
	return flag.(cli.DocGenerationFlag).TakesValue()
}

// describeFlag returns the word that stands for a flag's value, or "" if it takes none, and its
// usage text without backquotes.
func describeFlag(flag cli.Flag) (placeholder, help string) {
	usage := flag.(cli.DocGenerationFlag).GetUsage()
	help = strings.ReplaceAll(usage, "`", "")

	if !takesValue(flag) {
		return "", help
	}

	_, afterQuote, isMarked := strings.Cut(usage, "`")
	if !isMarked {
		return "VALUE", help
	}

	placeholder, _, _ = strings.Cut(afterQuote, "`")

	return placeholder, help
}

// withDashes writes a flag's name as users type it.
func withDashes(name string) string {
	if len(name) == 1 {
		return "-" + name
	}

	return "--" + name
}

// read parses a flag's value. It returns zero for a flag that was not given and has no default.
func read[T any](c *cli.Context, name string, parse func(string) (T, error)) (T, error) {
	var zero T

	if c.String(name) == "" && !c.IsSet(name) {
		return zero, nil
	}

	value, err := parse(c.String(name))
	if err != nil {
		return zero, failure.Usagef("--%s: %w", name, err)
	}

	return value, nil
}

// readInto is [read] for a run of flags. It does nothing once *err is set, so the caller checks for
// an error only after the last of them.
func readInto[T any](c *cli.Context, name string, parse func(string) (T, error), target *T, err *error) {
	if *err == nil {
		*target, *err = read(c, name, parse)
	}
}

// readList splits the values of a repeated flag at their commas. A backslash escapes a comma.
func readList(values []string) []string {
	var items []string

	for _, value := range values {
		for _, item := range interpose.Split(value, ',') {
			items = append(items, strings.TrimSpace(interpose.Unescape(item)))
		}
	}

	return items
}

// readEach parses every item of a flag that takes a list.
func readEach[T any](c *cli.Context, name string, parse func(string) (T, error)) ([]T, error) {
	var values []T

	for _, item := range readList(c.StringSlice(name)) {
		value, err := parse(item)
		if err != nil {
			return nil, failure.Usagef("--%s: %w", name, err)
		}

		values = append(values, value)
	}

	return values, nil
}

// readPairs reads items of the form KEY=VALUE. A key's last value wins.
func readPairs(flag string, items []string) (map[string]string, error) {
	pairs := map[string]string{}

	for _, item := range items {
		key, value, hasValue := strings.Cut(item, "=")
		if !hasValue || key == "" {
			return nil, failure.Usagef("%s %q is not KEY=VALUE", flag, item)
		}

		pairs[key] = value
	}

	return pairs, nil
}

// oneOf returns the choice that the value names, in any case.
func oneOf(noun, value string, choices ...string) (string, error) {
	choice := strings.ToLower(value)
	if !slices.Contains(choices, choice) {
		return "", suggest.Unknown(noun, value, choices)
	}

	return choice, nil
}

// firstSet returns the first of the flags that the user gave, or "".
func firstSet(c *cli.Context, names ...string) string {
	for _, name := range names {
		if c.IsSet(name) {
			return name
		}
	}

	return ""
}

// isTurnedOn reports whether the flag has a value that asks for something. An operator may set PET_TEE=0
// for every job, which does not.
func isTurnedOn(c *cli.Context, flag cli.Flag) bool {
	return !slices.Contains([]string{"", "0", "false"}, c.String(mainName(flag)))
}

// wordsOf returns a command's arguments that are not flags.
func wordsOf(c *cli.Context) []string {
	return slices.DeleteFunc(c.Args().Slice(), func(word string) bool { return word == endOfFlags })
}

// soleWord returns the argument of a command that takes exactly one.
func soleWord(c *cli.Context) (string, error) {
	words := wordsOf(c)
	if len(words) != 1 {
		return "", failure.Usagef("%s takes one argument, not %d: %s", c.App.Name, len(words), c.App.UsageText)
	}

	return words[0], nil
}
