//go:build install

package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	checkMainJob(t, root+"/home/.cache/gorun", root+"/home/go/bin/gorun")
}

var needPackages = once(`
	make -C clone dist
	(cd clone/dist && sha256sum -c SHA256SUMS)
	mkdir unpacked
	tar -xzf clone/dist/gorun-` + tag + `-linux-*.tar.gz -C unpacked --strip-components 1`)

// unpacked makes the packages in clone/dist, and returns a directory with the tarball's content.
func unpacked(t *testing.T) string {
	t.Helper()

	needClone(t)
	needPackages(t)
	return filepath.Join(root, "unpacked")
}

func TestTarballRunsOnGlibc234AndNothingElse(t *testing.T) {
	t.Parallel()

	sysroot := os.Getenv("SYSROOT")
	if sysroot == "" {
		t.Fatal("set SYSROOT to a directory whose lib64 holds glibc 2.34")
	}

	// Like a minimal container: no compiler, shell or home, a read-only root, and an ordinary user.
	sandbox := []string{
		"bwrap", "--unshare-all", "--die-with-parent",
		"--uid", "1000", "--gid", "1000",
		"--clearenv", "--setenv", "HOME", "/home/none",
		"--ro-bind", sysroot + "/lib64", "/lib64", "--symlink", "lib64", "/lib",
		"--ro-bind", unpacked(t), "/opt/gorun",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp",
		"--remount-ro", "/", "--chdir", "/",
	}

	banner := succeed(t, root, `"$@" /lib64/libc.so.6`, sandbox...).Stdout
	if !strings.Contains(banner, "version 2.34") {
		t.Fatalf("SYSROOT holds %s", banner)
	}
	checkMainJob(t, "/opt/gorun/lib/gorun", append(sandbox, "/opt/gorun/bin/gorun")...)
}

func TestDistRefusesALibraryThatNeedsANewerGlibc(t *testing.T) {
	t.Parallel()

	// libuser.so calls a function whose version is GLIBC_2.99.
	const script = `
		pushd "$2"
		cp -r "$1" tree

		echo 'GLIBC_2.99 { newer; };' >versions
		echo 'void newer(void) {}' | cc -shared -xc - -Wl,--version-script=versions -o libnewer.so
		echo 'void newer(void); void use(void) { newer(); }' |
			cc -fPIC -shared -xc - -L. -lnewer -o tree/lib/gorun/cpu/libuser.so

		popd
		packaging/dist "$2/tree" "$2/out"`

	output := shell(clone(t), script, unpacked(t), t.TempDir())
	if output.Status == 0 || !strings.Contains(output.Stderr, "libuser.so needs glibc 2.99") {
		t.Errorf("%+v", output)
	}
}

func TestDebInstallsRunsAndGoes(t *testing.T) {
	t.Parallel()
	unpacked(t)

	const dpkg = `dpkg --root="$1" --log=/dev/null --force-not-root --force-bad-path --force-depends `
	system := t.TempDir()

	succeed(t, root, dpkg+`-i clone/dist/gorun_0.99.0_*.deb`, system)
	succeed(t, system+"/usr/share", `
		ls man/man1/gorun.1.gz
		ls bash-completion/completions/gorun zsh/vendor-completions/_gorun fish/vendor_completions.d/gorun.fish
		grep -q go-plugin doc/gorun/THIRD-PARTY-LICENSES`)

	checkMainJob(t, system+"/usr/lib/gorun", "env", "CC=/no/compiler", system+"/usr/bin/gorun")

	succeed(t, root, dpkg+`--purge gorun; test ! -e "$1/usr"`, system)
}
