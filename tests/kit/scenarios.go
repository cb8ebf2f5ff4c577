package kit

import (
	"math"
	"path/filepath"
	"regexp"
	"strconv"
)

// UnderOptimized returns the variables that put a process under the interposer, in a job whose region is in dir.
func UnderOptimized(dir string) []string {
	return []string{"LD_PRELOAD=" + Optimized(), "CUDA_DEVICE_MEMORY_SHARED_CACHE=" + filepath.Join(dir, "cache")}
}

// Scenario runs one of tests/fixtures/limits.
func Scenario(env []string, args ...string) Output {
	return Run(env, append([]string{Fixture("limits")}, args...)...)
}

// Figures returns every number that the command printed as key=NUMBER. If there is none it returns
// one infinity, which is within no bound.
func (o Output) Figures(key string) (values []float64) {
	for _, match := range regexp.MustCompile(`\b`+key+`=(\S+)`).FindAllStringSubmatch(o.Stdout, -1) {
		if value, err := strconv.ParseFloat(match[1], 64); err == nil {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return []float64{math.Inf(1)}
	}
	return values
}
