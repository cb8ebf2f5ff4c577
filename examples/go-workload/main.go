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
	s := &sieve{isComposite: make([]bool, rank.Params.Int("limit"))}
	rank.Counter("sieves", func() uint64 { return s.runs })

	return map[string]plugins.Case{"primes": {Step: s.step, Verify: s.verify}}, nil
}

// sieve is the sieve of Eratosthenes.
type sieve struct {
	isComposite []bool
	primes      int // how many the last step found
	runs        uint64
}

func (s *sieve) step(*plugins.Step) error {
	clear(s.isComposite)
	s.primes = 0
	s.runs++

	limit := len(s.isComposite)
	for n := 2; n < limit; n++ {
		if s.isComposite[n] {
			continue
		}

		s.primes++

		for multiple := n * n; multiple < limit; multiple += n {
			s.isComposite[multiple] = true
		}
	}

	return nil
}

// verify counts the primes by another method.
func (s *sieve) verify(context.Context) error {
	want := 0

	for n := range s.isComposite {
		if big.NewInt(int64(n)).ProbablyPrime(0) { // exact below 2⁶⁴
			want++
		}
	}

	if s.primes != want {
		return fmt.Errorf("%d primes, not %d", s.primes, want)
	}

	return nil
}
