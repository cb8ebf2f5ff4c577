package interpose

import (
	"math/rand"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

func TestParseRequest(t *testing.T) {
	got, err := ParseRequest(`hami:lib=/opt/a\:b\,c/x=y.so:as=hami-old`)

	want := Request{Name: "hami", Label: "hami-old", Options: map[string]string{"lib": "/opt/a:b,c/x=y.so"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}

	for _, text := range []string{"hami:", "hami:/opt/x.so", "hami:lib=a:lib=b", "a,b"} {
		if got, err := ParseRequest(text); err == nil {
			t.Errorf("%q: %+v", text, got)
		}
	}
}

func TestARequestReadsBackAsWritten(t *testing.T) {
	awkward := func(picks []uint8) (text string) {
		for _, pick := range picks {
			text += string(`\:,= a`[pick%6])
		}
		return text
	}

	err := quick.Check(func(value, label []uint8) bool {
		request := Request{"preload", "x" + awkward(label), map[string]string{"lib": awkward(value)}}
		got, err := ParseRequest(request.String())
		return err == nil && reflect.DeepEqual(got, request)
	}, &quick.Config{Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Error(err)
	}
}

func TestAnInterposerInTheSystemPreloadFileInvalidatesAComparison(t *testing.T) {
	injected := kit.Fixture("saboteur.so")
	file := filepath.Join(t.TempDir(), "ld.so.preload")

	if strings.Contains(injected, " ") {
		t.Skip("the loader cannot preload a path with a blank")
	}

	content := "# a comment\n" + kit.Fixture("inert.so") + "\r\n" + injected + "\n"
	if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}

	inherited := FindInherited(nil, file)
	if !slices.Equal(inherited.Libraries, []string{injected}) {
		t.Fatalf("%+v", inherited)
	}

	err := inherited.Check(nil, Limits{}, true)
	if err == nil || !strings.Contains(err.Error(), "CUDA_DISABLE_CONTROL=true") {
		t.Errorf("a baseline: %v", err)
	}

	for _, requested := range [][]string{nil, {injected}} {
		if err := inherited.Check(requested, Limits{}, false); err != nil {
			t.Errorf("a plain run under %v: %v", requested, err)
		}
	}
}

func TestInheritedLimits(t *testing.T) {
	oneGiB := Limits{Memory: Memory{MemoryBytes: 1 << 30}}
	high := Limits{Sharing: results.Sharing{Priority: "high"}}

	for _, c := range []struct {
		variable   string
		limits     Limits
		comparison bool
		conflicts  bool
	}{
		{"CUDA_DEVICE_MEMORY_LIMIT_0=1024m", oneGiB, true, false},
		{"CUDA_DEVICE_MEMORY_LIMIT_3=2g", oneGiB, false, true},
		{"CUDA_DEVICE_MEMORY_LIMIT=0", oneGiB, true, false},
		{"CUDA_DEVICE_SM_LIMIT=30", Limits{}, false, false},
		{"CUDA_DEVICE_SM_LIMIT=30", Limits{}, true, true},
		{"CUDA_DEVICE_SM_LIMIT=30", Limits{ComputePercent: 50}, false, true},
		{"GPU_CORE_UTILIZATION_POLICY=DISABLE", Limits{ComputePercent: 50}, false, true},
		{"GPU_CORE_UTILIZATION_POLICY=disable", Limits{}, true, false},
		{"GPU_CORE_UTILIZATION_POLICY=disable", high, false, true},
		{"CUDA_TASK_PRIORITY=0", high, false, false},
		{"CUDA_TASK_PRIORITY=1", high, false, true},
		{"CUDA_TASK_PRIORITY=1", Limits{}, true, false},
	} {
		err := FindInherited([]string{c.variable}, os.DevNull).Check([]string{"/a/library.so"}, c.limits, c.comparison)
		if (err != nil) != c.conflicts {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestASymptomSplitOverTwoWritesIsSeen(t *testing.T) {
	var passed strings.Builder
	watcher := (&Setup{Symptoms: map[string]string{"pid is error": "warned"}}).Watch(&passed)
	for _, piece := range []string{"a long line before the host pid i", "s error!\n"} {
		if _, err := watcher.Write([]byte(piece)); err != nil {
			t.Fatal(err)
		}
	}

	isPassedOn := strings.HasSuffix(passed.String(), "host pid is error!\n")
	if !isPassedOn || !slices.Equal(watcher.Warnings(), []string{"warned"}) {
		t.Errorf("%q, %q", watcher.Warnings(), &passed)
	}
}

func TestParseMemory(t *testing.T) {
	const gpuBytes = 81559 << 20

	for text, want := range map[string]int64{
		"4g":      4 << 30,
		"1048576": 1 << 20,
		"50%":     40779 << 20,
		" 100 % ": gpuBytes,
		"0.0001%": 1 << 20,
	} {
		if got, err := ParseMemory(text); err != nil || got.On(gpuBytes).MemoryBytes != want {
			t.Errorf("%q: got %+v, %v; want %d bytes", text, got.On(gpuBytes), err, want)
		}
	}

	for _, text := range []string{"4096", "1048575", "512k", "0", "0%", "101%", "-5%", "NaN%", "%", "4g%"} {
		if got, err := ParseMemory(text); err == nil {
			t.Errorf("%q: got %+v, want an error", text, got)
		}
	}
}
