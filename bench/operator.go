package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/internal/tenants/metrics"
	"github.com/gorun/gorun/tests/kit"
)

const (
	scrapedTenants = 256
	// scrapeInterval is far shorter than any Prometheus uses.
	scrapeInterval = 100 * time.Millisecond
)

// operatorTools measures `gorun gpu` on a crowded node. A GPU has no room for so many contexts, so the tenants are
// always on the CPU driver.
func operatorTools(on device) {
	if on != cpu {
		showAbsent("a scrape of 256 tenants", "the CPU driver: bench cpu operator")
		return
	}

	dir := tempDir()
	defer os.RemoveAll(dir)
	check(os.Setenv(tenants.DirVariable, dir))

	var running []*kit.Tenant
	for i := range scrapedTenants {
		name := fmt.Sprint("job-", i)
		env := append(kit.UnderOptimized(must(os.MkdirTemp(dir, name))), kit.CPUDriver(), "GORUN_JOB_NAME="+name,
			"CUDA_DEVICE_MEMORY_LIMIT=256m", "CUDA_DEVICE_SM_LIMIT=50")

		tenant := must(kit.StartTenant(env, kit.Fixture("limits"), "tenant"))
		defer tenant.Finish()

		running = append(running, tenant)
	}

	reader := tenants.ThisNode()
	showScrapes(reader, running[0])
	showChanges(reader)

	began := time.Now()
	running[1].Kill()
	for len(reader.Read().Tenants) == scrapedTenants {
		time.Sleep(time.Millisecond)
	}
	gone := time.Since(began)
	show("a killed tenant is gone after", "%d ms %s", gone.Milliseconds(), target("2 s", gone < 2*time.Second))
}

func showScrapes(reader *tenants.Reader, tenant *kit.Tenant) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = metrics.Serve(ctx, listener, reader.Read) }() // a scrape reports any failure

	var scrapeMS []float64
	scrape := func() {
		began := time.Now()
		response := must(http.Get("http://" + listener.Addr().String() + metrics.Path))
		body := must(io.ReadAll(response.Body))
		response.Body.Close()

		// The last tenant may not have published yet.
		if strings.Contains(string(body), fmt.Sprintln("gorun_tenants", scrapedTenants)) {
			scrapeMS = append(scrapeMS, time.Since(began).Seconds()*1000)
		}
	}

	shareAlone := func() float64 { return must(tenant.Ask("share 1")) }
	shareWhileScraped := func() float64 {
		share := make(chan float64)
		go func() { share <- shareAlone() }()

		for {
			select {
			case got := <-share:
				return got
			case <-time.After(scrapeInterval):
				scrape()
			}
		}
	}

	shares := medians(5, shareAlone, shareWhileScraped)
	median := stats.Median(scrapeMS)
	show("a scrape of 256 tenants", "%.1f ms, at most %.1f %s",
		median, slices.Max(scrapeMS), target("50 ms", median < 50))
	show("a tenant's share of 50%, scraped 10 times a second", "%.1f%%, and %.1f%% unscraped", shares[1], shares[0])
}

func showChanges(reader *tenants.Reader) {
	var appliedMS []float64
	for i := range 20 {
		changed := must(reader.Limit(context.Background(), fmt.Sprint("job-", i), tenants.Change{ComputePercent: 25}))
		appliedMS = append(appliedMS, changed.AppliedMS)
	}

	longest := slices.Max(appliedMS)
	show("a change is applied, and seen to be, after", "%.0f ms, at most %.0f %s",
		stats.Median(appliedMS), longest, target("100 ms", longest < 100))
}
