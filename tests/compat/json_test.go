package compat

import (
	"encoding/json"
	"fmt"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/goapi"
)

// The fields are checked twice. Real output proves that a command prints them. The Go types cover the fields that
// only appear on a GPU or after a failure.

// jsonCommands holds a command line for each kind of JSON output.
var jsonCommands = map[string]string{
	"run":           "--nproc 2 combined --steps 3 --centroids 16 --interposer optimized --gpu-memory 1g",
	"list":          "list",
	"doctor":        "doctor",
	"plugin-check":  "plugin check optimized",
	"sweep-dry-run": "sweep kernel-storm --dry-run",
	"compare":       "compare testdata/saved/sweep testdata/saved/sweep",
	"fit":           "fit testdata/saved/collectives.json --predict-size 1g --predict-ranks 8",
	"trace-summary": "trace summary testdata/saved/trace",
	"trace-diff":    "trace diff testdata/saved/trace testdata/saved/trace",
}

func TestCommandsPrintEveryReleasedField(t *testing.T) {
	t.Parallel()

	var fields []string
	for name, commandLine := range jsonCommands {
		output := gorun(t, append(strings.Fields(commandLine), "--json")...)
		fields = append(fields, fieldsOfValue(name+" ", decode(t, output))...)
	}

	// Whether doctor has advice depends on the machine.
	fields = slices.DeleteFunc(fields, func(field string) bool { return strings.Contains(field, ".advice ") })
	checkOnlyGrows(t, "json-output.txt", fields)
}

func decode(t *testing.T, text string) any {
	t.Helper()

	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// fieldsOfValue returns a line for each field in a decoded document, such as ".cases[].name string".
func fieldsOfValue(path string, value any) []string {
	var fields []string
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			fields = append(fields, fieldsOfValue(path+"[]", element)...)
		}
	case map[string]any:
		for key, member := range value {
			fields = append(fields, fmt.Sprintf("%s.%s %s", path, key, kindOfValue(member)))
			fields = append(fields, fieldsOfValue(path+"."+key, member)...)
		}
	}
	return fields
}

func kindOfValue(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case float64:
		return "number"
	case bool:
		return "boolean"
	default:
		return "null"
	}
}

// documentTypes names the Go types of the JSON documents. Only -freeze uses it: internal types may be renamed and
// moved, so the test looks for any type that has a document's fields.
var documentTypes = []string{
	"results.Result", "results.Manifest", "results.Trial", "results.Summary", "results.Changes", "results.Isolation",
	"results.Hunt", "trace.Summary", "trace.Diff", "fit.Fit", "conformance.Finding",
}

func TestTypesKeepEveryReleasedField(t *testing.T) {
	t.Parallel()
	fieldsByType := internalTypes(t)

	var current []string
	for _, name := range documentTypes {
		for _, field := range fieldsByType[name] {
			current = append(current, name+" "+field)
		}
	}

	documents := map[string][]string{}
	for _, line := range released(t, "json-types.txt", current) {
		name, field, _ := strings.Cut(line, " ")
		documents[name] = append(documents[name], field)
	}

	for name, fields := range documents {
		if closest, missing := closestType(fields, fieldsByType); len(missing) > 0 {
			t.Errorf("no type has all the fields of %s; %s lacks:\n%s", name, closest, strings.Join(missing, "\n"))
		}
	}
}

// internalTypes returns the JSON fields of each exported type under internal.
func internalTypes(t *testing.T) map[string][]string {
	packages, err := goapi.Load(checkout(), "./internal/...")
	if err != nil {
		t.Fatal(err)
	}

	fieldsByType := map[string][]string{}
	for _, pkg := range packages {
		for _, object := range goapi.Exported(pkg) {
			if _, isType := object.(*types.TypeName); isType {
				fieldsByType[filepath.Base(pkg.Path())+"."+object.Name()] = fieldsOfType("", object.Type(), nil)
			}
		}
	}
	return fieldsByType
}

// closestType returns the type that lacks the fewest of the wanted fields, and those that it lacks.
func closestType(wanted []string, fieldsByType map[string][]string) (closest string, missing []string) {
	missing = wanted
	for name, fields := range fieldsByType {
		lacking := slices.DeleteFunc(slices.Clone(wanted), func(field string) bool {
			return slices.Contains(fields, field)
		})
		if len(lacking) < len(missing) {
			closest, missing = name, lacking
		}
	}
	return closest, missing
}

// fieldsOfType returns a line for each value that encoding/json writes for a type. enclosing holds the types that it
// is inside, which ends the walk of a recursive one.
func fieldsOfType(path string, t types.Type, enclosing []types.Type) []string {
	if slices.Contains(enclosing, t) {
		return nil
	}
	enclosing = append(slices.Clone(enclosing), t)

	if marshalsAsText, _, _ := types.LookupFieldOrMethod(t, true, nil, "MarshalText"); marshalsAsText != nil {
		return []string{path + " string"}
	}

	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return fieldsOfType(path, t.Elem(), enclosing)
	case *types.Slice:
		return fieldsOfType(path+"[]", t.Elem(), enclosing)
	case *types.Array:
		return fieldsOfType(path+"[]", t.Elem(), enclosing)
	case *types.Map:
		return fieldsOfType(path+".*", t.Elem(), enclosing)
	case *types.Struct:
		return fieldsOfStruct(path, t, enclosing)
	case *types.Basic:
		return []string{path + " " + kindOfBasic(t)}
	default:
		return []string{path + " any"}
	}
}

// fieldsOfStruct follows tagged and embedded fields. gorun's documents have no others.
func fieldsOfStruct(path string, structure *types.Struct, enclosing []types.Type) []string {
	var fields []string
	for i := range structure.NumFields() {
		field := structure.Field(i)
		name, _, _ := strings.Cut(reflect.StructTag(structure.Tag(i)).Get("json"), ",")

		switch {
		case name == "" && field.Embedded():
			fields = append(fields, fieldsOfType(path, field.Type(), enclosing)...)
		case name != "" && name != "-":
			fields = append(fields, fieldsOfType(path+"."+name, field.Type(), enclosing)...)
		}
	}
	return fields
}

func kindOfBasic(t *types.Basic) string {
	switch {
	case t.Info()&types.IsBoolean != 0:
		return "boolean"
	case t.Info()&types.IsInteger != 0:
		return "integer"
	case t.Info()&types.IsFloat != 0:
		return "number"
	default:
		return "string"
	}
}
