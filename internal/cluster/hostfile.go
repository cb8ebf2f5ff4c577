package cluster

// This file reads --hostfile and -H, in the forms of Open MPI, MPICH and DeepSpeed.

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	maxHostfileBytes = 4 << 20
	// maxHosts bounds the ssh processes, of which one gorun runs one for each host.
	maxHosts = 1024
)

// Host is a machine that gorun may start ranks on.
type Host struct {
	Name     string // as ssh takes it, so it may begin with USER@
	Slots    int    // how many ranks it has room for; 0 if that is not stated
	MaxSlots int    // how many it may get even with --oversubscribe; 0 for no limit
	Switch   string // its switches from the top down, as in "spine.leaf"; empty if they are not stated
}

// Address returns the host's name without a user's.
func (h Host) Address() string {
	return h.Name[strings.LastIndexByte(h.Name, '@')+1:]
}

var (
	// A name cannot begin with a hyphen, which ssh would take for an option.
	hostNamePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\w[\w.@-]*@)?[\w:][\w.:%-]*$`)
	})
	spacedEquals = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\s*=\s*`) })

	parseSlots = units.IntBetween(1, launcher.MaxProcesses)
)

// ParseHostList reads the items of -H, each of which is HOST or HOST:SLOTS.
func ParseHostList(items []string) ([]Host, error) {
	var list hostList

	for _, item := range items {
		if item == "" {
			continue // a script that joins names often leaves a last comma
		}

		host, err := parseHost(item)
		if err == nil {
			err = list.add(host)
		}

		if err != nil {
			return nil, failure.Usagef("-H: %w", err)
		}
	}

	if len(list.hosts) == 0 {
		return nil, failure.Usagef("-H names no host; give HOST[:SLOTS],...")
	}

	return list.hosts, nil
}

// ReadHostfile reads a file with one host on each line. The warnings name what it has no use for.
func ReadHostfile(path string) (hosts []Host, warnings []string, err error) {
	text, err := readHostfileText(path)
	if err != nil {
		return nil, nil, failure.Usagef("--hostfile: %w", err)
	}

	list := hostList{excluded: map[string]bool{}}

	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)

	for i, line := range strings.Split(text, "\n") {
		if err := list.addLine(line); err != nil {
			return nil, nil, failure.Usagef("%s:%d: %w", path, i+1, err)
		}
	}

	hosts = slices.DeleteFunc(list.hosts, func(host Host) bool { return list.excluded[host.Address()] })
	if len(hosts) == 0 {
		return nil, nil, failure.Usagef("%s names no host; write one on each line, as in `node1 slots=8`", path)
	}

	for _, ignored := range list.ignored {
		warnings = append(warnings, path+": "+ignored)
	}

	return hosts, warnings, nil
}

func readHostfileText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()

	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))

	text, err := io.ReadAll(io.LimitReader(decoded, maxHostfileBytes+1))
	if len(text) > maxHostfileBytes {
		return "", fmt.Errorf("%s is over %s, so it is no host file", path, units.FormatSize(maxHostfileBytes))
	}

	return string(text), err
}

// hostList collects hosts, in the order in which they are first named.
type hostList struct {
	hosts    []Host
	excluded map[string]bool // by Open MPI's ^HOST
	ignored  []string
}

// add adds a host. One that is named again gets more slots, as in PBS's node file, which has a line for each.
func (l *hostList) add(host Host) error {
	i := slices.IndexFunc(l.hosts, func(known Host) bool { return known.Name == host.Name })

	if i < 0 && len(l.hosts) == maxHosts {
		return fmt.Errorf("gorun starts at most %d hosts over ssh; start one gorun on each with a scheduler", maxHosts)
	}

	if i < 0 {
		l.hosts = append(l.hosts, host)

		return nil
	}

	known := &l.hosts[i]
	known.Slots = max(1, known.Slots) + max(1, host.Slots)
	known.MaxSlots = max(known.MaxSlots, host.MaxSlots)
	known.Switch = cmp.Or(known.Switch, host.Switch)

	return known.checkSlots()
}

