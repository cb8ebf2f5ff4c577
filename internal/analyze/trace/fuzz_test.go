package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// checkAnalysis runs all of the analysis on whatever decodes.
func checkAnalysis(t *testing.T, text []byte, roundUS bool) {
	r, err := decode(bytes.NewReader(text), roundUS)
	if err != nil {
		if blamesSyntax := errors.Is(err, errTruncated) || errors.Is(err, errSyntax); blamesSyntax && json.Valid(text) {
			t.Fatalf("%v: %q", err, text)
		}

		return
	}

	rank := analyseRank("file", r, Options{RoundUS: roundUS, Top: 5, Timeline: true})
	ranks := []*Rank{rank, rank}

	// JSON refuses a figure that is not finite.
	if _, err := json.Marshal([]any{rank, diagnose(ranks, findStragglers(ranks))}); err != nil {
		t.Fatalf("%v: %q", err, text)
	}

	sharesAddUp := math.Abs(rank.IdlePct+rank.ComputePct+rank.NonComputePct-100) < 0.0201 && rank.IdlePct >= 0
	if !roundUS && rank.SpanUS > 0 && !sharesAddUp {
		t.Fatalf("%+v: %q", rank.Temporal, text)
	}
}

func fuzzSeeds() []string {
	return []string{
		smallTrace,
		launchStorm(3, 2, 2, 0.1).String(),
		launchStorm(2, 4, 2, 0.1).capped(7).String(),
		glooJob([4]float64{1, 1, 1, 1}, 3, 6)[0].String(),
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range append(fuzzSeeds(), gzipped(smallTrace), "[]") {
		f.Add([]byte(seed), false)
	}

	f.Fuzz(checkAnalysis)
}

// mutate inserts a piece of JSON, or puts it in place of a byte. It mostly does so in a number.
func mutate(text string, random *rand.Rand) string {
	pieces := []string{"", "-", "0", "9", "99999999", "e9", "e-9", ".", `"`, `\`, "[", "}", ",", "null", "\xff"}
	body := text[:len(text)-2]

	at := random.IntN(len(body))
	if digit := strings.IndexAny(body[at:], "0123456789"); digit >= 0 && random.IntN(4) > 0 {
		at += digit
	}

	return text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
}

func TestMutatedTracesNeverCrash(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	seeds := fuzzSeeds()

	for i := range 6000 {
		text := seeds[i%len(seeds)]
		for range 1 + random.IntN(4) {
			text = mutate(text, random)
		}

		checkAnalysis(t, []byte(text), random.IntN(2) == 0)
	}
}
