// Package trial is the engine under every experiment: sweep, isolate, hunt and vary.
//
// A [Variant] is one way to run a job, such as a workload under an interposer with a memory limit.
// A [Trial] is one run of a variant, in fresh processes. The [Engine] runs trials in two ways:
//
//   - [Engine.RunRound] compares variants. It runs one trial of each, in a shuffled order. Workloads
//     stay alive together and take short turns, so that drift in the machine affects all alike.
//   - [Engine.WithGroup] keeps jobs alive side by side, while the experiment decides what each does.
//
// Either way, every trial gets the same checks:
//
//   - Memory fits. A variant that cannot fit is refused when it is planned. Variants that cannot fit
//     together run one after another in a round, and get a warning in a group.
//   - The library is loaded. A rank that lacks its interposer fails the trial. The trial also
//     records whether a CUDA driver was loaded and, for a program, whether that process had the interposer.
//   - The library intercepts. If it does not, the variant's header says so, with a warning.
//   - Nothing interferes. A throttled GPU clock, a throttling CPU quota and other processes on the
//     GPU each add a warning to the trial's result.
//
// The engine only detects. The experiment decides what a finding means for its exit status: a
// library that intercepts nothing makes a sweep's comparison invalid, stops a hunt, and is a
// warning in an isolation test.
//
// # Adding an experiment
//
// The package's example, in example_test.go, is steps 2 and 3. Package hunt is the smallest command.
//
//  1. Make a package beside this one. By convention it has a Request (what the user asked for), a
//     New that checks the request and returns an Experiment, and a Run method.
//  2. In New, build each job's request with [Under], and check it with [PlanWorkload] or
//     [PlanProgram], so that the user's mistakes are reported before any trial starts. Set each
//     variant's Goal, which says how long to measure it.
//  3. In Run, make an engine with [NewEngine] and trials with [New], and call [Engine.RunRound].
//     Then read each trial's Err, Values and Result, and pass its warnings on to the user.
//  4. Define the result in internal/measure/results, and render it in internal/report.
//  5. Add the command to the lists in internal/cli/dispatch.go. It only reads flags and prints.
//  6. So that `gorun report` opens its saved result, add a case to LoadFile in
//     internal/measure/archive, and one to internal/cli/report.go.
package trial
