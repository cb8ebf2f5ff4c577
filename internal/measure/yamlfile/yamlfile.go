// Package yamlfile names the usual mistakes in YAML that people have typed or pasted.
package yamlfile

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

var (
	// A fence may follow the file's byte-order mark.
	markdownFence = lazyPattern("(?m)^\uFEFF?(```|~~~)[\\w ]*\r?$")

	// Web pages and word processors put these in place of plain spaces and quotes.
	oddSpace    = lazyPattern(`[\x{00A0}\x{2000}-\x{200D}\x{202F}\x{2060}\x{3000}\x{FEFF}]`)
	curlyQuoted = lazyPattern(`^[‘’“”„].*[‘’“”]$`)

	tabIndent         = lazyPattern(`^ *\t`)
	noSpaceAfterColon = lazyPattern(`^[\w-]+:\S`)
	equalsForColon    = lazyPattern(`^[\w-]+ *=`)
	escapeInQuotes    = lazyPattern(`"[^"]*\\`)
)

// lazyPattern compiles on first use, so that a launch that reads no YAML does not pay for it.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// WithoutFence removes a Markdown fence. It leaves empty lines, so line numbers stay right.
func WithoutFence(text []byte) []byte {
	return markdownFence().ReplaceAll(text, nil)
}

// ExplainSyntaxError returns the parser's message, with the likely cause if there is a common one.
// The parser often reports a later line than the one that is wrong.
func ExplainSyntaxError(text []byte, err error) string {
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
	case oddSpace().MatchString(content):
		return describeOddSpace(content)
	case tabIndent().MatchString(content):
		return "a tab; indent with spaces, not tabs"
	case noSpaceAfterColon().MatchString(content):
		return "no space after its colon; write `key: value`"
	case equalsForColon().MatchString(content):
		return "an equals sign; write `key: value`"
	case strings.Contains(message, "escape") && escapeInQuotes().MatchString(content):
		return "a backslash in double quotes; put the value in single quotes"
	default:
		return ""
	}
}

func describeOddSpace(text string) string {
	character := []rune(oddSpace().FindString(text))[0]

	return fmt.Sprintf("a no-break or invisible space (%U); type a plain space there, or delete it", character)
}

// CheckPastedText refuses text that is valid YAML but does not mean what it appears to: a value
// in curly quotes, or an odd space in a key or after a colon or a dash.
func CheckPastedText(root *yaml.Node) error {
	return checkNode(root, false)
}

func checkNode(node *yaml.Node, isKey bool) error {
	if isUnquoted := node.Kind == yaml.ScalarNode && node.Style == 0; isUnquoted {
		return checkUnquoted(node, isKey)
	}

	for i, child := range node.Content {
		if err := checkNode(child, node.Kind == yaml.MappingNode && i%2 == 0); err != nil {
			return err
		}
	}

	return nil
}

func checkUnquoted(node *yaml.Node, isKey bool) error {
	if curlyQuoted().MatchString(node.Value) {
		return fmt.Errorf(`line %d has curly quotes, which YAML takes as part of the text; type ' or "`, node.Line)
	}

	at := oddSpace().FindStringIndex(node.Value)
	if at == nil {
		return nil
	}

	before := node.Value[:at[0]]
	if isKey || strings.HasSuffix(before, ":") || strings.HasSuffix(before, "-") {
		return fmt.Errorf("line %d has %s", node.Line, describeOddSpace(node.Value))
	}

	return nil
}
