package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	// sizePrefixes are in order: each is kibi times the one before.
	sizePrefixes = "kmgt"
	kibi         = 1024

	// maxSize is the largest size that a float64, and so a JSON number, holds exactly.
	maxSize = 1 << 53
)

// sizePattern captures a size's number and its prefix.
var sizePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?b?$`)
})

// ParseSize reads a number of bytes. As in HAMi, every prefix is a power of 1024, so 4g, 4G, 4GB,
// 4Gi and 4GiB are the same.
func ParseSize(text string) (int64, error) {
	match := sizePattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it like 512m or 1.5g", text)
	}

	bytes, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers; overflow gives +Inf

	if prefix := match[2]; prefix != "" {
		power := 1 + strings.Index(sizePrefixes, prefix)
		bytes *= math.Pow(kibi, float64(power))
	}

	if bytes > maxSize {
		return 0, fmt.Errorf("%.40s is too large", text)
	}

	if bytes > 0 && bytes < 1 {
		return 0, fmt.Errorf("%s is less than a byte; add a unit, as in 0.5g", text)
	}

	return int64(bytes), nil
}

// FormatSize writes a number of bytes to at most two decimals, such as "1.5 GiB".
func FormatSize(bytes int64) string {
	value := float64(bytes)
	unit := "B"

	for _, prefix := range strings.ToUpper(sizePrefixes) {
		if value < kibi {
			break
		}

		value /= kibi
		unit = string(prefix) + "iB"
	}

	rounded := math.Round(value*100) / 100

	return strconv.FormatFloat(rounded, 'f', -1, 64) + " " + unit
}
