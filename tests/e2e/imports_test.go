package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// layers lists gorun's packages from the top down. A package may import those of its own layer and of lower ones. An
// entry covers the packages beneath it too, unless they have an entry of their own.
var layers = [][]string{
	{"cmd", "bench", "tests", "examples"},
	{"internal/cli"},
	{"plugins/plugintest"},
	{"internal/plugindev", "internal/report"},
	{"internal/experiment"},
	{"internal/analyze", "internal/node/doctor"},
	{"internal/job"},
	{"internal/measure/harness"},
	{"internal/cluster", "internal/node", "internal/tenants"},
	{"internal/measure", "internal/version"},

	// The rest are public, so they import nothing from internal.
	{"workloads"},
	{"plugins"},
	{"native"},
	{"launcher", "rendezvous"},
	{"failure", "units"},
}

// forbidden holds what a package may not import, although the layers would allow it.
var forbidden = map[string][]string{
	"launcher":         {"rendezvous"},
	"rendezvous":       {"launcher", "os/exec"},
	"native":           {"launcher"},
	"workloads":        {"launcher", "plugins/host"},
	"plugins/device":   {"launcher", "plugins/host"},
	"plugins/pluginpb": {"launcher", "plugins/host"},
}

// soleImporters holds the libraries that only one part of gorun may use.
var soleImporters = map[string]string{
	"github.com/NVIDIA/go-nvml": "internal/node/telemetry",
	"github.com/urfave/cli":     "internal/cli",
}

func isWithin(pkg, parent string) bool {
	return pkg == parent || strings.HasPrefix(pkg, parent+"/")
}

// layerOf returns the index of a package's layer, by its longest entry.
func layerOf(pkg string) (layer int, found bool) {
	longest := 0
	for i, entries := range layers {
		for _, entry := range entries {
			if isWithin(pkg, entry) && len(entry) > longest {
				layer, longest = i, len(entry)
			}
		}
	}
	return layer, longest > 0
}

// importViolation returns the rule that an import breaks, or "".
func importViolation(importer, imported string) string {
	importerLayer, _ := layerOf(importer)
	if importedLayer, isOurs := layerOf(imported); isOurs && importedLayer < importerLayer {
		return "it is in a higher layer"
	}

	isImported := func(parent string) bool { return isWithin(imported, parent) }
	for parent, imports := range forbidden {
		if isWithin(importer, parent) && slices.ContainsFunc(imports, isImported) {
			return parent + " must stand without it"
		}
	}

	if importer == "plugins" && (isImported("launcher") || isImported("plugins/host")) {
		return "the SDK must not import the host"
	}

	for library, soleImporter := range soleImporters {
		if isImported(library) && !isWithin(importer, soleImporter) {
			return "only " + soleImporter + " may"
		}
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()

	const format = `{{.ImportPath}} {{join .Imports " "}}`
	listing := succeed(t, nil, "go", "list", "-C", kit.Path(""), "-f", format, "./...").Stdout
	listing = strings.ReplaceAll(listing, "github.com/gorun/gorun/", "")

	for line := range strings.Lines(listing) {
		importer, imports, _ := strings.Cut(line, " ")
		if _, found := layerOf(importer); !found {
			t.Errorf("%s is in no layer; add it to one in this file", importer)
		}

		for imported := range strings.FieldsSeq(imports) {
			if reason := importViolation(importer, imported); reason != "" {
				t.Errorf("%s imports %s: %s", importer, imported, reason)
			}
		}
	}
}

func TestTheImportRulesCatchEachKindOfViolation(t *testing.T) {
	for _, wrong := range [][2]string{
		{"internal/job", "internal/cli"},
		{"internal/job/interpose", "internal/experiment/sweep"},
		{"internal/measure/results", "internal/measure/harness"},
		{"plugins/host", "internal/version"},
		{"plugins/interposers", "workloads/rvq"},
		{"plugins", "plugins/host"},
		{"workloads/swap", "plugins/host"},
		{"native/cuda", "plugins"},
		{"rendezvous", "os/exec"},
		{"internal/job", "github.com/urfave/cli/v2"},
	} {
		if importViolation(wrong[0], wrong[1]) == "" {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}
