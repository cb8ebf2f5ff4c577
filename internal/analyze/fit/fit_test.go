package fit

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
)

func TestAPublishedTableFitsWithinSixPercent(t *testing.T) {
	text, err := os.ReadFile("../../../../shared/data/nccl-tests/h100x8_all_reduce.txt")
	if err != nil {
		t.Skip("needs NVIDIA's table:", err)
	}

	for _, inPlace := range []bool{false, true} {
		f := mustFit(t, string(text), Options{InPlace: inPlace})
		t.Logf("in place %v: median error %.2f%%, and %.2f%% on the odd rows",
			inPlace, f.MedianErrorPct, *f.HoldoutErrorPct)

		if f.Op != AllReduce || f.Ranks != 8 || len(f.Rows) != 32 {
			t.Errorf("read %s on %d ranks, in %d rows", f.Op, f.Ranks, len(f.Rows))
		}

		if len(f.Segments) > 3 || *f.HoldoutErrorPct >= 6 || math.Abs(*f.BusGBps-480) > 10 {
			t.Errorf("%d segments, %v GB/s", len(f.Segments), *f.BusGBps)
		}
	}
}

func TestTwoProtocolsGetTwoLines(t *testing.T) {
	f := mustFit(t, allReduce().String(), Options{})

	expectModel(t, f, AllReduce, 4, 10, 300)
	expectWarnings(t, f)

	if len(f.Segments) != 2 || f.Segments[0].ToBytes != 2<<20 || f.MaxErrorPct > 0.1 {
		t.Errorf("segments %+v, with an error of up to %v%%", f.Segments, f.MaxErrorPct)
	}
}

func TestNoiseAndASpikeGetOneLine(t *testing.T) {
	const spikeSize, spikeRow = 64, 2

	random := rand.New(rand.NewPCG(1, 1))
	p := allReduce()
	p.time = func(size float64) float64 {
		us := (10 + size/50e3) * (1 + 0.01*random.NormFloat64())
		if size == spikeSize {
			return 5 * us
		}

		return us
	}

	f := mustFit(t, p.String(), Options{})
	if len(f.Segments) != 1 || math.Abs(f.AlphaUS-10) > 0.2 || math.Abs(*f.BusGBps-75) > 1.5 {
		t.Errorf("%d segments, %v µs, %v GB/s", len(f.Segments), f.AlphaUS, *f.BusGBps)
	}

	if !f.Rows[spikeRow].Spike || f.MaxErrorPct < 75 {
		t.Errorf("the spike is %+v, and the largest error %v%%", f.Rows[spikeRow], f.MaxErrorPct)
	}
}

func TestFlatTimesHaveNoBandwidth(t *testing.T) {
	p := allReduce()
	p.time = func(float64) float64 { return 1e4 }

	f := mustFit(t, p.String(), Options{})
	expectWarnings(t, f, "measure larger sizes")

	if f.BusGBps != nil || !near(f.AlphaUS, 1e4) {
		t.Errorf("%+v", f)
	}
}

func TestPredictionsFollowTheModels(t *testing.T) {
	f := mustFit(t, allReduce().String(), Options{PredictSizes: []int64{3e9, 30e9}, PredictRanks: []int{4, 100}})

	// One hop takes 60/6 µs, and a link carries 300 GB/s.
	for i, want := range []struct {
		ringUS, treeUS float64
		extrapolated   bool
	}{
		{60 + 15e3, 40 + 20e3, false},
		{60 + 150e3, 40 + 200e3, true},
		{1980 + 19.8e3, 140 + 20e3, false},
		{1980 + 198e3, 140 + 200e3, true},
	} {
		got := f.Predictions[i]
		isClose := math.Abs(got.RingUS-want.ringUS) <= 5 && math.Abs(*got.TreeUS-want.treeUS) <= 5

		if !isClose || got.Extrapolated != want.extrapolated {
			t.Errorf("got %+v (tree %v), want %+v", got, *got.TreeUS, want)
		}
	}
}
