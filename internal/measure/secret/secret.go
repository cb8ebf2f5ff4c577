// Package secret keeps what looks like a credential out of saved results.
package secret

import "regexp"

// Redacted stands where a secret was.
const Redacted = "<redacted>"

const telltale = `(?i:(?:token|secret|passw(?:or)?d|credentials?|auth|api[_-]?key|[_.-]key)(?:[_-][\w.-]*)?)`

var (
	secretKey = regexp.MustCompile(telltale + `$`)
	// NAME=VALUE, --name VALUE inside a command, and the password of a URL.
	secretInText = regexp.MustCompile(`(` + telltale + `=|--[\w-]*` + telltale + `\s+)(?:"[^"]*"|'[^']*'|[^\s:]+)|(://[^/\s:@]*:)[^/\s@]+(@)`)
)

// Redact hides the value if the name it goes by, or a name inside it, suggests a secret.
func Redact(name, value string) string {
	if secretKey.MatchString(name) {
		return Redacted
	}
	return secretInText.ReplaceAllString(value, "${1}${2}"+Redacted+"${3}")
}
