// Package interpose puts an interposer under a job, and proves that it is there: a comparison with
// a library that did not load, that intercepts nothing, or whose baseline is interposed too would
// report "no overhead" and be wrong.
package interpose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
)

// None is the name of the interposer that does nothing.
const None = "none"

// Bare is the spec of no interposer.
var Bare = Request{Name: None, Label: None}

// UsualVariants are compared unless the user names others.
var UsualVariants = []string{None, "optimized"}

// Request is an interposer as the user asks for it: NAME[:KEY=VALUE...].
type Request struct {
	Name    string            `json:"name"`
	Label   string            `json:"label"` // the option "as", or else the name
	Options map[string]string `json:"options,omitempty"`
}

// ParseRequest reads a spec, in which a backslash escapes ':', ',' and itself.
func ParseRequest(text string) (Request, error) {
	parts := Split(text, ':')
	spec := Request{Name: strings.TrimSpace(Unescape(parts[0]))}
	if len(Split(text, ',')) > 1 {
		return Request{}, failure.Usagef("--interposer %s names several; compare them with `gorun sweep`, or write a comma as \\,", text)
	}
	options := map[string]string{}
	for _, part := range parts[1:] {
		key, value, hasValue := strings.Cut(Unescape(part), "=")
		if _, repeated := options[key]; !hasValue || key == "" || repeated {
			return Request{}, failure.Usagef("--interposer %s: %q is repeated or is not KEY=VALUE; write a colon in a value as \\:", text, part)
		}
		options[key] = value
	}
	spec.Label = cmp.Or(options["as"], spec.Name)
	if delete(options, "as"); len(options) > 0 {
		spec.Options = options
	}
	return spec, nil
}

// LabelVariants numbers the repeats of a name, so that a variant can be compared with itself.
func LabelVariants(variants []Request) error {
	seen := map[string]int{}
	for i, variant := range variants {
		if seen[variant.Label]++; seen[variant.Label] > 1 && variant.Label == variant.Name {
			variants[i].Label = fmt.Sprintf("%s#%d", variant.Name, seen[variant.Label])
			seen[variants[i].Label]++
		}
		if seen[variants[i].Label] > 1 {
			return failure.Usagef("two interposers are labelled %q; give each its own with :as=LABEL", variants[i].Label)
		}
	}
	return nil
}

// ParseVariants reads and labels the specs of a comparison, or the usual ones if there are none.
func ParseVariants(texts []string) (variants []Request, err error) {
	if len(texts) == 0 {
		texts = UsualVariants
	}
	variants = make([]Request, len(texts))
	for i, text := range texts {
		if variants[i], err = ParseRequest(text); err != nil {
			return nil, err
		}
	}
	return variants, LabelVariants(variants)
}

// Escape is the reverse of [Unescape].
func Escape(text string) string {
	return strings.NewReplacer(`\`, `\\`, `:`, `\:`, `,`, `\,`).Replace(text)
}

// String writes the spec as ParseRequest reads it.
func (s Request) String() string {
	text := Escape(s.Name)
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		text += ":" + Escape(key+"="+s.Options[key])
	}
	if s.Label != s.Name {
		text += ":as=" + Escape(s.Label)
	}
	return text
}

// Split cuts text at each separator that is not escaped. The parts keep their escapes.
func Split(text string, separator byte) []string {
	var parts []string
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case separator:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

// Unescape removes the backslashes before ':', ',' and '\'. Any other is ordinary text.
func Unescape(text string) string {
	return strings.NewReplacer(`\\`, `\`, `\:`, `:`, `\,`, `,`).Replace(text)
}
