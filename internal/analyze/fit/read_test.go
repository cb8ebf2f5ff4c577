package fit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// expectSameAsClean checks that a log gives exactly the rows of the clean all-reduce, with no warning.
func expectSameAsClean(t *testing.T, text string) {
	t.Helper()

	for _, inPlace := range []bool{false, true} {
		want := mustFit(t, allReduce().String(), Options{InPlace: inPlace})
		got := mustFit(t, text, Options{InPlace: inPlace})

		expectWarnings(t, got)

		if got.Op != AllReduce || got.Ranks != 4 || !slices.Equal(got.Rows, want.Rows) {
			t.Errorf("in place %v: %s on %d ranks, with other rows (%d)", inPlace, got.Op, got.Ranks, len(got.Rows))
		}
	}
}

func TestPastedLogsReadLikeCleanOnes(t *testing.T) {
	const (
		info     = "node7:812:845 [0] NCCL INFO Launch mode Parallel 1 2 3 4\n"
		emptyRow = "0 0 float sum -1 0.1 0.00 0.00 0 0.1 0.00 0.00 0\n"
	)

	clean := allReduce().String()
	replace := func(pattern, with string) string { return regexp.MustCompile(pattern).ReplaceAllString(clean, with) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)

	for name, text := range map[string]string{
		"CRLF":            replace("\n", "\r\n"),
		"CR":              replace("\n", "\r"),
		"BOM":             "\uFEFF" + clean,
		"UTF-16":          utf16,
		"tabs":            replace(" +", "\t"),
		"no-break spaces": replace(" ", "\u00a0"),
		"Markdown":        replace(`(\d) +`, "$1 | "),
		"colours":         replace("(?m)^(.*)$", "\x1b[32m$1\x1b[0m"),
		"mpirun --xml":    replace("(?m)^(.*)$", `<stdout rank="0">$1&#010;</stdout>`),
		"a glued prefix":  replace("(?m)^ *", "[1,0]<stdout>:"),
		"rows alone":      replace("(?m)^#.*\n", ""),
		"a size of zero":  replace("(?m)^( +16 )", emptyRow+"$1"),
		"a prompt":        "$ ./build/all_reduce_perf -b 8 -e 4G -f 2\n```\n" + clean + "```",

		"NCCL's log between rows":         replace("\n", "\n"+info),
		"NCCL's log after the root":       replace("-1 ", "-1"+info),
		"NCCL's log after the first half": replace(`      0 `, " 0"+info),
		"NCCL's log at the end":           replace("0\n", "0"+info+"\n"),
	} {
		t.Run(name, func(t *testing.T) { expectSameAsClean(t, text) })
	}
}

func TestLaunchersPrefixes(t *testing.T) {
	for launcher, prefix := range map[string]string{
		"srun --label":              " 0: ",
		"mpiexec -prepend-rank":     "[0] ",
		"mpirun --tag-output":       "[1,0]<stdout>:",
		"mpirun 5 --output tag":     "[prterun-node-77@1,0]<stdout>: ",
		"mpirun --timestamp-output": "Mon Jan  6 12:00:00 2025[1,0]<stdout>:",
		"torchrun --tee":            "[default0]:",
		"pdsh":                      "node-01: ",
		"kubectl logs --prefix":     "[pod/nccl_perf-0/main] ",
		"docker logs --timestamps":  "2025-01-02T03:04:05.678Z ",
		"a time and a rank":         "12:00:00 [0] ",
		"braces":                    "{0} ",
	} {
		// Some launchers label each line, and others each write.
		for where, separator := range map[string]string{"each line": "", "each write": prefix, "broken": "\n"} {
			t.Run(launcher+"/"+where, func(t *testing.T) {
				p := allReduce()
				p.separator = separator

				expectSameAsClean(t, prefix+strings.ReplaceAll(p.String(), "\n", "\n"+prefix))
			})
		}
	}
}

