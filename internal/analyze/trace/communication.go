package trace

import (
	"strings"
	"unicode"
)

// communicationWords mark a kernel that exchanges data between GPUs. A space at an end is a word boundary.
var communicationWords = []string{
	// Collectives, as PyTorch's symmetric memory, TensorRT-LLM, FlashInfer and others name them.
	" all reduce ", " allreduce",
	" all gather ", " allgather",
	" reduce scatter ", " reducescatter",
	" all to all", " alltoall", " all 2 all",
	// vLLM's and SGLang's all-reduces.
	" cross device reduce ", " quickreduce ",
	// Libraries and instructions that exist to communicate.
	" symmetric memory ", " multimem ", " nvshmem", " msccl", " deep ep ", "userbuffers ",
}

// matrixProductWords mark a kernel that computes, even if it communicates meanwhile.
var matrixProductWords = []string{"gemm ", " matmul "}

// isCommunication reports whether a kernel's name is that of a collective, from NCCL or any other library.
func isCommunication(name string) bool {
	if hasAnyPrefix(name, "nccl", "rccl", "hccl") || containsAny(name, "ncclKernel", "ncclDevKernel") {
		return true
	}

	// torch.compile names a fused kernel after the operators near it, such as triton_poi_fused_all_reduce_3,
	// although the collective runs in a kernel of its own.
	if strings.HasPrefix(name, "triton_") && strings.Contains(name, "_fused_") {
		return false
	}

	words := splitWords(functionName(name))

	return containsAny(words, communicationWords...) && !containsAny(words, matrixProductWords...)
}

// functionName removes a C++ signature's template arguments and parameters, whose types can mention anything.
func functionName(signature string) string {
	var name strings.Builder

	depth := 0

	for _, c := range signature {
		switch {
		case c == '<' || c == '(':
			depth++
		case c == '>' || c == ')':
			depth--
		case depth <= 0:
			name.WriteRune(c)
		}
	}

	return name.String()
}

// splitWords returns an identifier's words and numbers in lower case, each between spaces:
// "ns::oneShot_v2" gives " ns one shot v 2 ".
func splitWords(identifier string) string {
	var (
		spaced   strings.Builder
		previous rune
	)

	for _, c := range identifier {
		startsWord := unicode.IsUpper(c) && unicode.IsLower(previous)
		if startsWord || unicode.IsDigit(c) != unicode.IsDigit(previous) {
			spaced.WriteByte(' ')
		}

		spaced.WriteRune(unicode.ToLower(c))
		previous = c
	}

	isSeparator := func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }

	return " " + strings.Join(strings.FieldsFunc(spaced.String(), isSeparator), " ") + " "
}
