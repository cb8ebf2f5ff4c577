package sweep

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/failure"
)

const (
	maxFileBytes = 1 << 20
	nullTag      = "!!null"
)

var (
	// A fence may follow the file's byte-order mark.
	markdownFence = regexp.MustCompile("(?m)^\uFEFF?(```|~~~)[\\w ]*\r?$")

	// Web pages and word processors put these in place of plain spaces and quotes.
	oddSpace    = regexp.MustCompile(`[\x{00A0}\x{2000}-\x{200D}\x{202F}\x{2060}\x{3000}\x{FEFF}]`)
	curlyQuoted = regexp.MustCompile(`^[‘’“”„].*[‘’“”]$`)

	tabIndent         = regexp.MustCompile(`^ *\t`)
	noSpaceAfterColon = regexp.MustCompile(`^[\w-]+:\S`)
	equalsForColon    = regexp.MustCompile(`^[\w-]+ *=`)
	escapeInQuotes    = regexp.MustCompile(`"[^"]*\\`)
)

// parseYAML returns the top node of a file's one YAML document. A Markdown fence around it is ignored.
func parseYAML(path string) (*yaml.Node, error) {
	text, err := readLimited(path)
	if err != nil {
		return nil, err
	}

	text = markdownFence.ReplaceAll(text, nil) // this leaves empty lines, so line numbers stay right
	decoder := yaml.NewDecoder(bytes.NewReader(text))

	var document yaml.Node

	err = decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, failure.Usagef("%s is empty; it needs at least `workloads:` or `program:`", path)
	}

	if err != nil {
		return nil, failure.Usagef("%s: %s", path, explainSyntaxError(text, err))
	}

	if hasAnotherDocument(decoder) {
		return nil, failure.Usagef("%s holds more than one YAML document; keep one sweep in each file", path)
	}

	root := document.Content[0]
	if err := checkPastedText(root, false); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	}

	return root, nil
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	}
	defer file.Close()

	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	}

	if len(text) > maxFileBytes {
		return nil, failure.Usagef("%s is over the limit of 1 MiB for a sweep's file", path)
	}

	return text, nil
}

// hasAnotherDocument reports whether anything but an empty document follows.
func hasAnotherDocument(decoder *yaml.Decoder) bool {
	var next yaml.Node

	err := decoder.Decode(&next)
	if errors.Is(err, io.EOF) {
		return false
	}

	return err != nil || next.Content[0].Tag != nullTag
}

// explainSyntaxError returns the parser's message, with the likely cause if there is a common one.
// The parser often reports a later line than the one that is wrong.
func explainSyntaxError(text []byte, err error) string {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(message, "UTF-") || strings.Contains(message, "control characters") {
		return message + "; save the file as plain text in UTF-8"
	}

	lines := strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n")
	for i, line := range lines {
		if cause := likelyCause(line, message); cause != "" {
			return fmt.Sprintf("%s; line %d has %s", message, i+1, cause)
		}
	}

	return message
}

// likelyCause names a common mistake in a line and its fix, or returns "".
func likelyCause(line, message string) string {
	content, _, _ := strings.Cut(line, "#")

	switch {
	case oddSpace.MatchString(content):
		return describeOddSpace(content)
	case tabIndent.MatchString(content):
		return "a tab; indent with spaces, not tabs"
	case noSpaceAfterColon.MatchString(content):
		return "no space after its colon; write `key: value`"
	case equalsForColon.MatchString(content):
		return "an equals sign; write `key: value`"
	case strings.Contains(message, "escape") && escapeInQuotes.MatchString(content):
		return "a backslash in double quotes; put the value in single quotes"
	default:
		return ""
	}
}

func describeOddSpace(text string) string {
	character := []rune(oddSpace.FindString(text))[0]

	return fmt.Sprintf("a no-break or invisible space (%U); type a plain space there, or delete it", character)
}

// checkPastedText refuses text that is valid YAML but does not mean what it appears to: a value
// in curly quotes, or an odd space in a key or after a colon or a dash.
func checkPastedText(node *yaml.Node, isKey bool) error {
	if isUnquoted := node.Kind == yaml.ScalarNode && node.Style == 0; isUnquoted {
		return checkUnquoted(node, isKey)
	}

	for i, child := range node.Content {
		if err := checkPastedText(child, node.Kind == yaml.MappingNode && i%2 == 0); err != nil {
			return err
		}
	}

	return nil
}

func checkUnquoted(node *yaml.Node, isKey bool) error {
	if curlyQuoted.MatchString(node.Value) {
		return fmt.Errorf(`line %d has curly quotes, which YAML takes as part of the text; type ' or "`, node.Line)
	}

	at := oddSpace.FindStringIndex(node.Value)
	if at == nil {
		return nil
	}

	before := node.Value[:at[0]]
	if isKey || strings.HasSuffix(before, ":") || strings.HasSuffix(before, "-") {
		return fmt.Errorf("line %d has %s", node.Line, describeOddSpace(node.Value))
	}

	return nil
}
