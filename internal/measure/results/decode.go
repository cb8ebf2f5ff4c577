package results

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Decode is [json.Unmarshal] for a saved result, except that it refuses a null where a value is required.
// encoding/json would read that as zero, and a report would then show a figure that nobody measured. Such nulls come
// from tools such as jq and pandas, which write one for NaN or for a missing value.
func Decode(text []byte, target any) error {
	if err := json.Unmarshal(text, target); err != nil {
		return err
	}
	if !bytes.Contains(text, []byte("null")) {
		return nil
	}

	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		return err
	}
	return checkNulls(document, reflect.TypeOf(target).Elem(), "")
}

// checkNulls walks a decoded JSON value beside the Go type that it was read into. The path is in jq's notation.
func checkNulls(value any, goType reflect.Type, path string) error {
	if value == nil {
		if isNullable(goType) {
			return nil
		}
		return fmt.Errorf(".%s is null, where gorun writes a value; use the file as gorun wrote it",
			strings.TrimPrefix(path, "."))
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}

	switch value := value.(type) {
	case []any:
		return checkElements(value, goType, path)
	case map[string]any:
		return checkMembers(value, goType, path)
	}
	return nil
}

func isNullable(goType reflect.Type) bool {
	switch goType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return true
	}
	return false
}

func checkElements(array []any, goType reflect.Type, path string) error {
	if goType.Kind() != reflect.Slice && goType.Kind() != reflect.Array {
		return nil
	}
	for i, element := range array {
		if err := checkNulls(element, goType.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func checkMembers(object map[string]any, goType reflect.Type, path string) error {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		fieldType, known := memberType(goType, key)
		if !known {
			continue
		}
		if err := checkNulls(object[key], fieldType, path+"."+key); err != nil {
			return err
		}
	}
	return nil
}

// memberType returns the type that encoding/json reads an object's member into.
func memberType(goType reflect.Type, key string) (_ reflect.Type, known bool) {
	if goType.Kind() == reflect.Map {
		return goType.Elem(), true
	}
	if goType.Kind() != reflect.Struct {
		return nil, false
	}

	for _, field := range reflect.VisibleFields(goType) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && !field.Anonymous {
			name = field.Name
		}
		if strings.EqualFold(name, key) {
			return field.Type, true
		}
	}
	return nil, false
}
