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

// labelOption is the option that gives a variant its label. It is gorun's, and no plugin sees it.
const labelOption = "as"

// Bare is the request for no interposer.
var Bare = Request{Name: None, Label: None}

// UsualVariants are compared unless the user names others.
var UsualVariants = []string{None, "optimized"}

// Request is an interposer as the user asks for it: NAME[:KEY=VALUE...].
type Request struct {
	Name    string            `json:"name"`
	Label   string            `json:"label"` // the option "as", or else the name
	Options map[string]string `json:"options,omitempty"`
}

// ParseRequest reads a value of --interposer, in which a backslash escapes ':', ',' and itself.
func ParseRequest(text string) (Request, error) {
	if len(Split(text, ',')) > 1 {
		return Request{}, failure.Usagef(
			"--interposer %s names several; compare them with `gorun sweep`, or write a comma as \\,", text)
	}

	parts := Split(text, ':')
	options := map[string]string{}

	for _, part := range parts[1:] {
		key, value, hasValue := strings.Cut(Unescape(part), "=")
		_, isRepeated := options[key]

		if !hasValue || key == "" || isRepeated {
			return Request{}, failure.Usagef(
				"--interposer %s: %q is repeated or is not KEY=VALUE; write a colon in a value as \\:", text, part)
		}

		options[key] = value
	}

	name := strings.TrimSpace(Unescape(parts[0]))
	request := Request{Name: name, Label: cmp.Or(options[labelOption], name)}

	delete(options, labelOption)

	if len(options) > 0 {
		request.Options = options
	}

	return request, nil
}

// String writes the request as [ParseRequest] reads it.
func (r Request) String() string {
	parts := []string{Escape(r.Name)}

	for _, key := range slices.Sorted(maps.Keys(r.Options)) {
		parts = append(parts, Escape(key+"="+r.Options[key]))
	}

	if r.Label != r.Name {
		parts = append(parts, Escape(labelOption+"="+r.Label))
	}

	return strings.Join(parts, ":")
}

// ParseVariants reads and labels the interposers of a comparison, or the usual ones if there are none.
func ParseVariants(texts []string) ([]Request, error) {
	if len(texts) == 0 {
		texts = UsualVariants
	}

	variants := make([]Request, len(texts))

	for i, text := range texts {
		variant, err := ParseRequest(text)
		if err != nil {
			return nil, err
		}

		variants[i] = variant
	}

	return variants, LabelVariants(variants)
}

// LabelVariants numbers the repeats of a name, as none#2, so that a variant can be compared with itself.
func LabelVariants(variants []Request) error {
	uses := map[string]int{}

	for i := range variants {
		variant := &variants[i]
		uses[variant.Label]++

		if uses[variant.Label] > 1 && variant.Label == variant.Name {
			variant.Label = fmt.Sprintf("%s#%d", variant.Name, uses[variant.Name])
			uses[variant.Label]++
		}

		if uses[variant.Label] > 1 {
			return failure.Usagef("two interposers are labelled %q; give each its own with :as=LABEL", variant.Label)
		}
	}

	return nil
}

// Split cuts text at each separator that is not escaped. The parts keep their escapes.
func Split(text string, separator byte) []string {
	var parts []string

	start := 0

	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++ // skip the escaped byte
		case separator:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}

	return append(parts, text[start:])
}

// Escape is the reverse of [Unescape].
func Escape(text string) string {
	return strings.NewReplacer(`\`, `\\`, `:`, `\:`, `,`, `\,`).Replace(text)
}

// Unescape removes the backslashes before ':', ',' and '\'. Any other backslash is ordinary text.
func Unescape(text string) string {
	return strings.NewReplacer(`\\`, `\`, `\:`, `:`, `\,`, `,`).Replace(text)
}
