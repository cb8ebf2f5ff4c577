// Package netlab builds a small cluster on one machine, for tests and benchmarks. It needs root, iproute2 and OpenSSH.
//
// Each host has its own network namespace, host name and sshd. The hosts share the file system, and reach nothing but
// one another. Each is plugged into one of two racks' switches, which a link joins:
//
//	node0, node2, ... ── rack0 ══ uplink ══ rack1 ── node1, node3, ...
package netlab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// Interface is the name of each host's network interface.
const Interface = "wire"

const (
	sshdPath     = "/usr/sbin/sshd"
	startTimeout = 30 * time.Second
)

// Lab is a running cluster.
type Lab struct {
	// Dir is every host's home directory, and where commands start.
	Dir string

	prefix string // of the namespaces' names; alone, it names that of the switches
	sshds  []*exec.Cmd
}

// IsAvailable reports whether this machine has what a lab needs.
func IsAvailable() bool {
	_, errSSHD := exec.LookPath(sshdPath)
	_, errTC := exec.LookPath("tc")

	return os.Getuid() == 0 && errSSHD == nil && errTC == nil
}

// Name returns a host's name.
func Name(host int) string { return "node" + strconv.Itoa(host) }

// Address returns a host's address, which is from a range kept for documentation.
func Address(host int) string { return "192.0.2." + strconv.Itoa(host+1) }

// Rack returns the name of a host's switch.
func Rack(host int) string { return "rack" + strconv.Itoa(host%2) }

// Start builds a cluster, and returns once every host takes logins. The caller closes it.
func Start(hosts int) (*Lab, error) {
	dir, err := os.MkdirTemp("", "gorun-lab-")
	if err != nil {
		return nil, err
	}

	lab := &Lab{Dir: dir, prefix: "gorun-" + rand.Text()[:8]}

	if err := lab.build(hosts); err != nil {
		lab.Close()
		return nil, err
	}
	return lab, nil
}

// shell runs a script with arguments. In it, $lab is the prefix of the namespaces, and $dir the lab's directory.
func (l *Lab) shell(script string, args ...string) error {
	env := []string{"lab=" + l.prefix, "dir=" + l.Dir}

	return kit.Run(env, append([]string{"sh", "-ec", script, "sh"}, args...)...).Err()
}

const buildSwitches = `
	ip netns add $lab
	ip -n $lab link add uplink0 type veth peer name uplink1
	for rack in 0 1; do
		ip -n $lab link add rack$rack up type bridge
		ip -n $lab link set uplink$rack master rack$rack up
	done`

// configureSSH makes one key, for the hosts and for the user. The ssh in $dir/bin reads none of the machine's settings.
const configureSSH = `
	mkdir -p /run/sshd $dir/bin
	ssh-keygen -q -t ed25519 -N '' -f $dir/key
	echo "* $(cat $dir/key.pub)" >$dir/known_hosts

	printf '%s\n' "HostKey $dir/key" "AuthorizedKeysFile $dir/key.pub" "StrictModes no" "PermitUserRC no" \
		"PasswordAuthentication no" "SetEnv HOME=$dir PATH=$dir/bin:/usr/bin:/bin:/usr/sbin" >$dir/sshd_config
	printf '%s\n' "IdentityFile $dir/key" "IdentityAgent none" "UserKnownHostsFile $dir/known_hosts" \
		"KexAlgorithms curve25519-sha256" >$dir/ssh_config

	printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" $dir/ssh_config >$dir/bin/ssh
	chmod +x $dir/bin/ssh
	echo "127.0.0.1 localhost" >$dir/hosts
	echo "nameserver 127.0.0.1" >$dir/resolv.conf`

// plugInHost takes a host's name, address and rack.
const plugInHost = `
	echo "$2 $1" >>$dir/hosts
	ip netns add $lab-$1
	ip -n $lab link add $1 type veth peer name ` + Interface + ` netns $lab-$1
	ip -n $lab link set $1 master $3 up
	ip -n $lab-$1 address add $2/24 dev ` + Interface + `
	ip -n $lab-$1 link set ` + Interface + ` up
	ip -n $lab-$1 link set lo up`

