package remote

// This file decides at which address each host reaches the first. A name in a host file is often no answer: it may
// be "localhost", an alias of ssh's, or a cloud's public name for an address that only the outside can use.

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/gorun/gorun/launcher"
)

const loopback = "127.0.0.1"

// network is how a host is connected.
type network struct {
	Hostname string
	// Namespace names the running kernel, and the network namespace in it.
	Namespace string
	// Addresses leaves out those that no other host can use.
	Addresses []netip.Prefix
	// SSHClient and SSHServer are the two ends of the ssh connection, as this host sees them, if there is one.
	SSHClient, SSHServer netip.Addr
}

// ownNetwork describes this host. What cannot be found out is left empty.
func ownNetwork() network {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	own := network{Hostname: launcher.Hostname(), Namespace: string(bootID) + namespace}

	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			own.Addresses = append(own.Addresses, prefix)
		}
	}

	// CLIENT PORT SERVER PORT
	if ends := strings.Fields(os.Getenv("SSH_CONNECTION")); len(ends) == 4 {
		own.SSHClient, _ = netip.ParseAddr(ends[0])
		own.SSHServer, _ = netip.ParseAddr(ends[2])
	}

	return own
}

func (n network) has(address netip.Addr) bool {
	return slices.ContainsFunc(n.Addresses, func(own netip.Prefix) bool { return own.Addr() == address })
}

func (n network) isOnSubnetOf(address netip.Addr) bool {
	return slices.ContainsFunc(n.Addresses, func(own netip.Prefix) bool { return own.Contains(address) })
}

// addressOf returns the address at which this host should reach another, which the user listed under a name.
func (n network) addressOf(other network, name string) string {
	// Machines that were restored from one snapshot have the same boot ID, but not the same addresses.
	if n.Namespace == other.Namespace && slices.Equal(n.Addresses, other.Addresses) {
		return loopback
	}

	// An address that both hosts have, such as that of Docker's bridge, would lead back here.
	leadsThere := func(address netip.Addr) bool { return other.has(address) && !n.has(address) }

	switch {
	case leadsThere(other.SSHServer):
		return other.SSHServer.String() // what the listed name led to
	case leadsThere(n.SSHClient):
		return n.SSHClient.String() // the other is the user's machine, and came here from this address
	}

	for _, theirs := range other.Addresses {
		if n.isOnSubnetOf(theirs.Addr()) && leadsThere(theirs.Addr()) {
			return theirs.Addr().String()
		}
	}

	if name == localhost {
		return other.Hostname
	}

	return name
}

// listenAddress returns the one address on which this host serves peers that reach it at these. It returns "" if it
// has to listen on every interface.
func (n network) listenAddress(reachedAt []string) string {
	address, err := netip.ParseAddr(reachedAt[0])
	isOwn := err == nil && (address.IsLoopback() || n.has(address))
	isOnlyOne := !slices.ContainsFunc(reachedAt, func(other string) bool { return other != reachedAt[0] })

	if isOwn && isOnlyOne {
		return reachedAt[0]
	}

	return ""
}
