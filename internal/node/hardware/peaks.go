package hardware

import (
	"regexp"
	"slices"
)

var precisions = []string{"fp64", "fp32", "tf32", "fp16", "bf16", "fp8"}

// peaks holds NVIDIA's dense TFLOP/s, in the order of precisions. The first name that matches wins.
var peaks = []struct {
	name   string
	tflops [6]float64
}{
	{`\bH100 PCIe`, [6]float64{51, 51, 378, 756, 756, 1513}},
	{`\bH[12]00 NVL`, [6]float64{60, 60, 417.5, 835.5, 835.5, 1670.5}},
	{`\b(H100|G?H200)\b`, [6]float64{67, 67, 494.5, 989.5, 989.5, 1979}},
	{`\bA100\b`, [6]float64{19.5, 19.5, 156, 312, 312, 0}},
	{`\bL40S\b`, [6]float64{0, 91.6, 183, 362, 362, 733}},
	{`\bL4\b`, [6]float64{0, 30.3, 60, 121, 121, 242.5}},
	{`\bA10\b`, [6]float64{0, 31.2, 62.5, 125, 125, 0}},
	{`\bT4\b`, [6]float64{0, 8.1, 0, 65, 0, 0}},
}

// PeakTFLOPS returns the data sheet's rate for a whole GPU of that name, or 0 if it is not known.
func PeakTFLOPS(gpu, precision string) float64 {
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(gpu) }
	at := slices.Index(precisions, precision)
	for _, known := range peaks {
		if at >= 0 && matches(known.name) && !matches(`\bMIG\b|^GRID|-\d+[ABCQ]$`) { // those are parts of a GPU
			return known.tflops[at]
		}
	}
	return 0
}
