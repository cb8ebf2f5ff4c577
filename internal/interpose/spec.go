// Package interpose puts an interposer under a job, and proves that it is there: a comparison with
// a library that did not load, that intercepts nothing, or whose baseline is interposed too would
// report "no overhead" and be wrong.
package interpose

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/exit"
)

// None is the name of the interposer that does nothing.
const None = "none"

// Spec is an interposer as the user asks for it: NAME[:KEY=VALUE...].
type Spec struct {
	Name    string            `json:"name"`
	Label   string            `json:"label"` // the option "as", or else the name
	Options map[string]string `json:"options,omitempty"`
}

// ParseSpec reads a spec, in which a backslash escapes ':', ',' and itself.
func ParseSpec(text string) (Spec, error) {
	parts := Split(text, ':')
	spec := Spec{Name: strings.TrimSpace(Unescape(parts[0]))}
	if len(Split(text, ',')) > 1 {
		return Spec{}, exit.Usagef("--interposer %s names several; compare them with `gorun sweep`, or write a comma as \\,", text)
	}
	options := map[string]string{}
	for _, part := range parts[1:] {
		key, value, hasValue := strings.Cut(Unescape(part), "=")
		if _, repeated := options[key]; !hasValue || key == "" || repeated {
			return Spec{}, exit.Usagef("--interposer %s: %q is repeated or is not KEY=VALUE; write a colon in a value as \\:", text, part)
		}
		options[key] = value
	}
	spec.Label = cmp.Or(options["as"], spec.Name)
	if delete(options, "as"); len(options) > 0 {
		spec.Options = options
	}
	return spec, nil
}

// String writes the spec as ParseSpec reads it.
func (s Spec) String() string {
	escape := strings.NewReplacer(`\`, `\\`, `:`, `\:`, `,`, `\,`).Replace
	text := escape(s.Name)
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		text += ":" + escape(key+"="+s.Options[key])
	}
	if s.Label != s.Name {
		text += ":as=" + escape(s.Label)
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