func (h Host) checkSlots() error {
	if h.MaxSlots > 0 && h.Slots > h.MaxSlots {
		return fmt.Errorf("%s has %d slots, which is more than its max_slots=%d", h.Name, h.Slots, h.MaxSlots)
	}

	return nil
}

func (l *hostList) addLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	line, _, _ = strings.Cut(line, "//")

	words := strings.Fields(spacedEquals().ReplaceAllString(line, "="))
	if len(words) == 0 {
		return nil
	}

	name, isExcluded := strings.CutPrefix(words[0], "^")

	host, err := parseHost(name)
	if err != nil {
		return err
	}

	if isExcluded {
		l.excluded[host.Address()] = true

		return nil
	}

	for _, setting := range words[1:] {
		if err := l.applySetting(&host, setting); err != nil {
			return fmt.Errorf("%.40q: %w", setting, err)
		}
	}

	// As in Open MPI.
	host.Slots = cmp.Or(host.Slots, host.MaxSlots)

	if err := host.checkSlots(); err != nil {
		return err
	}

	return l.add(host)
}

// applySetting reads a KEY=VALUE that follows a host's name.
func (l *hostList) applySetting(host *Host, setting string) (err error) {
	key, value, _ := strings.Cut(setting, "=")
	if value == "" {
		return errors.New("write one host on each line, and its slots as in `node1 slots=8` or `node1:8`")
	}

	switch key = strings.ReplaceAll(strings.ToLower(key), "-", "_"); key {
	case "slots", "cpu", "count":
		host.Slots, err = parseSlots(value)
	case "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max":
		host.MaxSlots, err = parseSlots(value)
	case "user", "username", "user_name":
		host.Name = value + "@" + host.Address()
		err = checkHostName(host.Name)
	case "switch":
		host.Switch = value
	case "binding":
		l.ignore("binding= is ignored; use --numa-binding")
	case "ifhn":
		l.ignore("ifhn= is ignored; give the first host's address as --master-addr")
	case "port":
		err = errors.New("give the host's Port in ~/.ssh/config, or pass --rsh 'ssh -p PORT'")
	default:
		keys := []string{"slots", "max_slots", "user", "switch"}
		err = errors.New("there is no such key; " + suggest.Hint(key, keys))
	}

	return err
}

func (l *hostList) ignore(warning string) {
	if !slices.Contains(l.ignored, warning) {
		l.ignored = append(l.ignored, warning)
	}
}

// parseHost reads [USER@]HOST[:SLOTS]. An IPv6 address needs brackets if slots follow it.
func parseHost(text string) (Host, error) {
	host := Host{Name: text}
	address := host.Address()
	user := strings.TrimSuffix(text, address)

	colon := strings.LastIndexByte(address, ':')
	hasSlots := colon > strings.LastIndexByte(address, ']') && !isIPv6(address)

	if hasSlots {
		slots, err := parseSlots(address[colon+1:])
		if err != nil {
			return Host{}, fmt.Errorf("the slots of %.40q: %w", text, err)
		}

		host.Slots = slots
		address = address[:colon]
	}

	if isIPv6(withoutBrackets(address)) {
		address = withoutBrackets(address)
	}

	host.Name = user + address

	return host, checkHostName(host.Name)
}

func isIPv6(text string) bool {
	address, err := netip.ParseAddr(text)

	return err == nil && address.Is6()
}

func checkHostName(name string) error {
	const maxLength = 300 // a DNS name's 253, and a user's

	address := Host{Name: name}.Address()
	hasStrayColon := strings.Contains(address, ":") && !isIPv6(address)

	switch {
	case strings.Contains(address, "["):
		return fmt.Errorf("%.40q is not one host's name; `scontrol show hostnames` spells out Slurm's ranges", name)
	case len(name) > maxLength || hasStrayColon || !hostNamePattern().MatchString(name):
		return fmt.Errorf("%.40q is not a host's name; write [USER@]HOST[:SLOTS]", name)
	default:
		return nil
	}
}
