package cluster

import (
	"fmt"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/units"
)

// confKeys are the keys of --rdzv-conf that torchrun's static and c10d backends read.
var confKeys = []string{
	"join_timeout", "timeout", "read_timeout", "last_call_timeout", "close_timeout", "heartbeat_timeout",
	"keep_alive_interval", "keep_alive_max_attempt", "is_host", "store_type",
}

// applyRendezvousConf reads torchrun's --rdzv-conf, a list of KEY=VALUE, into the place. Like
// torchrun it goes on past a key that it has no use for, but it returns a warning.
func applyRendezvousConf(place *Place, conf string) (warnings []string, err error) {
	if strings.TrimSpace(conf) == "" {
		return nil, nil
	}

	for item := range strings.SplitSeq(conf, ",") {
		key, value, hasValue := strings.Cut(item, "=")
		key = strings.TrimSpace(key)

		if !hasValue || key == "" {
			return nil, failure.Usagef("--rdzv-conf %q is not KEY=VALUE", item)
		}

		ignoredBecause, err := applyConfKey(place, key, strings.TrimSpace(value))
		if err != nil {
			return nil, failure.Usagef("--rdzv-conf %s: %w", key, err)
		}

		if ignoredBecause != "" {
			warnings = append(warnings, fmt.Sprintf("--rdzv-conf %s is ignored: %s", key, ignoredBecause))
		}
	}

	return warnings, nil
}

// ReadTimeout returns the read_timeout of --rdzv-conf, or zero.
func ReadTimeout(conf string) (time.Duration, error) {
	var place Place

	_, err := applyRendezvousConf(&place, conf)

	return place.ConnectTimeout, err
}

func applyConfKey(place *Place, key, value string) (ignoredBecause string, err error) {
	switch key {
	case "join_timeout", "timeout":
		place.JoinTimeout, err = units.ParseDuration(value)
	case "last_call_timeout":
		place.LastCall, err = units.ParseDuration(value)
	case "read_timeout":
		place.ConnectTimeout, err = units.ParseDuration(value)
	case "close_timeout":
		_, err = units.ParseDuration(value) // gorun's rendezvous closes at once, so any limit is met
	case "is_host":
		place.Hosting, err = parseHosting(value)
	case "store_type":
		if !strings.EqualFold(value, "tcp") {
			err = fmt.Errorf("gorun's nodes meet over TCP, not by %s; give node 0 as --rdzv-endpoint", value)
		}
	case "heartbeat_timeout", "keep_alive_interval", "keep_alive_max_attempt":
		ignoredBecause = "gorun's heartbeats are fixed"
	default:
		ignoredBecause = "there is no such key; " + suggest.Hint(key, confKeys)
	}

	return ignoredBecause, err
}

// parseHosting reads is_host, in each of torchrun's spellings of true and false.
func parseHosting(value string) (Hosting, error) {
	switch strings.ToLower(value) {
	case "1", "true", "t", "yes", "y":
		return AlwaysHost, nil
	case "0", "false", "f", "no", "n":
		return NeverHost, nil
	default:
		return HostIfLocal, fmt.Errorf("%q is neither true nor false", value)
	}
}
