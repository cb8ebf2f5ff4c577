package tenants

// SwappedOut returns the processes in these node directories that have memory off their GPU. It does not load NVML,
// which a hung driver would block.
func SwappedOut(dirs []string) []int {
	reader := &Reader{
		dirs:    func() []string { return dirs },
		nvml:    func() NVML { return noNVML{} },
		history: newHistory(),
	}

	var pids []int

	for _, tenant := range reader.Read().Tenants {
		if tenant.SwappedBytes > 0 {
			pids = append(pids, tenant.PIDs...)
		}
	}

	return pids
}
