package records

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// protocolFeatures returns a line for the handshake, and for each call, field and enum value of plugin.proto.
func protocolFeatures() []string {
	var record protocolRecord

	handshake := pluginpb.Handshake
	record.add("version %d, cookie %s=%s, descriptor %d",
		handshake.ProtocolVersion, handshake.MagicCookieKey, handshake.MagicCookieValue, pluginpb.HandshakeFD)

	file := pluginpb.File_plugin_proto
	for service := range all(file.Services()) {
		record.addService(service)
	}
	record.addEnums(file.Enums())
	record.addMessages(file.Messages())
	return record.features
}

type protocolRecord struct {
	features []string
}

func (r *protocolRecord) add(format string, args ...any) {
	r.features = append(r.features, "protocol "+fmt.Sprintf(format, args...))
}

func (r *protocolRecord) addService(service protoreflect.ServiceDescriptor) {
	for method := range all(service.Methods()) {
		request := payload(method.Input(), method.IsStreamingClient())
		response := payload(method.Output(), method.IsStreamingServer())
		r.add("rpc %s(%s) %s", method.FullName(), request, response)
	}
}

func (r *protocolRecord) addEnums(enums protoreflect.EnumDescriptors) {
	for enum := range all(enums) {
		for value := range all(enum.Values()) {
			r.add("enum %s = %d", value.FullName(), value.Number())
		}
	}
}

func (r *protocolRecord) addMessages(messages protoreflect.MessageDescriptors) {
	for message := range all(messages) {
		for field := range all(message.Fields()) {
			r.add("field %s = %d %s", field.FullName(), field.Number(), fieldType(field))
		}
		r.addEnums(message.Enums())
		r.addMessages(message.Messages()) // a map field is a nested message
	}
}

func payload(message protoreflect.MessageDescriptor, streams bool) string {
	if streams {
		return "stream " + string(message.Name())
	}
	return string(message.Name())
}

func fieldType(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.Message() != nil:
		name = string(field.Message().Name())
	case field.Enum() != nil:
		name = string(field.Enum().Name())
	}

	oneof := field.ContainingOneof()
	switch {
	case field.Cardinality() == protoreflect.Repeated:
		return "repeated " + name
	case oneof == nil:
		return name
	case oneof.IsSynthetic():
		return "optional " + name
	default:
		return fmt.Sprintf("%s in %s", name, oneof.Name())
	}
}

// descriptors is any of protoreflect's lists.
type descriptors[T any] interface {
	Len() int
	Get(int) T
}

func all[T any](list descriptors[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
