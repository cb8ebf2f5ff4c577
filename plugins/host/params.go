package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

var paramName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*\.?$`)

func checkParams(params []*pluginpb.Param) error {
	seen := map[string]bool{}
	for _, p := range params {
		if !paramName.MatchString(p.GetName()) || seen[p.GetName()] {
			return fmt.Errorf("its parameter name %q is malformed or repeated", p.GetName())
		}
		seen[p.GetName()] = true
		for _, onCPU := range []bool{false, true} {
			if _, err := ParseParam(p, defaultOf(p, onCPU)); err != nil {
				return fmt.Errorf("the default of its parameter %s: %w", p.GetName(), err)
			}
		}
	}
	return nil
}

func defaultOf(p *pluginpb.Param, onCPU bool) string {
	if onCPU && p.CpuDefault != nil {
		return p.GetCpuDefault()
	}
	return p.GetDefaultValue()
}

func isFamily(p *pluginpb.Param) bool { return strings.HasSuffix(p.GetName(), ".") }

// FindParam returns the plugin's parameter of that name, or nil.
func (c *Client) FindParam(name string) *pluginpb.Param {
	for _, p := range c.Description.GetParams() {
		if (!isFamily(p) && p.GetName() == name) || (isFamily(p) && strings.HasPrefix(name, p.GetName()) && name != p.GetName()) {
			return p
		}
	}
	return nil
}

// Values holds parameters as int64, float64, bool or string.
type Values map[string]any

// Text returns the values as the protocol carries them.
func (v Values) Text() map[string]string {
	text := make(map[string]string, len(v))
	for name, value := range v {
		text[name] = fmt.Sprint(value)
	}
	return text
}

// Resolve checks the user's values against the plugin's parameters, and adds the defaults.
func (c *Client) Resolve(given map[string]string, onCPU bool) (Values, error) {
	text := map[string]string{}
	var names []string
	for _, p := range c.Description.GetParams() {
		if names = append(names, p.GetName()); !isFamily(p) {
			text[p.GetName()] = defaultOf(p, onCPU)
		}
	}
	maps.Copy(text, given)
	noun := map[Kind]string{Workload: "parameter", Interposer: "option"}[c.Plugin.Kind]
	values := Values{}
	for _, name := range slices.Sorted(maps.Keys(text)) {
		p := c.FindParam(name)
		if p == nil {
			return nil, failure.Usagef("%s: %w", c.Plugin, failure.Unknown(noun, name, names))
		}
		var err error
		if values[name], err = ParseParam(p, text[name]); err != nil {
			return nil, failure.Usagef("%s: %s %s: %w", c.Plugin, noun, name, err)
		}
	}
	return values, nil
}

// ParseParam reads one value of a parameter.
func ParseParam(p *pluginpb.Param, text string) (any, error) {
	switch p.GetType() {
	case pluginpb.ParamType_PARAM_TYPE_INT:
		value, err := units.ParseInt(text)
		return value, cmp.Or(err, checkRange(p, float64(value), text))
	case pluginpb.ParamType_PARAM_TYPE_SIZE:
		value, err := units.ParseSize(text)
		return value, cmp.Or(err, checkRange(p, float64(value), text))
	case pluginpb.ParamType_PARAM_TYPE_FLOAT:
		value, err := units.ParseFloat(text)
		return value, cmp.Or(err, checkRange(p, value, text))
	case pluginpb.ParamType_PARAM_TYPE_BOOL:
		return units.ParseBool(text)
	case pluginpb.ParamType_PARAM_TYPE_STRING:
		if len(p.GetChoices()) > 0 && !slices.Contains(p.GetChoices(), text) {
			return nil, failure.Unknown("value", text, p.GetChoices())
		}
		return text, nil
	default:
		return nil, errors.New("its type is unknown to this gorun; update gorun")
	}
}

func checkRange(p *pluginpb.Param, value float64, text string) error {
	if (p.Min != nil && value < p.GetMin()) || (p.Max != nil && value > p.GetMax()) {
		return fmt.Errorf("%s is out of range; give %s", text, RangeOf(p))
	}
	return nil
}

// RangeOf puts a parameter's range or choices in words, or returns "".
func RangeOf(p *pluginpb.Param) string {
	number := func(value float64) string {
		if p.GetType() == pluginpb.ParamType_PARAM_TYPE_SIZE && value < math.MaxInt64 {
			return units.FormatSize(int64(value))
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	switch {
	case p.Min != nil && p.Max != nil:
		return number(p.GetMin()) + " to " + number(p.GetMax())
	case p.Min != nil:
		return number(p.GetMin()) + " or more"
	case p.Max != nil:
		return number(p.GetMax()) + " or less"
	}
	return strings.Join(p.GetChoices(), ", ")
}
