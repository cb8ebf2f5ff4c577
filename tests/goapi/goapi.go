// Package goapi lists what a checkout's Go packages export, one feature a line, as Go's own api files do.
//
// A feature is a constant, variable, function, type, struct field or method, with its type. A change that would break
// an importer therefore loses a line, and a compatible change only adds lines.
package goapi

import (
	"bytes"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
)

// Module is the prefix of gorun's import paths.
const Module = "github.com/gorun/gorun/"

// Load compiles the packages that match the patterns in a checkout, and returns their exported types.
func Load(checkout string, patterns ...string) ([]*types.Package, error) {
	args := []string{"list", "-C", checkout, "-trimpath", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	list := exec.Command("go", append(args, patterns...)...)
	var stderr bytes.Buffer
	list.Stderr = &stderr

	listing, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &stderr)
	}

	var packages []*types.Package
	for line := range strings.Lines(string(listing)) {
		path, exportFile, _ := strings.Cut(strings.TrimSpace(line), " ")
		if exportFile == "" { // the package has only tests
			continue
		}

		open := func(string) (io.ReadCloser, error) { return os.Open(exportFile) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		if err != nil {
			return nil, err
		}
		packages = append(packages, pkg)
	}
	return packages, nil
}

// Exported returns the objects that a package exports, in order of name.
func Exported(pkg *types.Package) []types.Object {
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, pkg.Scope().Lookup(name))
		}
	}
	return objects
}

// Features returns an object's lines, such as "launcher.Spec.Env []string".
func Features(object types.Object) []string {
	name := strings.TrimPrefix(object.Pkg().Path(), Module) + "." + object.Name()

	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, TypeString(object.Type()), object.Val())}
	case *types.TypeName:
		return append(definition(name, object.Type()), methods(name, object.Type())...)
	default:
		return []string{name + " " + TypeString(object.Type())}
	}
}

// definition gives a struct a line for each field, since it may gain more. Any other type has a single line: a new
// method in an interface breaks those who implement it.
func definition(name string, t types.Type) []string {
	structure, isStruct := t.Underlying().(*types.Struct)
	if !isStruct {
		return []string{name + " type " + TypeString(t.Underlying())}
	}

	features := []string{name + " type struct"}
	for field := range structure.Fields() {
		if field.Exported() {
			features = append(features, name+"."+field.Name()+" "+TypeString(field.Type()))
		}
	}
	return features
}

func methods(name string, t types.Type) []string {
	var features []string
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			features = append(features, name+"."+method.Obj().Name()+" method "+TypeString(method.Type()))
		}
	}
	return features
}

// TypeString spells a type. It leaves out the names of a plain function's parameters, which may change.
func TypeString(t types.Type) string {
	signature, isFunction := t.(*types.Signature)
	if isFunction && signature.TypeParams().Len() == 0 {
		params, results := unnamed(signature.Params()), unnamed(signature.Results())
		t = types.NewSignatureType(nil, nil, nil, params, results, signature.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for variable := range tuple.Variables() {
		variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
	}
	return types.NewTuple(variables...)
}
