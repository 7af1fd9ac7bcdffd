// Command bench measures toolgw beside plain proxies, on Linux with two cores or more.
// docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	toolgw  string
	rounds  int
	round   time.Duration
	actions int
}

type part struct {
	name    string
	measure func(*lab) error
}

var parts = []part{{"throughput", throughput}, {"latency", latency}, {"memory", memory}, {"history", history}, {"sizes", sizes}, {"scale", scale}}

func main() {
	var s settings
	flag.StringVar(&s.toolgw, "toolgw", "bin/toolgw", "the binary to measure")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds of each measurement")
	flag.DurationVar(&s.round, "round", 4*time.Second, "the length of a round, in whole seconds")
	flag.IntVar(&s.actions, "actions", 1_000_000, "the actions that scale stores first")
	flag.Parse()
	if err := run(s, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(s settings, chosen []string) error {
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no part %q; choose among %s", name, strings.Join(names, ", "))
		}
	}
	if s.rounds < 1 || s.round < time.Second {
		return fmt.Errorf("it takes at least one round of one second")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, p := range parts {
		if len(chosen) > 0 && !slices.Contains(chosen, p.name) {
			continue
		}
		fmt.Printf("\n## %s\n\n", p.name)
		l, err := newLab(ctx, s)
		if err == nil {
			err = p.measure(l)
		}
		l.close()
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
