package fit

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// twoProtocols is 10 µs and 50 GB/s up to 2 MiB, then 60 µs and 200 GB/s.
func twoProtocols(size float64) float64 {
	if size <= 2<<20 {
		return 10 + size/50e3
	}
	return 60 + size/200e3
}

// logOf writes nccl-tests' output for four ranks. The columns are those between the count and the time.
func logOf(columns string, traffic float64, time func(float64) float64) string {
	log := "# nThread 1 nGpus 1 minBytes 8\n#\n# Using devices\n"
	for rank := range 4 {
		log += fmt.Sprintf("#  Rank  %d Group  0 Pid 10 on node device  0 [0000:19:00] NVIDIA H100\n", rank)
	}
	log += "#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong\n"
	for size := 8; size <= 1<<32; size *= 2 {
		log += fmt.Sprintf("%12d %12d %s", size, size/4, columns)
		for _, us := range []float64{time(float64(size)), 2 * time(float64(size))} {
			log += fmt.Sprintf(" %8.2f %7.2f %7.2f      0", us, float64(size)/us/1e3, traffic*float64(size)/us/1e3)
		}
		log += "\n"
	}
	return log + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 50\n"
}

func allReduceLog() string { return logOf("float     sum      -1", 1.5, twoProtocols) }

func mustFit(t *testing.T, text string, options Options) *Fit {
	t.Helper()
	options.MaxSegments = 3
	f, err := From("log", strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.005*want }

func TestTheEightGPUTable(t *testing.T) {
	text, err := os.ReadFile("../../../../shared/data/nccl-tests/h100x8_all_reduce.txt")
	if err != nil {
		t.Skip("needs NVIDIA's table:", err)
	}
	for _, inPlace := range []bool{false, true} {
		f := mustFit(t, string(text), Options{InPlace: inPlace})
		if f.Op != AllReduce || f.Ranks != 8 || len(f.Rows) != 32 || len(f.Segments) > 3 || *f.HoldoutErrorPct >= 6 || math.Abs(*f.BusGBps-480) > 10 {
			t.Errorf("%+v", f)
		}
		t.Logf("in place %v: median error %.2f%%, and %.2f%% on the odd rows", inPlace, f.MedianErrorPct, *f.HoldoutErrorPct)
	}
}

func TestItFindsAsManyLinesAsThereAre(t *testing.T) {
	f := mustFit(t, allReduceLog(), Options{})
	if len(f.Segments) != 2 || f.Segments[0].ToBytes != 2<<20 || !near(f.AlphaUS, 10) || !near(*f.BusGBps, 300) || f.MaxErrorPct > 0.1 || len(f.Warnings) > 0 {
		t.Errorf("%+v", f)
	}
	random := rand.New(rand.NewPCG(1, 1))
	times := map[float64]float64{}
	f = mustFit(t, logOf("float sum -1", 1.5, func(size float64) float64 {
		if times[size] == 0 {
			times[size] = (10 + size/50e3) * (1 + 0.01*random.NormFloat64()) * map[bool]float64{false: 1, true: 5}[size == 64]
		}
		return times[size]
	}), Options{})
	if len(f.Segments) != 1 || math.Abs(f.AlphaUS-10) > 0.2 || math.Abs(*f.BusGBps-75) > 1.5 || !f.Rows[3].Spike || f.MaxErrorPct < 75 {
		t.Errorf("one noisy line with a spike: %+v", f)
	}
}

func TestFlatTimesHaveNoBandwidth(t *testing.T) {
	f := mustFit(t, logOf("float sum -1", 1.5, func(float64) float64 { return 1e4 }), Options{})
	if f.BusGBps != nil || !near(f.AlphaUS, 1e4) || !strings.Contains(f.Warnings[0], "measure larger sizes") {
		t.Errorf("%+v", f)
	}
}

func TestPastedLogsReadLikeCleanOnes(t *testing.T) {
	clean := allReduceLog()
	replace := func(pattern, with string) string { return regexp.MustCompile(pattern).ReplaceAllString(clean, with) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	const info = "node7:812:845 [0] NCCL INFO Launch mode Parallel 1 2 3 4\n"
	for name, text := range map[string]string{
		"CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"), "BOM": "\uFEFF" + clean, "UTF-16": utf16,
		"tabs": replace(" +", "\t"), "no-break spaces": replace(" ", "\u00a0"), "Markdown": replace(`(\d) +`, "$1 | "),
		"srun --label": replace("(?m)^", " 0: "), "mpirun --tag-output": replace("(?m)^ *", "[1,0]<stdout>:"),
		"timestamps": replace("(?m)^", "2025-01-02T03:04:05.678Z "), "colours": replace("(?m)^(.*)$", "\x1b[32m$1\x1b[0m"),
		"NCCL's log between rows": replace("\n", "\n"+info), "NCCL's log after the root": replace("-1 ", "-1"+info),
		"NCCL's log after the first half": replace(`      0 `, " 0"+info), "NCCL's log at the end": replace("0\n", "0"+info+"\n"),
		"no root, and errors": strings.ReplaceAll(replace(" +-1 ", " "), "      0", " 2e-07"), "unchecked": replace("      0", " N/A"),
		"rows alone": replace("(?m)^#.*\n", ""), "a size of zero": replace("(?m)^( +8 )", "0 0 float sum -1 0.1 0.00 0.00 0 0.1 0.00 0.00 0\n$1"),
		"a prompt and a fence": "$ ./build/all_reduce_perf -b 8 -e 4G -f 2\n```\n" + clean + "```",
	} {
		for _, inPlace := range []bool{false, true} {
			want, got := mustFit(t, clean, Options{InPlace: inPlace}), mustFit(t, text, Options{InPlace: inPlace})
			if got.Op != AllReduce || got.Ranks != 4 || !slices.Equal(got.Rows, want.Rows) || len(got.Warnings) > 0 {
				t.Errorf("%s: %s on %d ranks, %d rows, %q", name, got.Op, got.Ranks, len(got.Rows), got.Warnings)
			}
		}
	}
}

func TestAnUnnamedOperationIsToldByItsColumns(t *testing.T) {
	for want, log := range map[Operation]string{
		ReduceScatter: logOf("float sum -1", 0.75, twoProtocols), AllGather: logOf("float", 0.75, twoProtocols),
		Broadcast: logOf("half none 0", 1, twoProtocols), Reduce: logOf("bfloat16 sum 3", 1, twoProtocols),
		AllToAll:    strings.ReplaceAll(logOf("uint8 none -1", 0.75, twoProtocols), " 0\n", " N/A\n"),
		SendReceive: strings.ReplaceAll(logOf("float sum -1", 1, twoProtocols), " 0\n", " N/A\n"),
	} {
		if f := mustFit(t, log, Options{}); f.Op != want || !near(*f.BusGBps, 200*want.ring(4).traffic) {
			t.Errorf("want %s: %+v", want, f)
		}
	}
}

func TestWarnings(t *testing.T) {
	clean := allReduceLog()
	for want, text := range map[string]string{
		"wrong values in 1 row":        strings.Replace(clean, "      0\n", "     12\n", 1),
		"garbled, the first on line 9": strings.Replace(clean, "10.00", "1O.00", 1),
		"more than once":               clean + clean,
		"also has broadcast on 4":      "# Collective test starting: broadcast_perf\n" + logOf("float none 0", 1, twoProtocols) + clean,
		"not that of all-reduce on 3":  strings.Replace(clean, "Rank  3", "...", 1),
	} {
		if f := mustFit(t, text, Options{}); len(f.Warnings) != 1 || !strings.Contains(f.Warnings[0], want) || !near(*f.BusGBps, 300) {
			t.Errorf("want %q: %+v", want, f.Warnings)
		}
	}
}

func TestPredictionsFollowTheModels(t *testing.T) {
	// One hop takes 60/6 µs, and a link carries 300 GB/s.
	f := mustFit(t, allReduceLog(), Options{PredictSizes: []int64{3e9, 30e9}, PredictRanks: []int{4, 100}})
	for i, want := range [][2]float64{{60 + 15e3, 40 + 20e3}, {60 + 150e3, 40 + 200e3}, {1980 + 19.8e3, 140 + 20e3}, {1980 + 198e3, 140 + 200e3}} {
		if p := f.Predictions[i]; math.Abs(p.RingUS-want[0]) > 5 || math.Abs(*p.TreeUS-want[1]) > 5 || p.Extrapolated != (i%2 == 1) {
			t.Errorf("%+v (tree %v), want %v", p, *p.TreeUS, want)
		}
	}
}

func resultOf(ops ...string) string {
	var cases []string
	for _, op := range ops {
		for size := 1024; size <= 1<<30; size *= 4 {
			cases = append(cases, fmt.Sprintf(`{"name": "%s", "metrics": {"time": {"unit": "us", "median": %g}}}`,
				strings.Replace(op, "N", fmt.Sprint(size), 1), float64(len(op))+float64(size)/1e3))
		}
	}
	return `{"workload": "collectives", "world_size": 2, "device": {"kind": "cpu"}, "cases": [` + strings.Join(cases, ",") + "]}"
}

func TestOurResults(t *testing.T) {
	text := resultOf("all-gather/N", "all-reduce/N", "all-gather/N/in-place")
	f := mustFit(t, text, Options{Op: AllGather, InPlace: true})
	if f.Device != "cpu" || f.Ranks != 2 || !near(f.AlphaUS, 21) || !near(*f.BusGBps, 0.5) {
		t.Errorf("%+v", f)
	}
	if f := mustFit(t, text, Options{}); f.Op != AllReduce || !near(*f.BusGBps, 1) {
		t.Errorf("%+v", f)
	}
	if fenced := mustFit(t, "```json\r\n"+text+"\r\n```\r\n", Options{}); !slices.Equal(fenced.Rows, mustFit(t, text, Options{}).Rows) {
		t.Errorf("%+v", fenced)
	}
	wrong := strings.Replace(resultOf("all-reduce/N"), `"metrics"`, `"wrong_answer": "element 0 is 1", "metrics"`, 1)
	if f := mustFit(t, wrong, Options{}); !strings.Contains(strings.Join(f.Warnings, "\n"), "wrong values in 1 row") {
		t.Errorf("%q", f.Warnings)
	}
}

func check(t *testing.T, text string) {
	f, err := From("log", strings.NewReader(text), Options{MaxSegments: 3, PredictSizes: []int64{1000}})
	if err != nil {
		return
	}
	if _, err := json.Marshal(f); err != nil || f.AlphaUS < 0 || f.Predictions[0].RingUS <= 0 || len(f.Segments) > 3 {
		t.Fatalf("%v: %+v from %q", err, f, text)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(allReduceLog())
	f.Add(resultOf("broadcast/N"))
	f.Fuzz(check)
}

func TestMutatedFilesNeverCrash(t *testing.T) {
	random, seeds := rand.New(rand.NewPCG(1, 2)), []string{allReduceLog()[:1500], resultOf("broadcast/N")}
	pieces := []string{"", "-", "0", "99999999", "e99", "e-99", ".", " ", "\n", "N/A", "NaN", "\xff", "h:1:1 [0] NCCL INFO"}
	for i := range 2000 {
		text := seeds[i%len(seeds)]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text) - 2)
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
		}
		check(t, text)
	}
}
