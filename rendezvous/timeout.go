package rendezvous

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// TimeoutError is an operation on the store that missed its deadline.
type TimeoutError struct {
	Operation string        // such as "rendezvous barrier start"
	After     time.Duration // how long it waited
	Reason    string        // what did not happen
	// Missing lists the ranks that had not arrived. For a key, it lists those that were not waiting
	// for it too, since one of them should have set it.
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

// NameRanks formats ascending ranks as "rank 3" or "ranks 0-2, 5".
func NameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d", ranks[0])
	}

	return "ranks " + Ranges(ranks)
}

// Ranges formats ascending numbers as "0-2, 5".
func Ranges(numbers []int) string {
	var parts []string

	for len(numbers) > 0 {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}

		part := strconv.Itoa(numbers[0])
		if length > 1 {
			part += "-" + strconv.Itoa(numbers[length-1])
		}

		parts = append(parts, part)
		numbers = numbers[length:]
	}

	return strings.Join(parts, ", ")
}
