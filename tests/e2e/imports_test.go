package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	forbidden := map[string]string{ // importers, and what they may not import
		`^launcher`:                     `^(internal|plugins|workloads|native)`,
		`^rendezvous`:                   `^(internal|plugins|workloads|native|launcher|os/exec)`,
		`^workloads`:                    `^(internal|launcher|plugins/host)`,
		`^plugins(/device|/pluginpb)?$`: `^(internal|launcher|workloads|plugins/host)`,
		`^native`:                       `^(internal|plugins|workloads|launcher)`,
	}
	only := map[string]string{"go-nvml": "internal/node/telemetry", "urfave/cli": "internal/cli"}
	listing := succeed(t, nil, "go", "list", "-C", kit.Path(""), "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Stdout
	for line := range strings.Lines(strings.ReplaceAll(listing, "github.com/gorun/gorun/", "")) {
		words := strings.Fields(line)
		for _, imported := range words[1:] {
			for importer, pattern := range forbidden {
				if regexp.MustCompile(importer).MatchString(words[0]) && regexp.MustCompile(pattern).MatchString(imported) {
					t.Errorf("%s imports %s", words[0], imported)
				}
			}
			for library, user := range only {
				if strings.Contains(imported, library) && words[0] != user {
					t.Errorf("%s imports %s", words[0], imported)
				}
			}
		}
	}
}
