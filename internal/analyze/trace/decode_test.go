package trace

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const smallTrace = `{"schemaVersion": 1, "distributedInfo": {"rank": 2, "world_size": 4}, "traceEvents": [
{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1,
 "ts": 1712195495505000, "dur": 100},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaGraphLaunch", "pid": 1, "tid": 1,
 "ts": 1712195495505001.001, "dur": 2, "args": {"correlation": 5}},
{"ph": "X", "cat": "kernel", "name": "a\"<b>\u00e9\\",
 "ts": 1712195495505010.001, "dur": 20.002, "args": {"stream": 7, "correlation": 5, "grid": [1, 1]}},
{"ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllReduce",
 "ts": 1712195495505020.003, "dur": 40, "args": {"stream": 8, "correlation": 5}},
{"ph": "X", "cat": "gpu_memcpy", "name": "hipMemcpyAsync",
 "ts": 1712195495505080.001, "dur": 10, "args": {"stream": 7, "bytes": 50000, "GB/s": 5}},
{"ph": "M", "name": "process_name", "args": {"name": "python"}}
]}`

func gzipped(text string) string {
	var packed bytes.Buffer

	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text) // a buffer takes everything
	w.Close()

	return packed.String()
}

func read(text string) (*Rank, error) {
	r, err := decode(strings.NewReader(text), false)
	if err != nil {
		return nil, err
	}

	return analyseRank("file", r, Options{Top: 5, Timeline: true}), nil
}

func mustRead(t *testing.T, text string) *Rank {
	t.Helper()

	r, err := read(text)
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}

	return r
}