// runSSHD takes the lab's directory and a host's name.
const runSSHD = `
	echo $2 >/proc/sys/kernel/hostname
	mount --bind $1/hosts /etc/hosts
	mount --bind $1/resolv.conf /etc/resolv.conf
	exec ` + sshdPath + ` -D -f $1/sshd_config -o PidFile=$1/$2.pid`

func (l *Lab) build(hosts int) error {
	if err := l.shell(buildSwitches + configureSSH); err != nil {
		return err
	}

	for host := range hosts {
		if err := l.shell(plugInHost, Name(host), Address(host), Rack(host)); err != nil {
			return errors.Join(err, l.shell("ip netns delete $lab-$1", Name(host)))
		}

		sshd := exec.Command("nsenter", "--net=/run/netns/"+l.namespace(host),
			"unshare", "--uts", "--mount", "sh", "-ec", runSSHD, "sh", l.Dir, Name(host))
		sshd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		l.sshds = append(l.sshds, sshd)

		if err := sshd.Start(); err != nil {
			return err
		}
	}

	return l.awaitHosts()
}

// awaitHosts waits for each sshd to write its PID, which it does once it listens, and for each link to come up.
func (l *Lab) awaitHosts() error {
	const isReady = `test -s $dir/$1.pid; bridge -n $lab link show dev $1 | grep -q forwarding`

	deadline := time.Now().Add(startTimeout)

	for host := range l.sshds {
		for l.shell(isReady, Name(host)) != nil {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s did not start in %s", Name(host), startTimeout)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func (l *Lab) namespace(host int) string { return l.prefix + "-" + Name(host) }

// On returns the words that run a command on a host, without a login.
func (l *Lab) On(host int, argv ...string) []string {
	return append([]string{
		"nsenter", "--target", strconv.Itoa(l.sshds[host].Process.Pid), "--net", "--uts", "--mount",
		"env", "-C", l.Dir, "-u", "SSH_CONNECTION", "HOME=" + l.Dir, "PATH=" + l.Dir + "/bin:" + os.Getenv("PATH"),
	}, argv...)
}

// Processes returns the command lines of a host's processes, apart from sshd's.
func (l *Lab) Processes(host int) []string {
	var commands []string

	for pid := range strings.FieldsSeq(kit.Run(nil, "ip", "netns", "pids", l.namespace(host)).Stdout) {
		command, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline")) // empty if it has ended meanwhile

		if len(command) > 0 && !strings.HasPrefix(string(command), "sshd") {
			commands = append(commands, strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " ")))
		}
	}
	return commands
}

// Unplug cuts a host off, without a word to either end of its connections.
func (l *Lab) Unplug(host int) error {
	return l.shell("ip -n $lab link set $1 nomaster", Name(host))
}

// LimitUplink limits the link between the racks, in each direction, to a rate such as "200mbit".
func (l *Lab) LimitUplink(rate string) error {
	return l.shell(`
		for end in uplink0 uplink1; do
			tc -n $lab qdisc replace dev $end root tbf rate $1 burst 128kb latency 100ms
		done`, rate)
}

// UplinkBytes returns how many bytes have crossed between the racks, in both directions together.
func (l *Lab) UplinkBytes() (float64, error) {
	const counters = "/sys/class/net/uplink0/statistics/"

	output := kit.Run(nil, "ip", "netns", "exec", l.prefix,
		"sed", "s/^/bytes=/", counters+"rx_bytes", counters+"tx_bytes")

	bytes, err := output.Numbers("bytes")
	if err != nil {
		return 0, err
	}
	return bytes[0] + bytes[1], nil
}

// Close kills every process on the lab's own hosts, and removes them.
func (l *Lab) Close() {
	const removeHost = `kill -KILL $(ip netns pids $lab-$1) || true; ip netns delete $lab-$1`

	// What cannot be removed was never made.
	for host, sshd := range l.sshds {
		_ = l.shell(removeHost, Name(host))
		_ = sshd.Wait()
	}

	_ = l.shell("ip netns delete $lab")
	os.RemoveAll(l.Dir)
}
