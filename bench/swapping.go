package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

const (
	gibibyte      = 1 << 30
	swappingCount = 4

	// requestGap lets the model that has just answered count as idle.
	requestGap = 40 * time.Millisecond
	// requestPeriod is half of the target's, which shortens the run and doubles the trainer's loss.
	requestPeriod = 5 * time.Second
	// lull is longer than SWAP_RETURN_TIME, after which a job that is swapped out is no longer expected back.
	lull = 21 * time.Second
)

// swappingRows are the parts of the benchmark. ROWS, a list of their names with commas, chooses among them.
// The first comes before anything has been swapped.
var swappingRows = []struct {
	name    string
	measure func(*smallCard)
}{
	{"resident", (*smallCard).runResident},
	{"turns", (*smallCard).answerInTurn},
	{"full", (*smallCard).switchFully},
	{"pinned", (*smallCard).showPinnedMemory},
	{"identical", (*smallCard).compareAnswers},
	{"interactive", (*smallCard).serveBesideTrainer},
	{"lull", (*smallCard).runBesideSwappedModel},
}

// smallCard is a GPU that ballast has made small, with unmodified PyTorch programs on it.
type smallCard struct {
	ballast  *pytorchTenant
	plain    *pytorchTenant // has no interposer
	swapping []*pytorchTenant
	nodeDir  string
	linkRate float64 // bytes a second each way, with both in use
}

// swapping measures programs that do not fit together, under `optimized` with swap.
func swapping(on device) {
	if on == cpu {
		showAbsent("PyTorch tenants", "a GPU")
		return
	}

	chosen := os.Getenv("ROWS")
	for _, name := range strings.FieldsFunc(chosen, func(r rune) bool { return r == ',' }) {
		if !slices.Contains(swappingRowNames(), name) {
			check(fmt.Errorf("ROWS has %q; choose from %s", name, strings.Join(swappingRowNames(), ", ")))
		}
	}

	bare := openSharedNode(on, sharingLayer{interposer: none})
	defer bare.close()
	optimized := openSharedNode(on, sharingLayer{interposer: thisBuild().optimized()})
	defer optimized.close()

	card := openSmallCard(bare, optimized)
	for _, row := range swappingRows {
		if chosen == "" || slices.Contains(strings.Split(chosen, ","), row.name) {
			row.measure(card)
		}
	}

	stopTenants(card.all()...)
}

func swappingRowNames() []string {
	var names []string
	for _, row := range swappingRows {
		names = append(names, row.name)
	}
	return names
}

func openSmallCard(bare, optimized *sharedNode) *smallCard {
	start := func(node *sharedNode, env ...string) *pytorchTenant {
		python := kit.Python()
		command := node.command(env, python, kit.Path("tests/gpu/testdata/swap_tenant.py"))
		command.Stderr = os.Stderr // for the library's warnings, and with LIBCUDA_LOG_LEVEL=4 its moves

		return startTenant(command)
	}

	card := &smallCard{ballast: start(bare), plain: start(bare), nodeDir: optimized.dir}
	for range swappingCount {
		card.swapping = append(card.swapping, start(optimized, "GORUN_GPU_SWAP=1"))
	}
	for _, tenant := range card.all() {
		tenant.answer()
	}

	card.linkRate = call(card.ballast, "rate", "link")
	show("the link's two-way ceiling", "%.1f GB/s", 2*card.linkRate/1e9)
	return card
}

func (c *smallCard) all() []*pytorchTenant {
	return append([]*pytorchTenant{c.ballast, c.plain}, c.swapping...)
}

func (c *smallCard) unloadAll() {
	for _, tenant := range c.all() {
		tell(tenant, "unload")
	}
}

// leaveFree unloads every model, and gives the card so many GiB of free memory.
func (c *smallCard) leaveFree(gib float64) {
	c.unloadAll()
	tell(c.ballast, "leave_free", gib)
}

// swappedGiB reads a tenant's row of the swap table, whose format is in native/interposer/swap/policy/row.h.
func (c *smallCard) swappedGiB(tenant *pytorchTenant) float64 {
	const rowBytes, swappedOffset, pidOffset = 256, 72, 128

	for row := range slices.Chunk(must(os.ReadFile(filepath.Join(c.nodeDir, "swap.v1.table"))), rowBytes) {
		if int(binary.NativeEndian.Uint32(row[pidOffset:])) == tenant.command.Process.Pid {
			return float64(binary.NativeEndian.Uint64(row[swappedOffset:])) / gibibyte
		}
	}
	return 0
}

// switches describe requests that each followed a switch. Times are in ms, and include the request's own.
type switches struct {
	first  float64 // the longer of each model's first, which faults host memory in and is left out of the rest
	median float64
	worst  float64

	movedGiB float64 // each way, by the median
	linkMs   float64 // the link's time for that
}