func TestATimestampMayChangeWithinARow(t *testing.T) {
	p := allReduce()
	p.separator = "Mon Jan  6 12:00:01 2025<stdout>:"

	expectSameAsClean(t, strings.ReplaceAll(p.String(), "\n", "\nMon Jan  6 12:00:00 2025<stdout>:"))
}

func TestLayouts(t *testing.T) {
	const (
		perIteration = " time algbw busbw #wrong i_min i_max i_p99 i_cv%"
		start        = "# size count type redop root"
	)

	endingIn := func(cells string) func(us, algbw, busbw float64) string {
		return func(us, algbw, busbw float64) string {
			return fmt.Sprintf(" %8.2f %7.2f %7.2f %s", us, algbw, busbw, cells)
		}
	}

	for name, change := range map[string]func(*printer){
		"-c 0": func(p *printer) { p.timing = endingIn("N/A") },
		"-S 1": func(p *printer) { p.suffix = "  2025-11-02 09:30:00" },
		"-I 1 -S 1": func(p *printer) {
			p.header = start + perIteration + perIteration + " timestamp"
			p.timing = endingIn("0 20.10 26.20 26.20 3.10")
			p.suffix = "  2025-11-02 09:30:00"
		},
		"-I 1, broken over lines": func(p *printer) {
			p.header = start + perIteration + perIteration
			p.timing = endingIn("0\n 20.10 26.20 26.20 3.10")
		},
		"side work": func(p *printer) {
			p.header = start + " time algbw busbw copybw #wrong time algbw busbw copybw #wrong"
			p.timing = endingIn("1200 0")
		},
		"no root, and the largest error": func(p *printer) {
			p.header = "# size count type redop time algbw busbw error time algbw busbw error"
			p.device = "#   Rank  %d Pid 10 on node device  0 [0x19] V100\n"
			p.columns = "float sum"
			p.timing = endingIn("2e-07")
		},
	} {
		p := allReduce()
		change(&p)
		t.Run(name, func(t *testing.T) { expectSameAsClean(t, p.String()) })
		t.Run(name+", rows alone", func(t *testing.T) { expectSameAsClean(t, p.rows()) })
	}
}

func TestTheFirstLayoutHasMilliseconds(t *testing.T) {
	p := withColumns("float sum", 1.5)
	p.device = "#   Rank  %d on node device  0 [0x19] P100\n"
	p.header = "# bytes N type op time algbw busbw res time algbw busbw res"
	p.time = func(size float64) float64 { return 2000 + size/10e3 }
	p.timing = func(us, algbw, busbw float64) string {
		return fmt.Sprintf("  %7.3f  %5.2f  %5.2f  %7.0e", us/1e3, algbw, busbw, 0.0)
	}

	for _, text := range []string{p.String(), p.rows()} {
		f := mustFit(t, text, Options{})
		expectModel(t, f, AllReduce, 4, 2000, 15)
		expectWarnings(t, f)
	}
}

func TestAnAlgbwThatLeavesOutTheRanksOwnPart(t *testing.T) {
	p := withColumns("float", 0.75)
	p.parts = 4
	p.timing = func(us, _, busbw float64) string { return fmt.Sprintf(" %8.2f %7.2f %7.2f 0e+00", us, busbw, busbw) }

	oldAllGather := mustFit(t, p.rows(), Options{})
	expectModel(t, oldAllGather, AllGather, 4, 10, 150)
	expectWarnings(t, oldAllGather)

	p.columns = "float -1"
	hypercube := mustFit(t, "# Collective test starting: hypercube_perf\n"+p.String(), Options{})
	expectModel(t, hypercube, AllGather, 4, 10, 150)
	expectWarnings(t, hypercube, "no model of hypercube_perf")
}

