package host

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

var validParamName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*\.?$`)
})

// Values holds parameters by name, each as an int64, a float64, a bool or a string.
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
	var declared []string

	texts := map[string]string{}

	for _, param := range c.Description.GetParams() {
		declared = append(declared, param.GetName())

		if !isPrefixParam(param) {
			texts[param.GetName()] = defaultOf(param, onCPU)
		}
	}

	maps.Copy(texts, given)

	noun := c.Plugin.Kind.paramNoun()
	values := Values{}

	for _, name := range slices.Sorted(maps.Keys(texts)) {
		param := c.FindParam(name)
		if param == nil {
			return nil, failure.Usagef("%s: %w", c.Plugin, suggest.Unknown(noun, name, declared))
		}

		value, err := ParseParam(param, texts[name])
		if err != nil {
			return nil, failure.Usagef("%s: %s %s: %w", c.Plugin, noun, name, err)
		}

		values[name] = value
	}

	return values, nil
}

// FindParam returns the plugin's parameter of that name, or nil.
func (c *Client) FindParam(name string) *pluginpb.Param {
	for _, param := range c.Description.GetParams() {
		if matchesName(param, name) {
			return param
		}
	}

	return nil
}

// isPrefixParam reports a parameter such as "env.", which stands for every name that begins with it.
func isPrefixParam(param *pluginpb.Param) bool {
	return strings.HasSuffix(param.GetName(), ".")
}

func matchesName(param *pluginpb.Param, name string) bool {
	if !isPrefixParam(param) {
		return name == param.GetName()
	}

	rest, hasPrefix := strings.CutPrefix(name, param.GetName())

	return hasPrefix && rest != ""
}

func defaultOf(param *pluginpb.Param, onCPU bool) string {
	if onCPU && param.CpuDefault != nil {
		return param.GetCpuDefault()
	}

	return param.GetDefaultValue()
}

// checkParams validates the parameters that a plugin declares.
func checkParams(params []*pluginpb.Param) error {
	seen := map[string]bool{}

	for _, param := range params {
		name := param.GetName()
		if !validParamName().MatchString(name) || seen[name] {
			return fmt.Errorf("its parameter name %q is malformed or repeated", name)
		}

		seen[name] = true

		for _, onCPU := range []bool{false, true} {
			if _, err := ParseParam(param, defaultOf(param, onCPU)); err != nil {
				return fmt.Errorf("the default of its parameter %s: %w", name, err)
			}
		}
	}

	return nil
}

// ParseParam parses one value of a parameter, and checks it against the parameter's range or choices.
func ParseParam(param *pluginpb.Param, text string) (any, error) {
	switch param.GetType() {
	case pluginpb.ParamType_PARAM_TYPE_INT:
		return parseNumber(param, text, units.ParseInt)
	case pluginpb.ParamType_PARAM_TYPE_SIZE:
		return parseNumber(param, text, units.ParseSize)
	case pluginpb.ParamType_PARAM_TYPE_FLOAT:
		return parseNumber(param, text, units.ParseFloat)
	case pluginpb.ParamType_PARAM_TYPE_BOOL:
		return units.ParseBool(text)
	case pluginpb.ParamType_PARAM_TYPE_STRING:
		choices := param.GetChoices()
		if len(choices) > 0 && !slices.Contains(choices, text) {
			return nil, suggest.Unknown("value", text, choices)
		}

		return text, nil
	default:
		return nil, errors.New("its type is unknown to this gorun; update gorun")
	}
}

func parseNumber[T int64 | float64](param *pluginpb.Param, text string, parse func(string) (T, error)) (T, error) {
	value, err := parse(text)
	if err != nil {
		return value, err
	}

	tooLow := param.Min != nil && float64(value) < param.GetMin()
	tooHigh := param.Max != nil && float64(value) > param.GetMax()

	if tooLow || tooHigh {
		return value, fmt.Errorf("%s is out of range; give %s", text, RangeOf(param))
	}

	return value, nil
}

// RangeOf puts a parameter's range or choices in words, or returns "" if it has neither.
func RangeOf(param *pluginpb.Param) string {
	low := formatBound(param, param.GetMin())
	high := formatBound(param, param.GetMax())

	switch {
	case param.Min != nil && param.Max != nil:
		return low + " to " + high
	case param.Min != nil:
		return low + " or more"
	case param.Max != nil:
		return high + " or less"
	default:
		return strings.Join(param.GetChoices(), ", ")
	}
}

func formatBound(param *pluginpb.Param, bound float64) string {
	if param.GetType() == pluginpb.ParamType_PARAM_TYPE_SIZE && bound < math.MaxInt64 {
		return units.FormatSize(int64(bound))
	}

	return strconv.FormatFloat(bound, 'f', -1, 64)
}
