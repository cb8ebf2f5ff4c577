// Package sweep runs the trials that compare interposers.
//
// A sweep has cells, one for each combination of its axes, and rounds. In each round of a cell every
// variant gets fresh processes, in a shuffled order and on the same CPUs. A workload's variants are
// alive together and take short turns, so that whatever else the machine does falls on all alike.
// The round, not the step, is the statistical unit.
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
	Origin string // such as "--nproc" or "sweep.yaml:7: nproc", for errors
}

// Options holds a sweep's settings by flag name, whichever of the command line, a file or a saved
// sweep they came from. A variable's axis is under "env.KEY", and a parameter's under "param.KEY".
type Options map[string]Option

// Prefixes of the axes that have a key.
const (
	EnvPrefix   = "env."
	ParamPrefix = "param."
)

// ListOptions are the options that take a list.
var ListOptions = []string{"workload", "interposer", "nproc", "gpu-memory", "gpu-compute", "case"}

// ScalarOptions are those that take one value.
var ScalarOptions = []string{
	"rounds", "duration", "steps", "device", "mps", "sequential", "seed", "stall-timeout", "trial-timeout",
	"metric", "higher-is-better", "prepare", "max-overhead", "out",
}

// SplitList reads "a,b" for the named option. An interposer's spec keeps its escapes, for it is read again.
func SplitList(name, text string) []string {
	items := interpose.Split(text, ',')
	for i, item := range items {
		if name != "interposer" {
			item = interpose.Unescape(item)
		}
		if items[i] = item; !strings.HasPrefix(name, EnvPrefix) {
			items[i] = strings.TrimSpace(item)
		}
	}
	return items
}

// keysUnder returns, sorted, what follows the prefix in the options that have it.
func (o Options) keysUnder(prefix string) (keys []string) {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if key, has := strings.CutPrefix(name, prefix); has {
			keys = append(keys, key)
		}
	}
	return keys
}

// list parses each value of an option, or the fallback, into *target. It does nothing once *err is set.
func list[T any](o Options, name string, parse func(string) (T, error), target *[]T, err *error, fallback ...string) {
	option, given := o[name]
	if !given {
		option.Values = fallback
	} else if len(option.Values) == 0 && *err == nil {
		*err = failure.Usagef("%s is empty; give it a value, or leave it out", option.Origin)
	}
	for _, text := range option.Values {
		value, errParse := parse(text)
		if errParse != nil && *err == nil {
			*err = failure.Usagef("%s: %w", option.Origin, errParse)
		}
		*target = append(*target, value)
	}
}

// one is list for an option with one value.
func one[T any](o Options, name string, parse func(string) (T, error), target *T, err *error, fallback ...string) {
	var values []T
	if list(o, name, parse, &values, err, fallback...); len(values) > 0 {
		*target = values[0]
	}
}

func asText(text string) (string, error) { return text, nil }

// Saved returns the options as a manifest records them: without secrets, and without those that do
// not change what is measured.
func (o Options) Saved() map[string][]string {
	saved := map[string][]string{}
	for name, option := range o {
		if name == "out" || name == "max-overhead" {
			continue
		}
		for i, value := range option.Values {
			key := name
			if name == "program" && i > 0 && strings.HasPrefix(option.Values[i-1], "-") && !strings.Contains(option.Values[i-1], "=") {
				key = option.Values[i-1]
			}
			saved[name] = append(saved[name], secret.Redact(key, value))
		}
	}
	return saved
}

// Restore returns a manifest's options.
func Restore(saved map[string][]string, origin string) (Options, error) {
	options := Options{}
	for name, values := range saved {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, secret.Redacted) }) {
			return nil, failure.Usagef("%s was not saved, since it may be a secret; repeat the whole command with --resume", name)
		}
		options[name] = Option{values, fmt.Sprintf("%s: %s", origin, name)}
	}
	return options, nil
}
