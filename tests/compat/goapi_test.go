package compat

import (
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/goapi"
)

var publicPackages = []string{
	"./launcher", "./rendezvous", "./plugins/...", "./workloads/...", "./native/cuda", "./native/collective",
}

var (
	// generatedService matches gRPC's interfaces, which gain a method with each new call of the protocol.
	generatedService = regexp.MustCompile(`^plugins/pluginpb\.\w+(Client|Server) type interface`)
	qualifiedName    = regexp.MustCompile(`\b\w+\.[A-Z]\w*`)
	parameterName    = regexp.MustCompile(`(\(|, )\w+ `)
)

func TestThePluginAPIRecordOnlyGrows(t *testing.T) {
	t.Parallel()

	record := strings.TrimSpace(readFile(t, checkout()+"/plugins/api.txt"))
	checkOnlyGrows(t, "plugin-api.txt", strings.Split(record, "\n"))
}

func TestThePublicGoPackagesOnlyGrow(t *testing.T) {
	t.Parallel()

	packages, err := goapi.Load(checkout(), publicPackages...)
	if err != nil {
		t.Fatal(err)
	}

	var features []string
	aliases := map[string]string{}
	for _, pkg := range packages {
		for _, object := range goapi.Exported(pkg) {
			features = append(features, goapi.Features(object)...)

			if name, isType := object.(*types.TypeName); isType && name.IsAlias() {
				aliases[pkg.Name()+"."+name.Name()] = goapi.TypeString(types.Unalias(name.Type()))
			}
		}
	}
	features = slices.DeleteFunc(features, generatedService.MatchString)

	current := map[string]bool{}
	for _, feature := range features {
		current[canonical(feature, aliases)] = true
	}
	for _, feature := range released(t, "go-api.txt", features) {
		if !current[canonical(feature, aliases)] {
			t.Errorf("released, but now missing or changed: %s", feature)
		}
	}
}

// canonical spells a feature so that compatible changes make no difference: a type that was renamed and left an alias
// has its new name, and parameters have no names.
func canonical(feature string, aliases map[string]string) string {
	name, description, _ := strings.Cut(feature, " ")

	description = qualifiedName.ReplaceAllStringFunc(description, func(typeName string) string {
		if target, isAlias := aliases[typeName]; isAlias {
			return target
		}
		return typeName
	})
	description = strings.ReplaceAll(description, "chan ", "chan:") // so that it is not taken for a parameter's name
	return name + " " + parameterName.ReplaceAllString(description, "$1")
}

func TestCanonicalIgnoresOnlyCompatibleChanges(t *testing.T) {
	aliases := map[string]string{"p.Old": "p.New"}
	const feature = "p.F func(func(ctx p.Old, n int), chan int)"

	for changed, compatible := range map[string]bool{
		"p.F func(func(c p.New, count int), chan int)": true,
		"p.F func(func(ctx p.Other, n int), chan int)": false,
		"p.F func(func(ctx p.Old, n int64), chan int)": false,
		"p.F func(func(ctx p.Old, n int), int)":        false,
		"p.G func(func(ctx p.Old, n int), chan int)":   false,
	} {
		if same := canonical(changed, aliases) == canonical(feature, aliases); same != compatible {
			t.Errorf("%s: taken for compatible: %v, want %v", changed, same, compatible)
		}
	}
}
