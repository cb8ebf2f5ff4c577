package fit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 64 << 20
	gzipMagic    = "\x1f\x8b"
)

// readTables tells a file's format from its content, and returns its tables: at least one, each with a row.
func readTables(file io.Reader) (tables []*table, warnings []string, err error) {
	text, err := readText(file)
	if err != nil {
		return nil, nil, err
	}

	content := withoutCodeFence(text)

	switch {
	case len(content) == 0:
		return nil, nil, errors.New("it is empty")
	case bytes.HasPrefix(content, []byte(gzipMagic)):
		return nil, nil, errors.New("it is gzipped; give it as `zcat FILE | gorun fit -`")
	case isJSONObject(content):
		return readJSON(content)
	default:
		return readLog(string(text))
	}
}

// readText returns a file's content as UTF-8.
func readText(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err // the caller names the file
	}

	if err != nil {
		return nil, err
	}

	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB; cut out the table, or run without NCCL_DEBUG",
			maxFileBytes>>20)
	}

	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)

	return text, err
}

// withoutCodeFence removes the fence that text copied from Markdown keeps.
func withoutCodeFence(text []byte) []byte {
	text = bytes.Trim(text, "` \t\r\n")
	text = bytes.TrimPrefix(text, []byte("json"))

	return bytes.TrimSpace(text)
}

// isJSONObject tells JSON from a log whose lines have a prefix in braces.
func isJSONObject(content []byte) bool {
	members, opens := bytes.CutPrefix(content, []byte("{"))
	members = bytes.TrimSpace(members)

	return opens && (len(members) == 0 || members[0] == '"' || members[0] == '}')
}

// readJSON reads a result of gorun's, or what nccl-tests writes under -J.
func readJSON(text []byte) (tables []*table, warnings []string, err error) {
	// nccl-tests writes an infinite bandwidth as C does, which is not JSON.
	text = bytes.ReplaceAll(text, []byte(`_bw":inf`), []byte(`_bw":null`))

	var document struct {
		Workload string          `json:"workload"`
		Args     json.RawMessage `json:"args"`
		Results  json.RawMessage `json:"results"`
	}

	if err := json.Unmarshal(text, &document); err != nil {
		return nil, nil, fmt.Errorf("it is not one whole JSON result, of gorun's or of nccl-tests' -J: %w", err)
	}

	if document.Workload == "" && (document.Args != nil || document.Results != nil) {
		return readNCCLJSON(text)
	}

	tables, err = readGorunResult(text)

	return tables, nil, err
}
