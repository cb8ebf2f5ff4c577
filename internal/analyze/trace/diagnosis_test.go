package trace

import (
	"strings"
	"testing"
)

func TestDiagnosis(t *testing.T) {
	cases := map[string]struct {
		want Kind
		step func(*simulated)
	}{
		"tiny kernels":                     {LaunchBound, func(s *simulated) { s.launch(500, 1.4) }},
		"tiny kernels, a mostly busy GPU":  {LaunchBound, func(s *simulated) { s.launch(500, 2.5) }},
		"matrix products":                  {ComputeBound, func(s *simulated) { s.launch(4, 10_000) }},
		"launches that block on the queue": {ComputeBound, func(s *simulated) { s.launch(500, 100) }},
		"tiny kernels behind long ones": {ComputeBound, func(s *simulated) {
			for range 10 {
				s.launch(1, 10_000)
				s.launch(100, 2)
			}
		}},
		"long collectives": {CommunicationBound, func(s *simulated) {
			s.launch(10, 100)
			s.allReduce(5000)
		}},
		"long copies": {MemoryBound, func(s *simulated) {
			s.enqueue("cuMemcpyHtoDAsync", "gpu_memcpy", "Memcpy HtoD", 900)
			s.launch(1, 100)
		}},
		"a slow loader": {HostBound, func(s *simulated) {
			s.hostNow += 5000
			s.launch(10, 100)
		}},
		"another tenant": {Stalled, func(s *simulated) {
			s.launch(5, 100)
			s.gpuBusyUntil += 5000
			s.launch(5, 100)
		}},
	}

	for name, c := range cases {
		d := summarise(t, newSimulated(0).run(3, c.step)).Diagnosis
		if d.Kind != c.want || len(d.Evidence) < 2 || len(d.Advice) == 0 {
			t.Errorf("%s: want %s, got %+v", name, c.want, d)
		}
	}
}

func TestATraceThatReachedItsCap(t *testing.T) {
	cases := []struct {
		events  int
		steps   int
		warning string
	}{
		{900, 0, "of its first step"},
		{2000, 1, "first 1 whole step"},
		{3300, 2, "first 2 whole steps"},
	}

	for _, c := range cases {
		s := summarise(t, launchStorm(3, 500, 2, 0.1).capped(c.events))

		if r := s.Ranks[0]; s.Diagnosis.Kind != LaunchBound || r.Steps != c.steps || r.Launches.HostPct < 90 {
			t.Errorf("%d events: %+v", c.events, r)
		}

		if !strings.Contains(s.Warnings[len(s.Warnings)-1], c.warning) {
			t.Errorf("%d events: warnings %q, want %q", c.events, s.Warnings, c.warning)
		}
	}
}

func TestWhichKernelsAreCommunication(t *testing.T) {
	namesByClass := map[Class][]string{
		Communication: {
			"ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
			"void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)",
			"void (anonymous namespace)::two_shot_all_reduce_kernel<float, 16, 8>(float**)",
			"void vllm::cross_device_reduce_1stage<half, 8>(int)",
			"void tensorrt_llm::kernels::oneShotAllReduceKernel<half, 4>(AllReduceParams)",
			"void deep_ep::intranode::dispatch<8, 768, 8192>(int4*)",
			"nvshmemi_barrier_kernel",
			"userbuffers_fp16_sum_inplace_gpu_rr_rs",
		},
		Compute: {
			"triton_poi_fused_all_reduce_3",
			"void at::native::reduce_kernel<512, 1, AllReduceOp>(AllGatherParams)",
			"void at::native::_scatter_gather_elementwise_kernel<128, 8>(int)",
			"small_reduce_kernel",
			"all_gather_gemm_kernel",
		},
		Memory: {"hipMemcpyAsync"},
	}

	for want, names := range namesByClass {
		for _, name := range names {
			if got := classifyKernel(name); got != want {
				t.Errorf("%s is %v, want %v", name, got, want)
			}
		}
	}
}