func TestABandwidthTooWideForItsColumn(t *testing.T) {
	f := mustFit(t, "1048576 262144 float sum -1 0.70 1498 0.00 0\n1073741824 268435456 float sum -1 0.75 1e+06 0.00 0",
		Options{})
	if len(f.Rows) != 2 || f.Op != "" {
		t.Errorf("%q, in %d rows", f.Op, len(f.Rows))
	}
}

func TestNCCLTestsJSON(t *testing.T) {
	f := mustFit(t, ncclJSON(), Options{})
	expectModel(t, f, AllReduce, 4, 10, 300)
	expectWarnings(t, f)

	expectModel(t, mustFit(t, ncclJSON(), Options{InPlace: true}), AllReduce, 4, 20, 150)
}

func TestTypesAndReductionsAreNotMixed(t *testing.T) {
	slow := func(columns string, factor float64) string {
		p := withColumns(columns, 1.5)
		p.time = func(size float64) float64 { return factor * twoProtocols(size) }

		return p.rows()
	}
	text := slow("int8 sum -1", 3) + slow("float sum -1", 1) + slow("float prod -1", 2)

	f := mustFit(t, text, Options{})
	expectModel(t, f, AllReduce, 4, 10, 300)
	expectWarnings(t, f, "type float; the file also has int8; choose with --type", "also has prod; choose with --redop")

	expectModel(t, mustFit(t, text, Options{DataType: "int8"}), AllReduce, 4, 30, 100)
	expectModel(t, mustFit(t, text, Options{Reduction: "prod"}), AllReduce, 4, 20, 150)
}

func TestSplitRanksAreCountedInOneGroup(t *testing.T) {
	var devices string
	for rank := range 8 {
		devices += fmt.Sprintf("#  Rank %2d Group %2d Pid 10 on node device 0 [0x19] GPU\n", rank, rank%2)
	}

	f := mustFit(t, devices+allReduce().rows(), Options{})
	expectModel(t, f, AllReduce, 4, 10, 300)
	expectWarnings(t, f, "2 groups at once")
}

func TestAnUnnamedOperationIsInferredFromItsColumns(t *testing.T) {
	uncheckedInPlace := func(p printer) string { return strings.ReplaceAll(p.String(), " 0\n", " N/A\n") }

	for want, log := range map[Operation]string{
		ReduceScatter: withColumns("float sum -1", 0.75).String(),
		AllGather:     withColumns("float", 0.75).String(),
		Broadcast:     withColumns("half none 0", 1).String(),
		Reduce:        withColumns("bfloat16 sum 3", 1).String(),
		AllToAll:      uncheckedInPlace(withColumns("uint8 none -1", 0.75)),
		SendReceive:   uncheckedInPlace(withColumns("float sum -1", 1)),
	} {
		expectModel(t, mustFit(t, log, Options{}), want, 4, 10, 200*want.BusFactor(4))
	}
}

