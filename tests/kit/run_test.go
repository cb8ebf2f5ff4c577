package kit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStartedCommandsLimitBeginsWithTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := startWithLateLimit(func(ctx context.Context) Output {
			<-ctx.Done()
			return Output{}
		})

		time.Sleep(3 * commandTimeout)
		began := time.Now()
		wait()

		if took := time.Since(began); took != commandTimeout {
			t.Errorf("it was ended after %s", took)
		}
	})
}
