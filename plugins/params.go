package plugins

import (
	"fmt"
	"strconv"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// Param declares a workload's parameter, which becomes a flag, or an interposer's option. gorun
// checks users' values against it before the plugin sees them.
type Param struct {
	kind        pluginpb.ParamType
	name        string
	help        string
	defaultText string
	cpuDefault  *string  // nil if the default is the same on the CPU driver
	low         *float64 // nil if there is no range
	high        *float64
	choices     []string
}

func declare(kind pluginpb.ParamType, name string, value any, help string) Param {
	return Param{kind: kind, name: name, help: help, defaultText: fmt.Sprint(value)}
}

// Int declares a whole number.
func Int(name string, value int, help string) Param {
	return declare(pluginpb.ParamType_PARAM_TYPE_INT, name, value, help)
}

// Size declares a number of bytes, which users may write as 64m. Read it with [Params.Int].
func Size(name string, value int, help string) Param {
	return declare(pluginpb.ParamType_PARAM_TYPE_SIZE, name, value, help)
}

// Float declares a finite number.
func Float(name string, value float64, help string) Param {
	return declare(pluginpb.ParamType_PARAM_TYPE_FLOAT, name, value, help)
}

// Bool declares a switch.
func Bool(name string, value bool, help string) Param {
	return declare(pluginpb.ParamType_PARAM_TYPE_BOOL, name, value, help)
}

// String declares text. A name that ends in a dot, such as "env.", stands for all that begin with it.
func String(name, value, help string) Param {
	return declare(pluginpb.ParamType_PARAM_TYPE_STRING, name, value, help)
}

// Range limits a number to low and high, inclusive.
func (p Param) Range(low, high float64) Param {
	p.low = &low
	p.high = &high

	return p
}

// OneOf limits text to the choices.
func (p Param) OneOf(choices ...string) Param {
	p.choices = choices
	return p
}

// OnCPU sets another default for runs on the CPU driver.
func (p Param) OnCPU(value any) Param {
	text := fmt.Sprint(value)
	p.cpuDefault = &text

	return p
}

// describeParams converts declarations to the protocol's form.
func describeParams(params []Param) []*pluginpb.Param {
	described := make([]*pluginpb.Param, len(params))
	for i, p := range params {
		described[i] = &pluginpb.Param{
			Name:         p.name,
			Type:         p.kind,
			Help:         p.help,
			DefaultValue: p.defaultText,
			CpuDefault:   p.cpuDefault,
			Min:          p.low,
			Max:          p.high,
			Choices:      p.choices,
		}
	}

	return described
}

// Params holds a value for each declared parameter. Its methods panic on a name that was not
// declared with their type, which is a bug in the plugin.
type Params map[string]string

// Int returns a parameter declared with [Int] or [Size].
func (p Params) Int(name string) int {
	return parseParam(p, name, strconv.Atoi)
}

// Bool returns a parameter declared with [Bool].
func (p Params) Bool(name string) bool {
	return parseParam(p, name, strconv.ParseBool)
}

// Float returns a parameter declared with [Float].
func (p Params) Float(name string) float64 {
	return parseParam(p, name, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

// String returns a parameter declared with [String].
func (p Params) String(name string) string {
	return parseParam(p, name, func(text string) (string, error) { return text, nil })
}

func parseParam[T any](p Params, name string, parse func(string) (T, error)) T {
	text, declared := p[name]

	value, err := parse(text)
	if !declared || err != nil {
		panic(fmt.Sprintf("plugins: no parameter %q of type %T is declared", name, value))
	}

	return value
}
