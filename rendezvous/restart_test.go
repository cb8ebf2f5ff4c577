package rendezvous

import (
	"fmt"
	"testing"
	"time"
)

func TestTheBackoffDoublesUntilAnAttemptRunsForAWhile(t *testing.T) {
	var (
		policy RestartPolicy
		delays []time.Duration
	)

	failed, joined := Ending{Status: 1}, Ending{}

	for range 9 {
		delays = append(delays, policy.Backoff(failed, time.Second))
	}

	delays = append(delays,
		policy.Backoff(joined, time.Second),
		policy.Backoff(failed, time.Second),
		policy.Backoff(failed, time.Hour),
	)

	if got := fmt.Sprint(delays); got != "[100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 10s 10s 0s 10s 100ms]" {
		t.Errorf("got %s", got)
	}
}
