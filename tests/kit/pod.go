package kit

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
)

// Pod is a container as HAMi's device plugin sets it up, with `optimized` as its libvgpu.so. bubblewrap stands in for
// the container runtime.
type Pod struct {
	Name string
	// NodeRoot is a directory that stands for the host's root. Pods of one node have the same.
	NodeRoot string

	MemoryMiB, Cores int // nvidia.com/gpumem and nvidia.com/gpucores
	// Volumes are directories of the host that the pod can write, at the same paths.
	Volumes []string
}

// NodeDir returns the node directory of the pod's node, as the host sees it.
func (p Pod) NodeDir() string {
	return filepath.Join(p.NodeRoot, "tmp/vgpulock/gorun")
}

// ContainerDir returns the directory that HAMi's monitor scans for this pod.
func (p Pod) ContainerDir() string {
	return filepath.Join(p.NodeRoot, "usr/local/vgpu/containers", p.Name+"_main")
}

// Command makes the pod's files on the host, and returns the command line that runs argv in it.
func (p Pod) Command(argv ...string) ([]string, error) {
	lockDir := filepath.Dir(p.NodeDir())
	for _, dir := range []string{lockDir, p.ContainerDir()} {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
	}

	preload := filepath.Join(p.NodeRoot, "usr/local/vgpu/ld.so.preload")
	if err := os.WriteFile(preload, []byte("/usr/local/vgpu/libvgpu.so\n"), 0o644); err != nil {
		return nil, err
	}

	command := append(p.image(),
		"--bind", p.ContainerDir(), "/usr/local/vgpu",
		"--ro-bind", Optimized(), "/usr/local/vgpu/libvgpu.so",
		"--ro-bind", preload, "/etc/ld.so.preload",
		"--bind", lockDir, "/tmp/vgpulock",

		"--unsetenv", "GORUN_GPU_CLOCK_DIR",
		"--setenv", "KUBERNETES_SERVICE_HOST", "kubernetes.invalid",
		"--setenv", "CUDA_DEVICE_MEMORY_LIMIT_0", fmt.Sprintf("%dm", p.MemoryMiB),
		"--setenv", "CUDA_DEVICE_SM_LIMIT", fmt.Sprint(p.Cores),
		"--setenv", "CUDA_DEVICE_MEMORY_SHARED_CACHE", "/usr/local/vgpu/"+rand.Text()+".cache",
	)
	return append(command, argv...), nil
}

// image returns the start of the command line: the pod's namespaces, and the host's programs as its image.
func (p Pod) image() []string {
	command := []string{
		"bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", p.Name,
		"--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev-bind", "/dev", "/dev",
		"--tmpfs", "/dev/shm", "--tmpfs", "/tmp", "--tmpfs", "/usr/local",
	}

	local, _ := filepath.Glob("/usr/local/*") // the pattern is valid
	for _, path := range append(local, "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", Path("")) {
		command = append(command, "--ro-bind-try", path, path)
	}

	for _, dir := range p.Volumes {
		command = append(command, "--bind", dir, dir)
	}
	return command
}
