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
	if library := checkMainJob(t, root+"/home/go/bin/gorun"); !strings.HasPrefix(library, root+"/home/.cache/gorun/") {
		t.Errorf("the library is %s, not in the user's cache", library)
	}
}

var needPackages = once(`make -C clone dist && (cd clone/dist && sha256sum -c SHA256SUMS) &&
	mkdir unpacked && tar -xzf clone/dist/gorun-` + tag + `-linux-*.tar.gz -C unpacked --strip-components 1`)

func unpacked(t *testing.T) string {
	t.Helper()
	needClone(t)
	needPackages(t)
	return filepath.Join(root, "unpacked")
}

func TestTarballRunsOnGlibc234AndNothingElse(t *testing.T) {
	t.Parallel()
	glibc := os.Getenv("SYSROOT")
	if glibc == "" {
		t.Fatal("set SYSROOT to a directory whose lib64 holds glibc 2.34")
	}
	// No compiler, shell or home, a read-only root, and not root.
	pod := []string{
		"bwrap", "--unshare-all", "--die-with-parent", "--uid", "1000", "--gid", "1000", "--clearenv", "--setenv", "HOME", "/home/none",
		"--ro-bind", glibc + "/lib64", "/lib64", "--symlink", "lib64", "/lib", "--ro-bind", unpacked(t), "/opt/gorun",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--remount-ro", "/", "--chdir", "/",
	}
	if banner := succeed(t, root, `"$@" /lib64/libc.so.6`, pod...).Stdout; !strings.Contains(banner, "version 2.34") {
		t.Fatalf("SYSROOT holds %s", banner)
	}
	if library := checkMainJob(t, append(pod, "/opt/gorun/bin/gorun")...); !strings.HasPrefix(library, "/opt/gorun/lib/gorun/") {
		t.Errorf("the library is %s, not the prebuilt one", library)
	}
}

func TestDistRefusesALibraryThatNeedsANewerGlibc(t *testing.T) {
	t.Parallel()
	output := shell(clone(t), `
		cp -r "$1" "$2/tree"
		echo 'GLIBC_2.99 { newer; };' >"$2/versions"
		echo 'void newer(void) {}' | cc -shared -xc - -Wl,--version-script="$2/versions" -o "$2/libnewer.so"
		echo 'void newer(void); void use(void) { newer(); }' | cc -fPIC -shared -xc - -L"$2" -lnewer -o "$2/tree/lib/gorun/cpu/libuser.so"
		packaging/dist "$2/tree" "$2/out"`, unpacked(t), t.TempDir())
	if output.Status == 0 || !strings.Contains(output.Stderr, "libuser.so needs glibc 2.99") {
		t.Errorf("%+v", output)
	}
}

func TestDebInstallsRunsAndGoes(t *testing.T) {
	t.Parallel()
	unpacked(t)
	system := t.TempDir()
	const dpkg = `dpkg --root="$1" --log=/dev/null --force-not-root --force-bad-path --force-depends `
	succeed(t, root, dpkg+`-i clone/dist/gorun_0.99.0_*.deb
		cd "$1/usr/share" && ls man/man1/gorun.1.gz bash-completion/completions/gorun zsh/vendor-completions/_gorun fish/vendor_completions.d/gorun.fish
		grep -q go-plugin doc/gorun/THIRD-PARTY-LICENSES`, system)
	if library := checkMainJob(t, "env", "CC=/no/compiler", system+"/usr/bin/gorun"); !strings.HasPrefix(library, system+"/usr/lib/gorun/") {
		t.Errorf("the library is %s, not the package's", library)
	}
	succeed(t, root, dpkg+`--purge gorun && test ! -e "$1/usr"`, system)
}

func TestManPageIsCleanAndHasEveryFlag(t *testing.T) {
	t.Parallel()
	succeed(t, unpacked(t), `
		mandoc -T lint -W error share/man/man1/gorun.1.gz
		page=$(mandoc -T ascii -O width=500 share/man/man1/gorun.1.gz | sed 's/.\x08//g')
		for flag in $(for command in '' sweep 'plugin new'; do bin/gorun help $command; done | grep -oE '^ +--[a-z-]+' | grep -vE 'help|version'); do
			grep -qE -- "^ +$flag\b" <<<"$page" || { echo "no $flag"; exit 1; }
		done`)
}

// Each shell reads the line from a terminal, and Tab completes it. The echo before it then shows what it became.
func TestTabInEachShell(t *testing.T) {
	t.Parallel()
	tree := unpacked(t)
	typed := map[string]string{
		"swe":                                 "sweep",
		"-n 2 combined --centr":               "-n 2 combined --centroids",
		"--interposer hami:lib=/a kernel-st":  "--interposer hami:lib=/a kernel-storm",
		"sweep combined --interposer=none,op": "sweep combined --interposer=none,optimized",
		"plugin check some-f":                 "plugin check some-file",
		"-- touch ran some-f":                 "-- touch ran some-file",
	}
	for _, name := range []string{"bash", "zsh", "fish"} {
		dir := t.TempDir()
		for line, want := range typed {
			got := succeed(t, dir, `touch some-file && PATH="$1/bin:$PATH" python "$2/tests/install/testdata/press_tab.py" "$3" "$1/share" "$4" && test ! -e ran`,
				tree, clone(t), name, line).Stdout
			if strings.TrimSpace(got) != want {
				t.Errorf("%s completes %q to %q, not %q", name, line, got, want)
			}
		}
	}
}
