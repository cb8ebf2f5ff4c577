package cluster

import (
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/units"
)

// applyRendezvousConf reads torchrun's --rdzv-conf, a list of KEY=VALUE, into the place.
func applyRendezvousConf(place *Place, conf string) error {
	if strings.TrimSpace(conf) == "" {
		return nil
	}

	for item := range strings.SplitSeq(conf, ",") {
		key, value, hasValue := strings.Cut(item, "=")
		key = strings.TrimSpace(key)

		if !hasValue || key == "" {
			return failure.Usagef("--rdzv-conf %q is not KEY=VALUE", item)
		}

		var target *time.Duration

		switch key {
		case "join_timeout", "timeout":
			target = &place.JoinTimeout
		case "last_call_timeout":
			target = &place.LastCall
		default:
			return failure.Usagef(
				"--rdzv-conf: gorun cannot honour %s; it takes join_timeout, timeout and last_call_timeout", key)
		}

		duration, err := units.ParseDuration(value)
		if err != nil {
			return failure.Usagef("--rdzv-conf %s: %w", key, err)
		}

		*target = duration
	}

	return nil
}
