package metrics

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/tenants"
)

// series is something that has samples, with its labels as they are written.
type series[T any] struct {
	labels string
	of     T
}

// Write writes a snapshot in Prometheus' text format.
func Write(w io.Writer, snapshot tenants.Snapshot) error {
	var (
		gpus             []series[tenants.GPU]
		outside, insides []series[tenants.Tenant]
	)

	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	label := func(name, value string) string { return "," + name + `="` + escaper.Replace(value) + `"` }

	for _, gpu := range snapshot.GPUs {
		ofGPU := (label("gpu", gpu.Label()) + label("uuid", gpu.UUID))[1:]
		gpus = append(gpus, series[tenants.GPU]{ofGPU + label("model", gpu.Model), gpu})

		outsideRow := tenants.Tenant{MemoryUsedBytes: new(int64)}

		for _, t := range snapshot.TenantsOf(gpu) {
			if t.Outside {
				outsideRow = t

				continue
			}

			labels := ofGPU + label("tenant", t.Name) + label("id", t.ID) + label("user", t.User) +
				label("namespace", t.Namespace) + label("pod", t.Pod)
			insides = append(insides, series[tenants.Tenant]{labels, t})
		}

		if isKnownToNVML := gpu.Index != nil; isKnownToNVML {
			outside = append(outside, series[tenants.Tenant]{ofGPU, outsideRow})
		}
	}

	text := bufio.NewWriter(w) // which keeps its first error for Flush

	writeHeader(text, "gorun_tenants", gauge, "The node's tenants. A job counts once for each of its GPUs.")
	fmt.Fprintln(text, "gorun_tenants", len(insides))

	writeFamilies(text, gpuFamilies(), gpus)
	writeFamilies(text, outsideFamilies(), outside)
	writeFamilies(text, tenantFamilies(), insides)

	return text.Flush()
}

func writeHeader(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func writeFamilies[T any](w io.Writer, families []family[T], all []series[T]) {
	for _, f := range families {
		writeHeader(w, f.name, f.kind, f.help)

		for _, s := range all {
			if value := f.valueOf(s.of); value != nil {
				fmt.Fprintf(w, "%s{%s} %s\n", f.name, s.labels, strconv.FormatFloat(*value, 'f', -1, 64))
			}
		}
	}
}
