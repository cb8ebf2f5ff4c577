// Package exit lets an error carry the status that gorun should end with.
package exit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/xrash/smetrics"
)

// The statuses that are gorun's own. Any other is a rank's, or 128 plus a signal.
const (
	Failed    = 1
	Usage     = 2
	Undecided = 3
	TimeLimit = 124
)

type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error   { return e.error }
func (e statusError) ExitStatus() int { return e.status }

// Errorf formats an error that carries the status.
func Errorf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

// Usagef formats an error that the user can mend, found before anything has started.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// Status returns 0 for nil, the outermost status that the error carries, or else Failed.
func Status(err error) int {
	var carrier interface{ ExitStatus() int }
	switch {
	case err == nil:
		return 0
	case errors.As(err, &carrier):
		return carrier.ExitStatus()
	}
	return Failed
}

// IsUsage reports a mistake of the user's. A rank that exits with the same status, as one that panics does, is none.
func IsUsage(err error) bool {
	own, isOwn := errors.AsType[statusError](err)
	return isOwn && own.status == Usage && Status(err) == Usage
}

// Unknown is the usage error for a name that is not among the known ones.
func Unknown(noun, name string, known []string) error {
	return Usagef("unknown %s %q; %s", noun, name, Suggest(name, known))
}

// Suggest names the closest of the known words, or else lists them.
func Suggest(name string, known []string) string {
	if closest := Closest(name, known); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "choose from " + strings.Join(known, ", ")
}

// Closest returns the known word that name is most likely a slip for, or "".
func Closest(name string, known []string) string {
	const longestWord = 100
	best, bestScore := "", 0.8
	for _, word := range known {
		score := smetrics.JaroWinkler(strings.ToLower(name[:min(len(name), longestWord)]), strings.ToLower(word), 0.7, 4)
		if score > bestScore {
			best, bestScore = word, score
		}
	}
	return best
}
