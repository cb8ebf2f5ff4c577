package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/secret"
)

// Option is one setting, as text.
type Option struct {
	Values []string
	// Origin names it in errors, as "--nproc" or "sweep.yaml: line 7: nproc".
	Origin string
}

// Options holds a sweep's settings by flag name, whether they came from the command line, a file or
// a saved sweep. A variable's axis is under "env.KEY", and a parameter's under "param.KEY".
type Options map[string]Option

const (
	envPrefix   = "env."
	paramPrefix = "param."
)

// The names of the options, by what they take.
var (
	// ListOptions take A,B.
	ListOptions = []string{
		"workload", "interposer", "nproc", "gpu-memory", "gpu-compute", "gpu-priority", "gpu-burst", "gpu-swap", "case",
	}
	// KeyedOptions take KEY=A,B.
	KeyedOptions = []string{"env", "param"}
	// ScalarOptions take one value.
	ScalarOptions = []string{
		"rounds", "duration", "steps", "device", "mps", "sequential", "seed", "stall-timeout", "trial-timeout",
		"metric", "higher-is-better", "prepare", "max-overhead", "out", "job-name",
	}
)

// AddList adds the values of "A,B" to an option.
func (o Options) AddList(name, origin, list string) {
	o[name] = Option{Values: append(o[name].Values, SplitList(name, list)...), Origin: origin}
}

// AddKeyed adds the values of a flag's "KEY=A,B" to the key's axis.
func (o Options) AddKeyed(flag, item string) error {
	key, list, isPair := strings.Cut(item, "=")
	if !isPair || key == "" {
		return failure.Usagef("--%s %q is not KEY=VALUE", flag, item)
	}

	o.AddList(flag+"."+key, "--"+flag+" "+key, list)

	return nil
}

// SplitList returns the values in the named option's "A,B".
func SplitList(name, list string) []string {
	items := interpose.Split(list, ',')

	for i, item := range items {
		if name != "interposer" { // an interposer is split again later, so it keeps its escapes
			item = interpose.Unescape(item)
		}

		if !strings.HasPrefix(name, envPrefix) { // a variable's spaces may matter
			item = strings.TrimSpace(item)
		}

		items[i] = item
	}

	return items
}

func (o Options) has(name string) bool {
	_, isGiven := o[name]

	return isGiven
}

// keysUnder returns, sorted, what follows the prefix in the names that have it.
func (o Options) keysUnder(prefix string) []string {
	var keys []string

	for _, name := range slices.Sorted(maps.Keys(o)) {
		if key, hasPrefix := strings.CutPrefix(name, prefix); hasPrefix {
			keys = append(keys, key)
		}
	}

	return keys
}

// keyedAxes returns the names of the variables' and the parameters' axes, sorted.
func (o Options) keyedAxes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(name string) bool {
		return !strings.HasPrefix(name, envPrefix) && !strings.HasPrefix(name, paramPrefix)
	})
}

// combinations returns every choice of one value for each of the keys under a prefix.
func (o Options) combinations(prefix string, keys []string) []map[string]string {
	choices := []map[string]string{{}}

	for _, key := range keys {
		var extended []map[string]string

		for _, choice := range choices {
			for _, value := range o[prefix+key].Values {
				withValue := maps.Clone(choice)
				withValue[key] = value
				extended = append(extended, withValue)
			}
		}

		choices = extended
	}

	return choices
}

// Saved returns the options as a manifest records them: without secrets, and without those that do
// not change what is measured.
func (o Options) Saved() map[string][]string {
	saved := map[string][]string{}

	for name, option := range o {
		if name == "out" || name == "max-overhead" {
			continue
		}

		for i, value := range option.Values {
			// In a program's "--api-key VALUE", the flag says whether the value is a secret.
			label := name
			if name == "program" && i > 0 && takesNextArgument(option.Values[i-1]) {
				label = option.Values[i-1]
			}

			saved[name] = append(saved[name], secret.Redact(label, value))
		}
	}

	return saved
}

func takesNextArgument(argument string) bool {
	return strings.HasPrefix(argument, "-") && !strings.Contains(argument, "=")
}

// restoreOptions is the reverse of [Options.Saved]. It fails if a secret was left out.
func restoreOptions(saved map[string][]string, origin string) (Options, error) {
	options := Options{}

	for name, values := range saved {
		if slices.ContainsFunc(values, isRedacted) {
			return nil, failure.Usagef(
				"%s was not saved, since it may be a secret; repeat the whole command with --resume", name)
		}

		options[name] = Option{Values: values, Origin: fmt.Sprintf("%s: %s", origin, name)}
	}

	return options, nil
}

func isRedacted(value string) bool {
	return strings.Contains(value, secret.Redacted)
}

// optionReader parses options, and remembers the first error so that its caller checks only once.
type optionReader struct {
	options Options
	err     error
}

func (r *optionReader) failf(format string, args ...any) {
	if r.err == nil {
		r.err = failure.Usagef(format, args...)
	}
}

// readList parses each value of an option or, if it was not given, each of the defaults.
func readList[T any](r *optionReader, name string, parse func(string) (T, error), defaults ...string) []T {
	option, isGiven := r.options[name]
	if isGiven && len(option.Values) == 0 {
		r.failf("%s is empty; give it a value, or leave it out", option.Origin)
	}

	if !isGiven {
		option.Values = defaults
	}

	var values []T

	for _, text := range option.Values {
		value, err := parse(text)
		if err != nil {
			r.failf("%s: %w", option.Origin, err)
		}

		values = append(values, value)
	}

	return values
}

// readOne is [readList] for an option with one value. With no value and no default, it returns zero.
func readOne[T any](r *optionReader, name string, parse func(string) (T, error), defaults ...string) T {
	var value T
	if values := readList(r, name, parse, defaults...); len(values) > 0 {
		value = values[0]
	}

	return value
}

func asText(text string) (string, error) {
	return text, nil
}

// orNone lets a limit also be "none" or 0, for no limit.
func orNone[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if strings.EqualFold(text, "none") || text == "0" {
			var noLimit T

			return noLimit, nil
		}

		return parse(text)
	}
}