// alternate loads two models, and sends requests to each in turn.
func (c *smallCard) alternate(modelGiB, freeGiB float64, requests int) switches {
	c.leaveFree(freeGiB)
	for seed, tenant := range c.swapping[:2] {
		tell(tenant, "load", modelGiB, seed)
	}

	var times, moved []float64
	for number := range 2 + requests {
		time.Sleep(requestGap)
		moved = append(moved, c.swappedGiB(c.swapping[number%2]))
		times = append(times, call(c.swapping[number%2], "ms", "request", number))
	}

	movedGiB := stats.Median(moved[2:])
	return switches{
		first:    slices.Max(times[:2]),
		median:   stats.Median(times[2:]),
		worst:    slices.Max(times[2:]),
		movedGiB: movedGiB,
		linkMs:   1000 * movedGiB * gibibyte / c.linkRate,
	}
}

func (s switches) String() string {
	return fmt.Sprintf("%.0f ms (worst %.0f, first %.0f); %.2f GiB each way take the link %.0f",
		s.median, s.worst, s.first, s.movedGiB, s.linkMs)
}

func (c *smallCard) answerInTurn() {
	const modelGiB, freeGiB = 12, 20

	measured := c.alternate(modelGiB, freeGiB, 8)
	show("two models of 12 GiB in 20: a request after a switch", "%v %s",
		measured, target("250 ms, or twice the link's time", measured.median <= max(250, 2*measured.linkMs)))

	c.leaveFree(freeGiB)
	tell(c.plain, "load", modelGiB, 0)
	resident := call(c.plain, "ms", "request", 0)
	byHand := call(c.plain, "ms", "move_by_hand", 2*modelGiB-freeGiB)
	show("  the same, with 4 GiB moved by hand with .to()", "%.0f ms; resident, %.0f ms", byHand, resident)
}

// Each model has half a GiB that can stay, beside swap's headroom.
func (c *smallCard) switchFully() {
	const movedGiB, stayingGiB, headroomGiB = 16, 0.5, 0.25

	measured := c.alternate(movedGiB+stayingGiB, movedGiB+2*stayingGiB+headroomGiB, 4)
	residentMs := medians(3, func() float64 { return call(c.swapping[1], "ms", "request", 0) })[0]
	show("a request after a full switch", "%v; resident, %.1f ms", measured, residentMs)

	switchMs := measured.median - residentMs
	percent := 100 * measured.linkMs / switchMs
	show("  the switch of 16 GiB each way", "%.0f ms: %.1f%% of the ceiling %s",
		switchMs, percent, target("80%", percent >= 80))
}

// The driver's pinned memory is in mappings of these files.
var pinnedFiles = []string{"/dev/zero", "/dev/nvidiactl"}

func pinnedMiB(tenant *pytorchTenant) float64 {
	maps := must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", tenant.command.Process.Pid)))

	var bytes uint64
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		must(fmt.Sscanf(line, "%x-%x", &start, &end))
		if slices.ContainsFunc(pinnedFiles, func(file string) bool { return strings.Contains(line, file) }) {
			bytes += end - start
		}
	}
	return float64(bytes) / (1 << 20)
}

func (c *smallCard) showPinnedMemory() {
	c.alternate(1, 1.5, 1)

	pinned := pinnedMiB(c.swapping[0])
	show("pinned memory of a tenant that has swapped", "%.0f MiB; with no interposer, %.0f %s",
		pinned, pinnedMiB(c.plain), target("1024 MiB", pinned <= 1024))
}

// runResident compares speeds while everything fits, with an idle neighbour and then with a busy one.
func (c *smallCard) runResident() {
	const modelGiB = 2

	c.unloadAll()
	bare := []*pytorchTenant{c.plain, c.ballast}
	for _, tenant := range slices.Concat(bare, c.swapping[:2]) {
		tell(tenant, "load", modelGiB, 0)
		tell(tenant, "run", "train", 0)
	}

	c.compareEachKind("resident")

	const rounds, seconds = 5, 0.08
	compareSpeeds("resident: two trainers that fit together", rounds,
		totalRate(bare, "train", seconds), totalRate(c.swapping[:2], "train", seconds))
}

