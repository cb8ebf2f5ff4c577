package doctor

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	optimizedSoname = "libgorun-optimized.so"

	// portableGlibcMinor is what the library of `make libvgpu` needs.
	portableGlibcMinor = 17
)

// sharingChecks look at an installation for sharing GPUs. Those of HAMi's device plugin are made only where it is.
func (m Machine) sharingChecks() []Check {
	checks := []Check{
		{
			Name:   "node directory",
			Look:   m.nodeDirectory,
			Advice: "jobs keep their limits without it, but take no turns, and `gorun gpu` does not see them",
		},
		{
			Name:   "live limits",
			Look:   tenants.CheckPrivateDir,
			Advice: "only `gorun gpu limit` needs it; give the container a /dev/shm that it can write",
		},
		{Name: "tenants", Look: m.tenants, Advice: "`gorun gpu top` shows who is on each GPU"},
	}

	if len(m.hamiLibraries()) > 0 {
		checks = append(checks, Check{
			Name:   "HAMi drop-in",
			Look:   m.dropIn,
			Advice: "to give pods gorun's library, install the image and the Helm values in deploy/kubernetes",
		})
	}

	if _, isPod := launcher.LookupEnv(m.Env, "CUDA_DEVICE_MEMORY_LIMIT_0"); isPod && len(m.hamiLibraries()) > 0 {
		checks = append(checks, Check{
			Name:   "pod's limits",
			Look:   m.podLimits,
			Advice: "take CUDA_DISABLE_CONTROL out of the pod's spec",
		})
	}

	return checks
}

func (m Machine) nodeDirectory() (string, error) {
	dir, err := tenants.FindOwnDir()
	if err != nil {
		return "", err
	}

	if dir.IsPrivate {
		return dir.Path + ", for this user's jobs; to share GPUs between users, make " + tenants.SystemDir, nil
	}

	return dir.Path, nil
}

func (m Machine) tenants() (string, error) {
	snapshot := m.ReadTenants()
	if len(snapshot.Warnings) > 0 {
		return "", errors.New(strings.Join(snapshot.Warnings, "; "))
	}

	rows := slices.DeleteFunc(snapshot.Tenants, func(t tenants.Tenant) bool { return t.Outside })

	return units.Count(len(rows), "tenant") + " now; `gorun gpu top` shows them", nil
}

// hamiLibraries returns the device plugin's libraries. A host may have one for each version of HAMi.
func (m Machine) hamiLibraries() []string {
	libraries, _ := filepath.Glob(filepath.Join(m.HAMiDir, "libvgpu.so*")) // an odd directory name finds none

	return libraries
}

// dropIn judges the library that was installed last, which is the one that new pods get.
func (m Machine) dropIn() (string, error) {
	newest := slices.MaxFunc(m.hamiLibraries(), func(a, b string) int {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)

		if errA != nil || errB != nil {
			return 0
		}

		return infoA.ModTime().Compare(infoB.ModTime())
	})

	file, err := elf.Open(newest)
	if err != nil {
		return "", err
	}
	defer file.Close()

	if sonames, _ := file.DynString(elf.DT_SONAME); !slices.Contains(sonames, optimizedSoname) {
		return "", fmt.Errorf("%s is not gorun's library, so `gorun gpu` shows pods only as outside processes", newest)
	}

	if minor := neededGlibcMinor(file); minor > portableGlibcMinor {
		return fmt.Sprintf("%s is gorun's library, but no image with a glibc before 2.%d can start with it; "+
			"`make libvgpu` builds one for all", newest, minor), nil
	}

	return newest + " is gorun's library", nil
}

// neededGlibcMinor returns the N of the latest glibc 2.N whose symbols a library uses.
func neededGlibcMinor(file *elf.File) int {
	symbols, _ := file.ImportedSymbols() // a library without any needs none

	latest := 0

	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil {
			latest = max(latest, minor)
		}
	}

	return latest
}

// podLimits checks that the cap is in force, by what the driver told a process of this pod.
func (m Machine) podLimits() (string, error) {
	if len(interpose.FindInherited(m.Env, m.SystemPreload).Libraries) == 0 {
		return "", fmt.Errorf("%s loads no interposer, so nothing enforces them", m.SystemPreload)
	}

	text, _ := launcher.LookupEnv(m.Env, "CUDA_DEVICE_MEMORY_LIMIT_0")

	limit, err := units.ParseSize(text)
	if err != nil {
		return "", fmt.Errorf("CUDA_DEVICE_MEMORY_LIMIT_0: %w", err)
	}

	if len(m.Driver.Devices) == 0 {
		return "", errors.New("the library is preloaded, but CUDA shows no GPU")
	}

	reported := m.Driver.Devices[0].Memory
	if limit != 0 && reported > limit {
		return "", fmt.Errorf("CUDA reports %s, above the cap of %s",
			units.FormatSize(reported), units.FormatSize(limit))
	}

	return "the library is preloaded, and CUDA reports the cap of " + units.FormatSize(reported), nil
}
