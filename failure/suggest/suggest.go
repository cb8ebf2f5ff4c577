// Package suggest answers a mistyped name with the closest known one. It is apart from package failure so that plugins,
// which link that, do not inherit its dependency.
package suggest

import (
	"fmt"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/gorun/gorun/failure"
)

// Unknown returns the usage error for a name that is not among the known ones.
func Unknown(noun, name string, known []string) error {
	return failure.Usagef("unknown %s %q; %s", noun, name, Hint(name, known))
}

// Hint names the closest of the known words, or else lists them.
func Hint(name string, known []string) string {
	if closest := Closest(name, known); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}

	if len(known) == 0 {
		return "there are none"
	}

	return "choose from " + strings.Join(known, ", ")
}

// Closest returns the known word that name is most likely a typo for, or "".
func Closest(name string, known []string) string {
	const (
		longestWord    = 100 // the comparison is quadratic
		leastScore     = 0.8
		boostThreshold = 0.7 // Winkler's own two values
		prefixLength   = 4
	)

	typed := strings.ToLower(name[:min(len(name), longestWord)])
	best := ""
	bestScore := leastScore

	for _, word := range known {
		score := smetrics.JaroWinkler(typed, strings.ToLower(word), boostThreshold, prefixLength)
		if score > bestScore {
			best = word
			bestScore = score
		}
	}

	return best
}
