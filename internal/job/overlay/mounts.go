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
	// originals holds directories that were opened before any was covered. Linux stacks only two overlays.
	originals map[string]int
	tried     map[string]error // the result of covering each directory
}

// mountAll sets up this process's mount namespace, for a command with those arguments.
func mountAll(realDirs, argv []string) error {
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

	// Once the mounts are read-only, no directory is writable.
	outputDirs := findOutputDirs(workDir, argv, os.Environ())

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

	c := &coverer{mountPoints: mountPoints, originals: map[string]int{}, tried: map[string]error{}}
	if err := c.coverAll(workDir, outputDirs); err != nil {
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
func (c *coverer) coverAll(workDir string, outputDirs []string) error {
	for _, dir := range outputDirs {
		if descriptor, err := openDir(dir); err == nil {
			c.originals[dir] = descriptor // exec closes it
		}
	}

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

	if isWithinAny(workDir, untouchedDirs) {
		return fmt.Errorf("the current directory is in one of %s, which stay real",
			strings.Join(untouchedDirs, ", "))
	}

	// In a user namespace an overlay cannot copy another user's directory, so nothing below one can be written yet.
	// Only such directories get an overlay of their own, since no file can be renamed from one overlay to another.
	for _, dir := range outputDirs {
		if canCreateIn(dir) {
			continue
		}

		if err := c.cover(dir); err != nil && dir == workDir && !isWritableOverlay(workDir) {
			return fmt.Errorf("covering %s: %w", workDir, err)
		}
	}

	return nil
}

// cover mounts an overlay on a directory, and on each mount below it. It returns the directory's own error.
func (c *coverer) cover(dir string) error {
	if err, isTried := c.tried[dir]; isTried {
		return err
	}

	below := c.mountsBelow(dir)

	// An overlay hides the mounts below it.
	copies, err := cloneTrees(below)
	if err != nil {
		return err
	}

	coverErr := c.mountOverlay(dir)
	c.tried[dir] = coverErr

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
	lower, isOpen := c.originals[dir]
	if !isOpen {
		var err error

		lower, err = openDir(dir)
		if err != nil {
			return err
		}
		defer unix.Close(lower)
	}

	c.count++
	upper := fmt.Sprintf("%s/upper%d", changesDir, c.count)
	work := fmt.Sprintf("%s/work%d", changesDir, c.count)

	if err := cmp.Or(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)); err != nil {
		return err
	}

	options := fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,userxattr", lower, upper, work)

	return unix.Mount("overlay", dir, "overlay", 0, options)
}

func openDir(dir string) (int, error) {
	return unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// canCreateIn tries it. By now every directory is read-only or under an overlay, so no real one changes.
func canCreateIn(dir string) bool {
	probe, err := os.MkdirTemp(dir, "gorun-probe-")

	return err == nil && os.Remove(probe) == nil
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

func isWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isWithin(path, dir) })
}

func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, dir+"/")
}
