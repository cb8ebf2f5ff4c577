package overlay

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	// untouchedDirs hold devices, shared memory and sockets.
	untouchedDirs = []string{"/dev", "/proc", "/run", "/sys"}
	// systemDirs stay read-only. In a container they are full of mounted files, which an overlay would hide.
	systemDirs = []string{"/bin", "/boot", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr"}
)

// changesDir has a tmpfs for the overlays' upper directories, until the copy of /dev hides it again.
const changesDir = "/dev/shm"

// coverer covers directories with overlays.
type coverer struct {
	mountPoints []string // sorted, so a mount comes before those below it
	count       int
}

// mountAll sets up this process's mount namespace.
func mountAll(realDirs []string) error {
	workDir, err := unix.Getwd()
	if err != nil {
		return fmt.Errorf("finding the current directory: %w", err)
	}

	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making the mounts private: %w", err)
	}

	mountPoints, err := readMountPoints()
	if err != nil {
		return err
	}

	// These copies are made while the originals are still writable, and go on top at the end.
	copies, err := cloneTrees(slices.Concat(untouchedDirs, realDirs))
	if err != nil {
		return err
	}

	err = unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return fmt.Errorf("making the mounts read-only, which needs Linux 5.12: %w", err)
	}

	if err := unix.Mount("tmpfs", changesDir, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting a tmpfs: %w", err)
	}

	c := &coverer{mountPoints: mountPoints}
	if err := c.coverAll(workDir); err != nil {
		return err
	}

	if err := attach(copies); err != nil {
		return err
	}

	for _, dir := range realDirs {
		if kept, _ := filepath.EvalSymlinks(dir); isWithin(workDir, kept) && kept != "" {
			return fmt.Errorf("the current directory is in %s, whose files are kept", dir)
		}
	}

	// The current directory is still the one beneath the overlay.
	return os.Chdir(workDir)
}

// clonedTree is a copy of the mounts at and below a directory, which is not attached anywhere yet.
type clonedTree struct {
	dir        string
	descriptor int
}

func cloneTrees(dirs []string) ([]clonedTree, error) {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE

	var trees []clonedTree

	for _, dir := range dirs {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			continue // the command could not reach it either
		}

		descriptor, err := unix.OpenTree(unix.AT_FDCWD, dir, flags)
		if err != nil {
			return nil, fmt.Errorf("copying the mount of %s: %w", dir, err)
		}

		trees = append(trees, clonedTree{dir, descriptor})
	}

	return trees, nil
}

func attach(trees []clonedTree) error {
	for _, tree := range trees {
		err := unix.MoveMount(tree.descriptor, "", unix.AT_FDCWD, tree.dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
		if err != nil {
			return fmt.Errorf("mounting %s again: %w", tree.dir, err)
		}
	}

	return nil
}

func readMountPoints() ([]string, error) {
	const mountPointField = 4

	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}

	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

	var points []string

	for line := range strings.Lines(string(table)) {
		points = append(points, unescape.Replace(strings.Split(line, " ")[mountPointField]))
	}

	slices.Sort(points)

	return points, nil
}

// coverAll fails only if the current directory cannot be covered, where a script is most likely to write.
func (c *coverer) coverAll(workDir string) error {
	entries, err := os.ReadDir("/")
	if err != nil {
		return err
	}

	for _, entry := range entries {
		dir := "/" + entry.Name()

		if entry.IsDir() && !slices.Contains(untouchedDirs, dir) && !slices.Contains(systemDirs, dir) {
			_ = c.cover(dir) // it stays read-only
		}
	}

	if workDir == "/" {
		return nil
	}

	if slices.ContainsFunc(untouchedDirs, func(dir string) bool { return isWithin(workDir, dir) }) {
		return fmt.Errorf("the current directory is in one of %s, which stay real",
			strings.Join(untouchedDirs, ", "))
	}

	// In a user namespace an overlay cannot copy another user's directory, so nothing below one could be written.
	if home, err := filepath.EvalSymlinks(os.Getenv("HOME")); err == nil && filepath.IsAbs(home) && home != "/" {
		_ = c.cover(home)
	}

	if err := c.cover(workDir); err != nil && !isWritableOverlay(workDir) {
		return fmt.Errorf("covering %s: %w", workDir, err)
	}

	return nil
}

// cover mounts an overlay on a directory, and on each mount below it. It returns the directory's own error.
func (c *coverer) cover(dir string) error {
	below := c.mountsBelow(dir)

	// An overlay hides the mounts below it.
	copies, err := cloneTrees(below)
	if err != nil {
		return err
	}

	coverErr := c.mountOverlay(dir)

	switch {
	case coverErr == nil:
		if err := attach(copies); err != nil {
			return err
		}
	case len(below) > 0:
		// A user namespace may not hide mounts, so only the directories beside them can be covered.
		below = subdirectories(dir)
	}

	for _, sub := range below {
		_ = c.cover(sub) // it stays read-only
	}

	return coverErr
}

// mountsBelow returns the mount points below a directory, without those below one another.
func (c *coverer) mountsBelow(dir string) []string {
	var topmost []string

	for _, point := range c.mountPoints {
		isNested := slices.ContainsFunc(topmost, func(top string) bool { return isWithin(point, top) })

		if point != dir && isWithin(point, dir) && !isNested {
			topmost = append(topmost, point)
		}
	}

	return topmost
}

func (c *coverer) mountOverlay(dir string) error {
	// A descriptor keeps the directory's name out of the options, where a comma or a colon would break it.
	lower, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(lower)

	c.count++
	upper := fmt.Sprintf("%s/upper%d", changesDir, c.count)
	work := fmt.Sprintf("%s/work%d", changesDir, c.count)

	if err := cmp.Or(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)); err != nil {
		return err
	}

	options := fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,userxattr", lower, upper, work)

	return unix.Mount("overlay", dir, "overlay", 0, options)
}

func subdirectories(dir string) []string {
	entries, _ := os.ReadDir(dir) // one that cannot be read has nothing to cover

	var dirs []string

	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}

	return dirs
}

func isWritableOverlay(dir string) bool {
	var info unix.Statfs_t

	return unix.Statfs(dir, &info) == nil && info.Type == unix.OVERLAYFS_SUPER_MAGIC && info.Flags&unix.ST_RDONLY == 0
}

func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, dir+"/")
}
