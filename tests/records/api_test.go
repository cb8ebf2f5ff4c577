package records

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/goapi"
	"github.com/gorun/gorun/tests/kit"
)

const apiFile = "plugins/api.txt"

// sdkPackages are those that plugins build on.
var sdkPackages = []string{
	"./plugins", "./plugins/device", "./plugins/plugintest", "./native/cuda", "./native/collective", "./rendezvous",
}

// storeClient is the part of package rendezvous that a plugin meets.
var storeClient = []string{"Client", "TimeoutError", "MaxValue"}

// The record has a line for each feature, so a change that breaks a plugin loses a line.
func TestTheAPIOnlyGrows(t *testing.T) {
	current := append(protocolFeatures(), goFeatures(t)...)
	slices.Sort(current)

	for line := range strings.Lines(read(t, apiFile)) {
		if !slices.Contains(current, strings.TrimSpace(line)) {
			t.Errorf("changing or removing this breaks plugins; if it was never released, delete it from %s:\n%s",
				apiFile, line)
		}
	}

	if !t.Failed() {
		checkOrUpdate(t, apiFile, strings.Join(current, "\n")+"\n")
	}
}

func goFeatures(t *testing.T) []string {
	packages, err := goapi.Load(kit.Path(""), sdkPackages...)
	if err != nil {
		t.Fatal(err)
	}

	var features []string
	for _, pkg := range packages {
		for _, object := range goapi.Exported(pkg) {
			if pkg.Name() != "rendezvous" || slices.Contains(storeClient, object.Name()) {
				features = append(features, goapi.Features(object)...)
			}
		}
	}
	return features
}
