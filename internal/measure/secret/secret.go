// Package secret keeps credentials out of saved results. It goes by names: a value is redacted if it belongs to a
// variable, parameter or flag called something like "token" or "password", or if it is the password in a URL.
package secret

import (
	"regexp"
	"sync"
)

// Redacted replaces a secret.
const Redacted = "<redacted>"

const (
	// sensitiveName matches the end of a name such as HF_TOKEN or api-key-file.
	sensitiveName = `(?i:(?:token|secret|passw(?:or)?d|credentials?|auth|api[_-]?key|[_.-]key)(?:[_-][\w.-]*)?)`

	// assignment matches NAME=VALUE or --name VALUE. Its group is the text before the value.
	assignment = `(` + sensitiveName + `=|--[\w-]*` + sensitiveName + `\s+)(?:"[^"]*"|'[^']*'|[^\s:]+)`

	// urlPassword matches ://user:password@. Its two groups are the text around the password.
	urlPassword = `(://[^/\s:@]*:)[^/\s@]+(@)`
)

var (
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(sensitiveName + `$`)
	})
	secretInText = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(assignment + `|` + urlPassword)
	})
)

// Redact hides all of value if name suggests a secret, and otherwise any secrets inside it. The name may be empty.
func Redact(name, value string) string {
	if secretName().MatchString(name) {
		return Redacted
	}
	return secretInText().ReplaceAllString(value, "${1}${2}"+Redacted+"${3}")
}
