// Package demo is `toolgw demo`. It plays scenes in which something goes wrong, such as a lost
// response, against a sample payments API. Each scene is played twice, without toolgw and with it,
// and the demo shows what the API's ledger says was paid.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// scenes are played in order. The last one reads the log that the others left.
var scenes = []scene{restart, lostResponse, twins, revocation, budget, changedDraft, rollback, outage, auditLog}

// A scene is one thing that goes wrong. It is played on both sides: without toolgw and with it.
type scene struct {
	title       string
	description string
	// play returns the same labels, in the same order, on both sides.
	play func(context.Context, *side) ([]figure, error)
	// conclusion is shown only if every figure with toolgw is as wanted.
	conclusion string
}

// A figure is something that was measured on one side.
type figure struct {
	label string
	value string
	// want is what the value must be with toolgw.
	want string
}

func (f figure) asWanted() bool { return f.value == f.want }

// Options say how the demo is shown.
type Options struct {
	Out   io.Writer
	Color bool
	// Command is how the user starts toolgw, for the suggestion at the end.
	Command string
}

// Run plays every scene, and fails if a guarantee did not hold. It listens only
// on loopback, reads no settings from the environment and leaves nothing behind.
func Run(ctx context.Context, o Options) error { return run(ctx, o, gatewayConfig) }

func run(ctx context.Context, o Options, config string) (err error) {
	without, err := openSide()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, without.close()) }()
	with, err := openSide()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, with.close()) }()
	if err := with.addGateway(ctx, config); err != nil {
		return fmt.Errorf("starting the gateway: %w", err)
	}
	return show(ctx, o, without, with)
}

func show(ctx context.Context, o Options, without, with *side) error {
	page := &page{out: o.Out, color: o.Color}
	page.opening()
	var broken []error
	for i, s := range scenes {
		before, errWithout := s.play(ctx, without)
		after, errWith := s.play(ctx, with)
		if ctx.Err() != nil {
			return errors.New("the demo was interrupted")
		}
		if err := errors.Join(errWithout, errWith, page.err); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
		page.scene(i+1, s, before, after)
		for _, f := range after {
			if !f.asWanted() {
				broken = append(broken, fmt.Errorf("scene %d: %s: got %q, want %q", i+1, f.label, f.value, f.want))
			}
		}
	}
	if len(broken) > 0 {
		return fmt.Errorf("a guarantee did not hold:\n%w", errors.Join(broken...))
	}
	page.closing(o.Command)
	return page.err
}
