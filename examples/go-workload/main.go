// A workload in a module of its own. Build it as gorun-workload-primes, put it on GORUN_PLUGIN_PATH,
// and run: gorun --nproc 4 primes --limit 100000
package main

import (
	"context"
	"fmt"
	"math/big"

	"github.com/gorun/gorun/plugins"
)

func main() {
	plugins.ServeWorkload(plugins.Workload{
		Name:    "primes",
		Summary: "Counts primes with a sieve.",
		Params:  []plugins.Param{plugins.Int("limit", 10000, "count the primes below this").Range(2, 1e7)},
		Setup:   setup,
	})
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	composite, count, sieves := make([]bool, rank.Params.Int("limit")), 0, uint64(0)
	rank.Counter("sieves", func() uint64 { return sieves })
	step := func(*plugins.Step) error {
		clear(composite)
		count, sieves = 0, sieves+1
		for n := 2; n < len(composite); n++ {
			if composite[n] {
				continue
			}
			count++
			for multiple := n * n; multiple < len(composite); multiple += n {
				composite[multiple] = true
			}
		}
		return nil
	}
	verify := func(context.Context) error {
		want := 0
		for n := range composite {
			if big.NewInt(int64(n)).ProbablyPrime(0) {
				want++
			}
		}
		if count != want {
			return fmt.Errorf("%d primes, not %d", count, want)
		}
		return nil
	}
	return map[string]plugins.Case{"primes": {Step: step, Verify: verify}}, nil
}
