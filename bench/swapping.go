package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

const (
	gibibyte       = 1 << 30
	swappingCount  = 4
	requestsPeriod = 10 * time.Second
)

// swappingRows are the parts of the benchmark. ROWS, a list of their names with commas, chooses among them.
var swappingRows = []struct {
	name    string
	measure func(*smallCard)
}{
	{"turns", (*smallCard).answerInTurn},
	{"full", (*smallCard).switchFully},
	{"pinned", (*smallCard).showPinnedMemory},
	{"resident", (*smallCard).runResident},
	{"interactive", (*smallCard).serveBesideTrainer},
	{"identical", (*smallCard).compareAnswers},
}

// smallCard is a GPU that ballast has made small, with unmodified PyTorch programs on it.
type smallCard struct {
	ballast  *pytorchTenant
	plain    *pytorchTenant // has no interposer
	swapping []*pytorchTenant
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
		if !hasSwappingRow(name) {
			check(fmt.Errorf("ROWS has %q; choose from turns, full, pinned, resident, interactive and identical", name))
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

	for _, tenant := range card.all() {
		check(tenant.stdin.Close())
	}
	for _, tenant := range card.all() {
		check(tenant.command.Wait())
		fmt.Fprint(os.Stderr, tenant.stderr.String())
	}
}

func hasSwappingRow(name string) bool {
	for _, row := range swappingRows {
		if row.name == name {
			return true
		}
	}
	return false
}

func openSmallCard(bare, optimized *sharedNode) *smallCard {
	argv := []string{cmp.Or(os.Getenv("PYTHON_EXEC"), "python3"), kit.Path("tests/gpu/testdata/swap_tenant.py")}

	card := &smallCard{ballast: startTenant(bare.command(nil, argv...)), plain: startTenant(bare.command(nil, argv...))}
	for range swappingCount {
		card.swapping = append(card.swapping, startTenant(optimized.command([]string{"GORUN_GPU_SWAP=1"}, argv...)))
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

// tell has a tenant call a method, and waits for it.
func tell(tenant *pytorchTenant, method string, args ...any) kit.Output {
	return tenant.ask(strings.TrimSpace(fmt.Sprintln(append([]any{method}, args...)...))).answer()
}

// call is like tell, and returns one figure of the answer.
func call(tenant *pytorchTenant, key, method string, args ...any) float64 {
	return figure(tell(tenant, method, args...), key)
}

// leaveFree unloads every model, and gives the card so many GiB of free memory.
func (c *smallCard) leaveFree(gib float64) {
	for _, tenant := range c.all() {
		tell(tenant, "unload")
	}
	tell(c.ballast, "leave_free", gib)
}

// linkMs returns the link's time for so many GiB each way.
func (c *smallCard) linkMs(gib float64) float64 {
	return 1000 * gib * gibibyte / c.linkRate
}

// alternate loads two models, and returns the times of requests that go to each in turn. The first switches, which
// fault host memory in, are shown apart.
func (c *smallCard) alternate(modelGiB, freeGiB float64, requests int) (first float64, later []float64) {
	c.leaveFree(freeGiB)
	for seed, tenant := range c.swapping[:2] {
		tell(tenant, "load", modelGiB, seed)
	}

	var times []float64
	for number := range requests + 2 {
		times = append(times, call(c.swapping[number%2], "ms", "request", number))
	}
	return max(times[0], times[1]), times[2:]
}

func (c *smallCard) answerInTurn() {
	const modelGiB, freeGiB = 12, 20

	first, times := c.alternate(modelGiB, freeGiB, 12)
	median := stats.Median(times)
	link := c.linkMs(2*modelGiB - freeGiB)
	show("two models of 12 GiB in 20: a request after a switch",
		"%.0f ms, worst %.0f, first %.0f; the link needs %.0f %s",
		median, slices.Max(times), first, link, target("250 ms, or twice the link's time", median <= max(250, 2*link)))

	c.leaveFree(freeGiB)
	tell(c.plain, "load", modelGiB, 0)
	resident := call(c.plain, "ms", "request", 0)
	byHand := call(c.plain, "ms", "move_by_hand")
	show("  the same, moved by hand with .to()", "%.0f ms; resident, %.0f ms", byHand, resident)
}

// The models overlap by half a GiB, so that at least 16 must move. The whole request counts as the switch.
func (c *smallCard) switchFully() {
	const movedGiB = 16

	first, times := c.alternate(movedGiB+0.5, movedGiB+1, 6)
	median := stats.Median(times)
	percent := 100 * c.linkMs(movedGiB) / median
	show("a full switch of 16 GiB each way", "%.0f ms, first %.0f: %.1f GB/s, %.0f%% of the ceiling %s",
		median, first, 2*movedGiB*gibibyte/median/1e6, percent, target("80%", percent >= 80))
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
	c.alternate(2, 3, 2)

	pinned := pinnedMiB(c.swapping[0])
	show("pinned memory of a tenant that has swapped", "%.0f MiB; with no interposer, %.0f %s",
		pinned, pinnedMiB(c.plain), target("1024 MiB", pinned <= 1024))
}

// runResident compares speeds while everything fits, with an idle neighbour and then with a busy one.
func (c *smallCard) runResident() {
	const modelGiB, rounds, seconds = 2, 7, 0.15

	c.leaveFree(40)
	tell(c.ballast, "unload")
	bare := []*pytorchTenant{c.plain, c.ballast}
	for _, tenant := range slices.Concat(bare, c.swapping[:2]) {
		tell(tenant, "load", modelGiB, 0)
		tell(tenant, "run", "train", 0)
	}

	compare := func(name, kind string, count int) {
		rates := medians(rounds, totalRate(bare[:count], kind, seconds), totalRate(c.swapping[:count], kind, seconds))
		percent := 100 * rates[1] / rates[0]
		show("resident: "+name, "%.1f%% of the speed with no interposer %s", percent, target("98%", percent >= 98))
	}
	compare("serving", "serve", 1)
	compare("training", "train", 1)
	compare("tiny kernels", "launch", 1)
	compare("two trainers that fit together", "train", 2)
}

// totalRate measures tenants that run at once.
func totalRate(tenants []*pytorchTenant, kind string, seconds float64) measurement {
	return func() float64 {
		for _, tenant := range tenants {
			tenant.ask(fmt.Sprint("run ", kind, " ", seconds))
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

	var switches []float64
	for number := range 4 {
		tell(trainer, "run", "train", 0)
		switches = append(switches, call(server, "ms", "request", number))
	}
	oneSwitch := stats.Median(switches[1:])

	tell(trainer, "run", "train", 0)
	alone := call(trainer, "rate", "run", "train", 1.5)

	trainer.ask(fmt.Sprint("run train ", requestsPeriod.Seconds()))
	time.Sleep(requestsPeriod / 2)
	times := []float64{call(server, "ms", "request", 0)}
	percent := 100 * figure(trainer.answer(), "rate") / alone

	trainer.ask("run train 2.5")
	for number := range 3 {
		time.Sleep(500 * time.Millisecond)
		times = append(times, call(server, "ms", "request", number))
	}
	trainer.answer()

	worst := slices.Max(times)
	show("a model beside a trainer: a request", "%.0f ms, worst %.0f; one switch is %.0f %s",
		stats.Median(times), worst, oneSwitch, target("one switch and 100 ms", worst <= oneSwitch+100))
	show("  the trainer, with a request every 10 s", "%.0f%% of its speed %s", percent, target("85%", percent >= 85))
}

// compareAnswers has four tenants answer in turn. No two of them fit, so every request is a switch.
func (c *smallCard) compareAnswers() {
	const modelGiB, freeGiB, switches = 1.5, 2, 200

	c.leaveFree(freeGiB)
	wanted := make([]float64, switches)
	for seed := range swappingCount {
		tell(c.plain, "load", modelGiB, seed)
		for number := seed; number < switches; number += swappingCount {
			wanted[number] = call(c.plain, "answer", "request", number)
		}
		tell(c.plain, "unload")
	}

	for seed, tenant := range c.swapping {
		tell(tenant, "load", modelGiB, seed)
	}

	began := time.Now()
	identical := 0
	for number, answer := range wanted {
		if call(c.swapping[number%swappingCount], "answer", "request", number) == answer {
			identical++
		}
	}

	distinct := len(slices.Compact(slices.Sorted(slices.Values(wanted))))
	show("four tenants of 1.5 GiB in 2, 200 switches", "%d answers bit-identical, %d distinct, %.0f ms each %s",
		identical, distinct, time.Since(began).Seconds()*1000/switches, target("all", identical == switches))
}
