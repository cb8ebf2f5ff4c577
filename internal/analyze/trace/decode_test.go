package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const smallTrace = `{"schemaVersion": 1, "distributedInfo": {"rank": 2, "world_size": 4}, "traceEvents": [
{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1, "ts": 1712195495505000, "dur": 100},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaGraphLaunch", "pid": 1, "tid": 1, "ts": 1712195495505001.001, "dur": 2, "args": {"correlation": 5}},
{"ph": "X", "cat": "kernel", "name": "a\"<b>\u00e9\\", "ts": 1712195495505010.001, "dur": 20.002, "args": {"stream": 7, "correlation": 5, "grid": [1, 1]}},
{"ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllReduce", "ts": 1712195495505020.003, "dur": 40, "args": {"stream": 8, "correlation": 5}},
{"ph": "X", "cat": "gpu_memcpy", "name": "hipMemcpyAsync", "ts": 1712195495505080.001, "dur": 10, "args": {"stream": 7, "bytes": 50000, "GB/s": 5}},
{"ph": "M", "name": "process_name", "args": {"name": "python"}}
]}`

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

func read(text string) (*Rank, error) {
	r, err := decode(strings.NewReader(text), false)
	if err != nil {
		return nil, err
	}
	return reduce("file", r, Options{Top: 5, Timeline: true}), nil
}

func TestExactFigures(t *testing.T) {
	r, err := read(smallTrace)
	if err != nil {
		t.Fatal(err)
	}
	want := Temporal{SpanUS: 80, IdleUS: 19.998, ComputeUS: 20.002, NonComputeUS: 40, IdlePct: 25, ComputePct: 25, NonComputePct: 50, OverlapPct: new(25.0)}
	if !reflect.DeepEqual(r.Temporal, want) || r.Rank != 2 || r.TopKernels[1].Name != `a"<b>é\` || r.Copies[0].GBps != 5 {
		t.Errorf("%+v", r)
	}
	if l := r.Launches; l.Calls != 1 || l.Kernels != 2 || l.Delay.MaxUS != 17.002 || r.Idle[0].OtherUS != 49.998 {
		t.Errorf("%+v, %+v", l, r.Idle)
	}
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	want, _ := read(smallTrace)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(smallTrace)
	spellings := map[string]string{
		"gzip": gzipped(smallTrace), "two gzip members": gzipped(smallTrace[:99]) + gzipped(smallTrace[99:]),
		"BOM": "\uFEFF" + smallTrace, "BOM in gzip": gzipped("\uFEFF" + smallTrace), "UTF-16": utf16,
	}
	for name, pair := range map[string][2]string{
		"CRLF": {"\n", "\r\n"}, "no spaces": {": ", ":"}, "inf": {`"GB/s": 5`, `"GB/s": inf`}, "exponents": {`"dur": 40`, `"dur": 4.0e1`},
		"quoted numbers": {`"dur": 40`, `"dur": "40"`}, "whole floats": {`"stream": 7`, `"stream": 7.0`}, "old categories": {`"kernel"`, `"Kernel"`},
		"a step marked twice": {`{"ph": "M"`, `{"cat": "cpu_op", "name": "ProfilerStep#1", "pid": 1, "tid": 1, "ts": 1712195495505001, "dur": 98}, {"ph": "M"`},
		"control characters":  {"python", "py\x01\nthon"}, "a last comma": {"}\n]", "},\n]"},
	} {
		spellings[name] = strings.ReplaceAll(smallTrace, pair[0], pair[1])
	}
	// Every byte of the trace in turn meets the end of the scanner's buffer.
	for before := range len(smallTrace) {
		if got, err := read("{" + strings.Repeat(" ", firstBufferBytes-before-1) + smallTrace[1:]); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%d bytes before the end of the buffer: %v, %+v", before, err, got)
		}
	}
	for name, text := range spellings {
		if got, err := read(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, %+v", name, err, got)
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
	for cause, text := range map[string]string{
		"it is empty":               " \n",
		"it is not JSON":            "size,time\n",
		`no "traceEvents"`:          `{"schema": 1}`,
		"is not a list":             `{"traceEvents": 3}`,
		`at byte 27 there is "\"ts`: `{"traceEvents": [{"dur": 1 "ts": 2}]}`,
		"the end of the file":       smallTrace + smallTrace,
		"nests more than 64":        `{"traceEvents": [` + strings.Repeat("[", 1<<20),
		"16 MiB for one event":      `{"traceEvents": [{"name": "` + strings.Repeat("x", 17<<20),
		"checksum":                  string(damaged),
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
	if _, err := decode(iotest.TimeoutReader(iotest.HalfReader(strings.NewReader(smallTrace+strings.Repeat(" ", 1<<20)))), false); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("a failed read: %v", err)
	}
}

func TestABombIsRefusedAfterReadingLittleOfIt(t *testing.T) {
	bomb := &countingReader{Reader: strings.NewReader(gzipped(`{"traceEvents": [`) + strings.Repeat(gzipped(strings.Repeat("{},", 1<<20)), 1000))}
	if _, err := decode(bomb, false); !errors.Is(err, errBomb) || bomb.count > 128<<10 {
		t.Errorf("%v, after %d bytes", err, bomb.count)
	}
}

// analyse runs all of the analysis on whatever decodes.
func analyse(t *testing.T, text []byte, roundUS bool) {
	r, err := decode(bytes.NewReader(text), roundUS)
	if err != nil {
		if json.Valid(text) && (errors.Is(err, errTruncated) || strings.Contains(err.Error(), "not valid JSON")) {
			t.Fatalf("%v: %q", err, text)
		}
		return
	}
	rank := reduce("file", r, Options{RoundUS: roundUS, Top: 5, Timeline: true})
	if !rank.hasGPU {
		return
	}
	ranks := []*Rank{rank, rank}
	if _, err := json.Marshal([]any{rank, diagnose(ranks, findStragglers(ranks))}); err != nil {
		t.Fatalf("%v: %q", err, text)
	}
	if sum := rank.IdlePct + rank.ComputePct + rank.NonComputePct; !roundUS && rank.SpanUS > 0 && (sum < 99.98 || sum > 100.02 || rank.IdlePct < 0) {
		t.Fatalf("%+v: %q", rank.Temporal, text)
	}
}

func fuzzSeeds() []string {
	return []string{smallTrace, storm(3, 2, 2, 0.1).String(), storm(2, 4, 2, 0.1).capped(7).String()}
}

func FuzzRead(f *testing.F) {
	for _, seed := range append(fuzzSeeds(), gzipped(smallTrace), "[]") {
		f.Add([]byte(seed), false)
	}
	f.Fuzz(analyse)
}

func TestMutatedTracesNeverCrash(t *testing.T) {
	random, seeds := rand.New(rand.NewPCG(1, 2)), fuzzSeeds()
	pieces := []string{"", "-", "0", "9", "99999999", "e9", "e-9", ".", `"`, `\`, "[", "}", ",", "null", "\xff"}
	for i := range 5000 {
		text := seeds[i%len(seeds)]
		for range 1 + random.IntN(4) {
			at := random.IntN(len(text) - 2)
			if digit := strings.IndexAny(text[at:len(text)-2], "0123456789"); digit >= 0 && i%4 > 0 {
				at += digit
			}
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
		}
		analyse(t, []byte(text), i%2 == 0)
	}
}
