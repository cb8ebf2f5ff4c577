package pmix

/*
#include <stdlib.h>
#include "abi.h"
*/
import "C"

import (
	"bytes"
	"fmt"
	"unsafe"
)

// attribute is a key of the PMIx standard with its value, which has one of the types that [arena.store] takes.
type attribute struct {
	key   string
	value any
}

// rankID is a number that PMIx wants typed as a rank.
type rankID int

// arena is C memory that is freed all at once.
type arena struct {
	blocks []unsafe.Pointer
	// objects own their bytes, unless the library has taken them, which leaves a null pointer.
	objects []*C.pmix_byte_object_t
}

// allocate returns count zeroed items in C memory.
func allocate[T any](a *arena, count int) []T {
	if count == 0 {
		return nil
	}

	var item T

	block := C.calloc(C.size_t(count), C.size_t(unsafe.Sizeof(item)))
	a.blocks = append(a.blocks, block)

	return unsafe.Slice((*T)(block), count)
}

func (a *arena) free() {
	for _, object := range a.objects {
		C.free(unsafe.Pointer(object.bytes))
	}

	for _, block := range a.blocks {
		C.free(block)
	}

	*a = arena{}
}

// bytes returns a copy of the data, or nil if there is none.
func (a *arena) bytes(data []byte) *C.char {
	copied := allocate[byte](a, len(data))
	copy(copied, data)

	return (*C.char)(unsafe.Pointer(unsafe.SliceData(copied)))
}

func (a *arena) text(text string) *C.char {
	return a.bytes([]byte(text + "\x00"))
}

func (a *arena) infos(attributes []attribute) (*C.pmix_info_t, C.size_t) {
	infos := allocate[C.pmix_info_t](a, len(attributes))

	for i, attribute := range attributes {
		setName(infos[i].key[:], attribute.key)
		a.store(&infos[i].value, attribute.value)
	}

	return unsafe.SliceData(infos), C.size_t(len(infos))
}

func (a *arena) store(target *C.pmix_value_t, value any) {
	switch value := value.(type) {
	case bool:
		setValue(target, C.PMIX_BOOL, value)
	case uint16:
		setValue(target, C.PMIX_UINT16, value)
	case uint32:
		setValue(target, C.PMIX_UINT32, value)
	case uint64:
		setValue(target, C.PMIX_SIZE, C.size_t(value))
	case rankID:
		setValue(target, C.PMIX_PROC_RANK, uint32(value))
	case string:
		setValue(target, C.PMIX_STRING, a.text(value))
	case []byte:
		setValue(target, C.PMIX_BYTE_OBJECT, C.pmix_byte_object_t{
			bytes: (*C.char)(C.CBytes(value)),
			size:  C.size_t(len(value)),
		})
		a.objects = append(a.objects, member[C.pmix_byte_object_t](target))
	case []attribute:
		infos, count := a.infos(value)
		a.storeArray(target, C.PMIX_INFO, unsafe.Pointer(infos), count)
	case []C.pmix_proc_t:
		procs := allocate[C.pmix_proc_t](a, len(value))
		copy(procs, value)
		a.storeArray(target, C.PMIX_PROC, unsafe.Pointer(unsafe.SliceData(procs)), C.size_t(len(procs)))
	default:
		panic(fmt.Sprintf("PMIx has no type for %T", value))
	}
}

func (a *arena) storeArray(target *C.pmix_value_t, itemType C.uint16_t, items unsafe.Pointer, count C.size_t) {
	array := &allocate[C.pmix_data_array_t](a, 1)[0]
	*array = C.pmix_data_array_t{_type: itemType, size: count, array: items}

	setValue(target, C.PMIX_DATA_ARRAY, array)
}

func setValue[T any](target *C.pmix_value_t, valueType C.uint16_t, value T) {
	target._type = valueType
	*member[T](target) = value
}

// member returns a value's union as one of its members.
func member[T any](value *C.pmix_value_t) *T {
	return (*T)(unsafe.Pointer(&value.data))
}

// setName fills a zeroed array with a C string.
func setName(target []C.char, name string) {
	for i := range min(len(name), len(target)-1) {
		target[i] = C.char(name[i])
	}
}

// readAttributes copies infos into Go's memory. A value of a type that the host never reads becomes nil.
func readAttributes(infos *C.pmix_info_t, count C.size_t) map[string]any {
	attributes := map[string]any{}

	list := unsafe.Slice(infos, count)
	for i := range list {
		attributes[C.GoString(&list[i].key[0])] = readValue(&list[i].value)
	}

	return attributes
}

func readValue(value *C.pmix_value_t) any {
	switch value._type {
	case C.PMIX_STRING:
		return C.GoString(*member[*C.char](value))
	case C.PMIX_BYTE_OBJECT:
		object := member[C.pmix_byte_object_t](value)

		return readBytes(object.bytes, object.size)
	case C.PMIX_INT:
		return int(*member[C.int](value))
	case C.PMIX_PERSIST:
		return int(*member[uint8](value))
	default:
		return nil
	}
}

func readBytes(data *C.char, size C.size_t) []byte {
	return bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(data)), size))
}

// readStrings copies a list of C strings that ends in null.
func readStrings(list **C.char) []string {
	var texts []string

	for list != nil && *list != nil {
		texts = append(texts, C.GoString(*list))
		list = (**C.char)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(*list)))
	}

	return texts
}
