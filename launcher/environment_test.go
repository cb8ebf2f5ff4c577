package launcher

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAReusedMergerAgreesWithMergeEnv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	// The keys are few, so they repeat within a list, between lists and from one process to the next.
	randomEnv := func(keys int) []string {
		env := make([]string, random.IntN(10))
		for i := range env {
			env[i] = fmt.Sprintf("K%d=%d", random.IntN(keys), random.Int())
		}

		return env
	}

	for range 20 {
		shared := randomEnv(4)
		merger := newEnvMerger(newSharedEnv(shared))

		for range 20 {
			own := randomEnv(8)
			if got, want := merger.with(own), MergeEnv(shared, own); !slices.Equal(got, want) {
				t.Fatalf("%q with %q: got %q, want %q", shared, own, got, want)
			}
		}
	}
}
