package hardware

import "regexp"

// peakRates holds a GPU's dense TFLOP/s by precision. A precision that its data sheet omits is absent.
type peakRates map[string]float64

// dataSheets holds NVIDIA's figures. The first pattern that matches a GPU's name wins.
var dataSheets = []struct {
	pattern string
	tflops  peakRates
}{
	{`\bH100 PCIe`, peakRates{"fp64": 51, "fp32": 51, "tf32": 378, "fp16": 756, "bf16": 756, "fp8": 1513}},
	{`\bH[12]00 NVL`, peakRates{"fp64": 60, "fp32": 60, "tf32": 417.5, "fp16": 835.5, "bf16": 835.5, "fp8": 1670.5}},
	{`\b(H100|G?H200)\b`, peakRates{"fp64": 67, "fp32": 67, "tf32": 494.5, "fp16": 989.5, "bf16": 989.5, "fp8": 1979}},
	{`\bA100\b`, peakRates{"fp64": 19.5, "fp32": 19.5, "tf32": 156, "fp16": 312, "bf16": 312}},
	{`\bL40S\b`, peakRates{"fp32": 91.6, "tf32": 183, "fp16": 362, "bf16": 362, "fp8": 733}},
	{`\bL4\b`, peakRates{"fp32": 30.3, "tf32": 60, "fp16": 121, "bf16": 121, "fp8": 242.5}},
	{`\bA10\b`, peakRates{"fp32": 31.2, "tf32": 62.5, "fp16": 125, "bf16": 125}},
	{`\bT4\b`, peakRates{"fp32": 8.1, "fp16": 65}},
}

// partOfGPU matches the names of MIG instances and vGPU profiles, to which no data sheet applies.
const partOfGPU = `\bMIG\b|^GRID|-\d+[ABCQ]$`

// PeakTFLOPS returns the data sheet's rate for a whole GPU of that name, or 0 if it is not known.
func PeakTFLOPS(gpu, precision string) float64 {
	// The patterns are compiled here, so that a launch that needs none does not pay for them.
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(gpu) }

	if matches(partOfGPU) {
		return 0
	}

	for _, sheet := range dataSheets {
		if matches(sheet.pattern) {
			return sheet.tflops[precision]
		}
	}

	return 0
}
