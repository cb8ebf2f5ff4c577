package rendezvous

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// TimeoutError is a missed deadline.
type TimeoutError struct {
	Operation string
	After     time.Duration
	Reason    string
	// Missing lists the ranks that had not come; for a key, those that were not waiting for it too.
	Missing []int
}

func (e *TimeoutError) Error() string {
	text := fmt.Sprintf("%s: %s within %s", e.Operation, e.Reason, e.After.Round(10*time.Millisecond))
	if len(e.Missing) == 0 {
		return text + "; every rank is waiting for it"
	}
	return text + "; missing " + NameRanks(e.Missing)
}

// Unwrap makes the error match [context.DeadlineExceeded].
func (e *TimeoutError) Unwrap() error { return context.DeadlineExceeded }

// NameRanks writes ascending ranks as "rank 3" or "ranks 0-2, 5".
func NameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d", ranks[0])
	}
	return "ranks " + Ranges(ranks)
}

// Ranges writes ascending numbers as "0-2, 5".
func Ranges(numbers []int) string {
	var parts []string
	for first, last := 0, 0; first < len(numbers); first = last + 1 {
		for last = first; last+1 < len(numbers) && numbers[last+1] == numbers[last]+1; {
			last++
		}
		if first == last {
			parts = append(parts, fmt.Sprint(numbers[first]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", numbers[first], numbers[last]))
		}
	}
	return strings.Join(parts, ", ")
}