func TestExactFigures(t *testing.T) {
	r := mustRead(t, smallTrace)

	want := Temporal{
		SpanUS:        80,
		IdleUS:        19.998,
		ComputeUS:     20.002,
		NonComputeUS:  40,
		IdlePct:       25,
		ComputePct:    25,
		NonComputePct: 50,
		OverlapPct:    new(25.0),
	}
	if !reflect.DeepEqual(r.Temporal, want) {
		t.Errorf("got %+v, want %+v", r.Temporal, want)
	}

	if r.Rank != 2 || r.TopKernels[1].Name != `a"<b>é\` || r.Copies[0].GBps != 5 || r.Idle[0].OtherUS != 49.998 {
		t.Errorf("%+v", r)
	}

	if l := r.Launches; l.Calls != 1 || l.Kernels != 2 || l.Delay.MaxUS != 17.002 {
		t.Errorf("%+v", l)
	}
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	const secondMark = `{"cat": "cpu_op", "name": "ProfilerStep#1", "pid": 1, "tid": 1, ` +
		`"ts": 1712195495505001, "dur": 98}, `

	want := mustRead(t, smallTrace)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(smallTrace)
	replace := func(old, with string) string { return strings.ReplaceAll(smallTrace, old, with) }

	spellings := map[string]string{
		"gzip":                gzipped(smallTrace),
		"two gzip members":    gzipped(smallTrace[:99]) + gzipped(smallTrace[99:]),
		"BOM":                 "\uFEFF" + smallTrace,
		"BOM in gzip":         gzipped("\uFEFF" + smallTrace),
		"UTF-16":              utf16,
		"CRLF":                replace("\n", "\r\n"),
		"no spaces":           replace(": ", ":"),
		"inf":                 replace(`"GB/s": 5`, `"GB/s": inf`),
		"exponents":           replace(`"dur": 40`, `"dur": 4.0e1`),
		"quoted numbers":      replace(`"dur": 40`, `"dur": "40"`),
		"whole floats":        replace(`"stream": 7`, `"stream": 7.0`),
		"old categories":      replace(`"kernel"`, `"Kernel"`),
		"a step marked twice": replace(`{"ph": "M"`, secondMark+`{"ph": "M"`),
		"control characters":  replace("python", "py\x01\nthon"),
		"a last comma":        replace("}\n]", "},\n]"),
	}

	for name, text := range spellings {
		if got, err := read(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, %+v", name, err, got)
		}
	}
}

func TestAnyByteMayEndTheScannersBuffer(t *testing.T) {
	want := mustRead(t, smallTrace)

	for inFirstBuffer := range len(smallTrace) {
		padding := strings.Repeat(" ", initialBufferBytes-inFirstBuffer-1)

		if got, err := read("{" + padding + smallTrace[1:]); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%d bytes before the end of the buffer: %v, %+v", inFirstBuffer, err, got)
		}
	}
}

func TestUnescapedQuotesAreReadWithAWarning(t *testing.T) {
	want := mustRead(t, smallTrace)

	for _, name := range []string{`load "train" split`, `"`, `ends with "`, `{"lr": 1, "name": "x"}`, `a", "b`} {
		label := `{"cat": "user_annotation", "name": "` + name + `", "pid": 1, "tid": 1, ` +
			`"ts": 1712195495505050, "dur": 2}, `
		got := mustRead(t, strings.Replace(smallTrace, `{"ph": "M"`, label+`{"ph": "M"`, 1))

		if got.totals[totalKey{HostCode, name}].count != 1 || !reflect.DeepEqual(got.Temporal, want.Temporal) {
			t.Errorf("%s: %+v", name, got)
		}

		if !slices.ContainsFunc(got.warnings, func(w string) bool { return strings.Contains(w, "unescaped quotes") }) {
			t.Errorf("%s: warnings %q", name, got.warnings)
		}
	}
}

func TestUnescapedQuotesOutsideAnEventsName(t *testing.T) {
	want := mustRead(t, smallTrace)

	for old, with := range map[string]string{
		`"python"`:           `"my "main" thread"`,
		`"schemaVersion": 1`: `"traceName": "runs/"a"/trace.json"`,
	} {
		got := mustRead(t, strings.Replace(smallTrace, old, with, 1))
		if !reflect.DeepEqual(got.Temporal, want.Temporal) || len(got.warnings) != 1 {
			t.Errorf("%s: %+v", with, got)
		}
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	for _, whole := range []string{smallTrace, gzipped(smallTrace)} {
		for length := 2; length < len(whole); length++ {
			if _, err := read(whole[:length]); !errors.Is(err, errTruncated) {
				t.Fatalf("%d of %d bytes: %v", length, len(whole), err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	damaged := []byte(gzipped(smallTrace))
	damaged[len(damaged)-6]++

	textByCause := map[string]string{
		"it is empty":               " \n",
		"it is not JSON":            "size,time\n",
		`no "traceEvents"`:          `{"schema": 1}`,
		"is not a list":             `{"traceEvents": 3}`,
		`at byte 27 there is "\"ts`: `{"traceEvents": [{"dur": 1 "ts": 2}]}`,
		"the end of the file":       smallTrace + smallTrace,
		"nests more than 64":        `{"traceEvents": [` + strings.Repeat("[", 1<<20),
		"16 MiB for one event":      `{"traceEvents": [{"name": "` + strings.Repeat("x", 17<<20),
		"checksum":                  string(damaged),
	}

	for cause, text := range textByCause {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestAFailedReadIsReported(t *testing.T) {
	file := strings.NewReader(smallTrace + strings.Repeat(" ", 1<<20))

	if _, err := decode(iotest.TimeoutReader(iotest.HalfReader(file)), false); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestAGzipBombIsRefusedAfterReadingLittleOfIt(t *testing.T) {
	member := gzipped(strings.Repeat("{},", 1<<20))
	bomb := &countingReader{Reader: strings.NewReader(gzipped(`{"traceEvents": [`) + strings.Repeat(member, 1000))}

	if _, err := decode(bomb, false); !errors.Is(err, errGzipBomb) || bomb.count > 128<<10 {
		t.Errorf("%v, after %d bytes", err, bomb.count)
	}
}