func TestWarnings(t *testing.T) {
	clean := allReduce().String()
	broadcast := "# Collective test starting: broadcast_perf\n" + withColumns("float none 0", 1).String()

	for _, c := range []struct{ want, text string }{
		{"wrong values in 1 row", strings.Replace(clean, "      0\n", "     12\n", 1)},
		{"wrong values in 1 row", strings.Replace(clean, "      0\n", " 1.04858e+06\n", 1)},
		{"values out of bounds", strings.Replace(clean, "0 OK", "3 FAILED", 1)},
		{"garbled, the first on line 9", strings.Replace(clean, "10.00", "1O.00", 1)},
		{"more than once", clean + clean},
		{"also has broadcast on 4", broadcast + clean},
		{"not that of all-reduce on 3", strings.Replace(clean, "Rank  3", "...", 1)},
		{"grouped 8 operations", strings.Replace(clean, "minBytes 16", "agg iters: 8", 1)},
		{"left out a run: its cputime", clean + strings.ReplaceAll(clean, " time", " cputime")},
		{"Test timeout (60s)", clean + "node: Test timeout (60s) common.cu:401\n"},
	} {
		t.Run(c.want, func(t *testing.T) {
			f := mustFit(t, c.text, Options{})
			expectWarnings(t, f, c.want)

			if !near(*f.BusGBps, 300) {
				t.Errorf("%v GB/s", *f.BusGBps)
			}
		})
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	hostTimes := allReduce()
	hostTimes.timing = func(_, algbw, busbw float64) string { return fmt.Sprintf(" 7.50 %.2f %.2f 0", algbw, busbw) }

	for _, c := range []struct {
		want, text string
		options    Options
	}{
		{want: "cputime column (-C 1)", text: strings.ReplaceAll(hostTimes.String(), " time", " cputime")},
		{want: "cputime column (-C 1)", text: strings.ReplaceAll(ncclJSON(), `"time"`, `"cpu_time"`)},
		{want: "if that column is cputime", text: hostTimes.rows()},
		{want: "send different amounts", text: "# Collective test starting: alltoallv_perf\n" + hostTimes.String()},
		{want: "not one whole JSON result", text: ncclJSON()[:900]},
		{want: `none of its "results"`, text: `{"version": 3, "args": ["all_reduce_perf"]}`},
		{want: "unhandled system error", text: "node: Test NCCL failure common.cu:1 'unhandled system error'"},
		{want: "only of float", text: allReduce().String(), options: Options{DataType: "half"}},
		{want: "leave out --type", text: gorunResult("all-reduce/N"), options: Options{DataType: "half"}},
	} {
		if _, err := fitText(c.text, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestGorunResults(t *testing.T) {
	text := gorunResult("all-gather/N", "all-reduce/N", "all-gather/N/in-place")

	f := mustFit(t, text, Options{Op: AllGather, InPlace: true})
	expectModel(t, f, AllGather, 2, 21, 0.5)

	if f.Device != "cpu" {
		t.Errorf("the device is %q", f.Device)
	}

	expectModel(t, mustFit(t, text, Options{}), AllReduce, 2, 12, 1)
	expectModel(t, mustFit(t, "```json\r\n"+text+"\r\n```\r\n", Options{}), AllReduce, 2, 12, 1)

	wrong := strings.Replace(gorunResult("all-reduce/N"), `"metrics"`, `"wrong_answer": "element 0", "metrics"`, 1)
	expectWarnings(t, mustFit(t, wrong, Options{}), "wrong values in 1 row")
}

// expectRefusalOrValidFit reports whether the text was fitted.
func expectRefusalOrValidFit(t *testing.T, text string) bool {
	f, err := fitText(text, Options{PredictSizes: []int64{1000}})
	if err != nil {
		return false
	}

	if _, err := json.Marshal(f); err != nil {
		t.Fatalf("%v, from %q", err, text)
	}

	if f.AlphaUS < 0 || f.Predictions[0].RingUS <= 0 || len(f.Segments) > 3 {
		t.Fatalf("%+v, from %q", f, text)
	}

	return true
}

func fuzzSeeds() []string {
	return []string{allReduce().String()[:1500], gorunResult("broadcast/N"), ncclJSON()}
}

func FuzzRead(f *testing.F) {
	for _, seed := range fuzzSeeds() {
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, text string) { expectRefusalOrValidFit(t, text) })
}

func TestMutatedFilesNeverCrash(t *testing.T) {
	const mutants = 2000

	random := rand.New(rand.NewPCG(1, 2))
	seeds := fuzzSeeds()
	pieces := []string{
		"", "-", "0", "99999999", "e99", "e-99", ".", " ", "\n", "N/A", "NaN", "\xff", "h:1:1 [0] NCCL INFO",
	}
	fitted := 0

	for i := range mutants {
		text := seeds[i%len(seeds)]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text) - 2)
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
		}

		if expectRefusalOrValidFit(t, text) {
			fitted++
		}
	}

	if fitted < mutants/4 {
		t.Errorf("only %d of %d mutants reached the fit", fitted, mutants)
	}
}