// runBesideSwappedModel compares speeds beside a model that has just been swapped out, and again after a lull. It then
// times that model's return, which finds a trainer whose queue nothing has kept short.
func (c *smallCard) runBesideSwappedModel() {
	const modelGiB, sleeperGiB, freeGiB = 2, 7, 8
	resident, sleeper := c.swapping[0], c.swapping[1]

	c.unloadAll()
	tell(c.plain, "load", modelGiB, 0)
	tell(c.plain, "run", "train", 0)
	tell(c.ballast, "leave_free", freeGiB)
	tell(sleeper, "load", sleeperGiB, 1)
	tell(resident, "load", modelGiB, 0)
	tell(resident, "run", "train", 0)

	oneSwitch := call(sleeper, "ms", "request", 0)
	lullEnds := time.Now().Add(lull)
	tell(resident, "run", "train", 0)
	c.compareEachKind("beside a model just swapped out")
	time.Sleep(time.Until(lullEnds))
	c.compareEachKind("beside one that has long been idle")

	swappedGiB := c.swappedGiB(sleeper)
	resident.ask("run train 1")
	time.Sleep(500 * time.Millisecond)
	afterLull := call(sleeper, "ms", "request", 1)
	resident.answer()
	show("  its first request, beside a trainer", "%.0f ms for %.2f GiB; the first switch, from an idle one, took %.0f",
		afterLull, swappedGiB, oneSwitch)
}

// compareEachKind compares the first swapping tenant with the plain one.
func (c *smallCard) compareEachKind(situation string) {
	const seconds = 0.02

	compare := func(name, kind string, rounds int) {
		compareSpeeds(situation+": "+name, rounds,
			totalRate([]*pytorchTenant{c.plain}, kind, seconds), totalRate(c.swapping[:1], kind, seconds))
	}
	compare("serving", "serve", 20)
	compare("training", "train", 20)
	compare("tiny kernels", "launch", 80) // they run at the CPU's pace, which varies far more
}

// A host's speed changes many times a second, so each short run is compared with the bare one beside it.
func compareSpeeds(name string, rounds int, bare, swapping measurement) {
	rates := interleave(rounds, bare, swapping)
	percent := 100 * math.Exp(medianLogRatio(rates[1], rates[0]))
	show(name, "%.1f%% of the speed with no interposer %s", percent, target("98%", percent >= 98))
}

// totalRate measures tenants that run at once.
func totalRate(tenants []*pytorchTenant, kind string, seconds float64) measurement {
	return func() float64 {
		for _, tenant := range tenants {
			tenant.ask("run", kind, seconds)
		}

		total := 0.0
		for _, tenant := range tenants {
			total += figure(tenant.answer(), "rate")
		}
		return total
	}
}

// The trainer has 6 GiB of weights, and as much again in gradients.
func (c *smallCard) serveBesideTrainer() {
	server, trainer := c.swapping[0], c.swapping[1]
	c.leaveFree(20)
	tell(server, "load", 12, 0)
	tell(trainer, "load", 6, 1)

	var besideIdle []float64
	for number := range 3 {
		tell(trainer, "run", "train", 0)
		time.Sleep(requestGap)
		besideIdle = append(besideIdle, call(server, "ms", "request", number))
	}
	oneSwitch := stats.Median(besideIdle[1:])

	tell(trainer, "run", "train", 0)
	alone := call(trainer, "rate", "run", "train", 0.5)

	trainer.ask("run", "train", requestPeriod.Seconds())
	time.Sleep(requestPeriod / 2)
	times := []float64{call(server, "ms", "request", 0)}
	percent := 100 * figure(trainer.answer(), "rate") / alone

	trainer.ask("run train 1")
	for number := range 2 {
		time.Sleep(300 * time.Millisecond)
		times = append(times, call(server, "ms", "request", number))
	}
	trainer.answer()

	worst := slices.Max(times)
	show("a model beside a trainer: a request", "%.0f ms, worst %.0f; one switch is %.0f %s",
		stats.Median(times), worst, oneSwitch, target("one switch and 100 ms", worst <= oneSwitch+100))
	show("  the trainer, with a request every 5 s", "%.0f%% of its speed %s",
		percent, target("85% with one every 10 s", percent >= 85))
}

// compareAnswers has four tenants answer in turn. No two of them fit, so every request is a switch.
func (c *smallCard) compareAnswers() {
	const modelGiB, freeGiB, requests = 0.75, 1, 200

	c.leaveFree(freeGiB)
	wanted := make([]float64, requests)
	for seed := range swappingCount {
		tell(c.plain, "load", modelGiB, seed)
		for number := seed; number < requests; number += swappingCount {
			wanted[number] = call(c.plain, "answer", "request", number)
		}
		tell(c.plain, "unload")
	}

	for seed, tenant := range c.swapping {
		tell(tenant, "load", modelGiB, seed)
	}

	began := time.Now()
	identical, switched := 0, 0
	for number, answer := range wanted {
		if c.swappedGiB(c.swapping[number%swappingCount]) > 0 {
			switched++
		}
		if call(c.swapping[number%swappingCount], "answer", "request", number) == answer {
			identical++
		}
	}

	distinct := len(slices.Compact(slices.Sorted(slices.Values(wanted))))
	show("four tenants of 0.75 GiB in 1, 200 requests",
		"%d switches, %d answers bit-identical (%d distinct), %.0f ms each %s",
		switched, identical, distinct, time.Since(began).Seconds()*1000/requests,
		target("all", identical == requests && switched == requests))
}
