package launcher

import "golang.org/x/sys/unix"

// AllowedCPUs lists the CPUs that this process may run on, or returns nil if the kernel does not say.
func AllowedCPUs() []int {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil
	}

	var cpus []int

	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}

	return cpus
}

// pinThread binds the calling thread to the CPUs. A child that the thread starts inherits the binding.
func pinThread(cpus []int) (restore func(), err error) {
	var previous unix.CPUSet
	if err := unix.SchedGetaffinity(0, &previous); err != nil {
		return nil, err
	}

	var wanted unix.CPUSet
	for _, cpu := range cpus {
		wanted.Set(cpu)
	}

	if err := unix.SchedSetaffinity(0, &wanted); err != nil {
		return nil, err
	}

	return func() { _ = unix.SchedSetaffinity(0, &previous) }, nil
}
