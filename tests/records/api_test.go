package records

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/tests/kit"
)

const (
	module  = "github.com/gorun/gorun/"
	apiFile = "plugins/api.txt"
)

// public gives the packages that plugins build on and, where that is not all, the names in them.
var public = map[string][]string{
	"plugins": nil, "plugins/device": nil, "plugins/plugintest": nil, "native/cuda": nil, "native/collective": nil,
	"rendezvous": {"Client", "TimeoutError", "MaxValue"},
}

// Like Go's own api files, the record has a line for each feature, so a change that breaks someone loses a line.
// A record, unlike a comparison with a tag, holds before the first release and in a checkout without history.
func TestTheAPIOnlyGrows(t *testing.T) {
	current := append(protocolFeatures(), goFeatures(t)...)
	slices.Sort(current)
	for line := range strings.Lines(read(t, apiFile)) {
		if _, kept := slices.BinarySearch(current, strings.TrimSpace(line)); !kept {
			t.Errorf("changing or removing this breaks plugins; if it was never released, delete its line from %s:\n%s", apiFile, line)
		}
	}
	if !t.Failed() {
		checkOrUpdate(t, apiFile, strings.Join(current, "\n")+"\n")
	}
}

func each[T any](list interface {
	Len() int
	Get(int) T
}, visit func(T),
) {
	for i := range list.Len() {
		visit(list.Get(i))
	}
}

func protocolFeatures() (features []string) {
	add := func(format string, args ...any) {
		features = append(features, "protocol "+fmt.Sprintf(format, args...))
	}
	h, file := pluginpb.Handshake, pluginpb.File_plugin_proto
	add("version %d, cookie %s=%s, descriptor %d", h.ProtocolVersion, h.MagicCookieKey, h.MagicCookieValue, pluginpb.HandshakeFD)
	each(file.Services(), func(service protoreflect.ServiceDescriptor) {
		each(service.Methods(), func(m protoreflect.MethodDescriptor) {
			streams := map[bool]string{true: "stream "}
			add("rpc %s(%s%s) %s%s", m.FullName(), streams[m.IsStreamingClient()], m.Input().Name(), streams[m.IsStreamingServer()], m.Output().Name())
		})
	})
	addEnum := func(enum protoreflect.EnumDescriptor) {
		each(enum.Values(), func(v protoreflect.EnumValueDescriptor) { add("enum %s = %d", v.FullName(), v.Number()) })
	}
	var addMessage func(protoreflect.MessageDescriptor)
	addMessage = func(message protoreflect.MessageDescriptor) { // a map is a nested message
		each(message.Fields(), func(f protoreflect.FieldDescriptor) { add("field %s = %d %s", f.FullName(), f.Number(), typeOf(f)) })
		each(message.Enums(), addEnum)
		each(message.Messages(), addMessage)
	}
	each(file.Enums(), addEnum)
	each(file.Messages(), addMessage)
	return features
}

func typeOf(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	if field.Message() != nil {
		name = string(field.Message().Name())
	} else if field.Enum() != nil {
		name = string(field.Enum().Name())
	}
	if field.Cardinality() == protoreflect.Repeated {
		return "repeated " + name
	} else if oneof := field.ContainingOneof(); oneof != nil && oneof.IsSynthetic() {
		return "optional " + name
	} else if oneof != nil {
		return fmt.Sprint(name, " in ", oneof.Name())
	}
	return name
}

func goFeatures(t *testing.T) (features []string) {
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		output := kit.Run(nil, "go", "list", "-C", kit.Path(""), "-trimpath", "-export", "-f", "{{.Export}}", path)
		if err := output.Err(); err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(output.Stdout))
	})
	for path, names := range public {
		pkg, err := compiled.Import(module + path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() && (names == nil || slices.Contains(names, name)) {
				for _, feature := range featuresOf(object) {
					features = append(features, path+"."+name+feature)
				}
			}
		}
	}
	return features
}

func featuresOf(object types.Object) []string {
	if constant, isConstant := object.(*types.Const); isConstant {
		return []string{" const " + show(object.Type()) + " = " + constant.Val().String()}
	} else if _, isType := object.(*types.TypeName); !isType {
		return []string{" " + show(object.Type())}
	}
	features := []string{" type " + show(object.Type().Underlying())} // whole for an interface, which a new method breaks
	if fields, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
		features = []string{" type struct"}
		for field := range fields.Fields() {
			if field.Exported() {
				features = append(features, "."+field.Name()+" "+show(field.Type()))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			features = append(features, "."+method.Obj().Name()+" method "+show(method.Type()))
		}
	}
	return features
}

// show leaves out the names of a function's parameters, which may change.
func show(t types.Type) string {
	signature, isFunction := t.(*types.Signature)
	if !isFunction || signature.TypeParams().Len() > 0 {
		return types.TypeString(t, (*types.Package).Name)
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
		}
		return types.NewTuple(variables...)
	}
	bare := types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	return types.TypeString(bare, (*types.Package).Name)
}
