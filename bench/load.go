package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"time"
)

//go:embed load.lua
var loadScript string

const fullLoad = 64 // connections

// load is one thing to measure.
type load struct {
	to          *server
	kind        string // read, write or mcp
	connections int
	moreBytes   int
}

// reading is the result of one round of a load, or the medians of several rounds.
type reading struct {
	calls, perSecond float64
	latency          float64 // the median, in microseconds
}

// send runs wrk once. It fails on any error. It also fails unless the upstream's own count shows
// that every call reached it, because a replay or a refusal is faster and would inflate the result.
func (l *lab) send(ld load, length time.Duration) (reading, error) {
	before, err := l.ledger()
	if err != nil {
		return reading{}, err
	}
	wrk := exec.CommandContext(l.ctx, "taskset", "-c", otherCore, "wrk", "-t1", "-c", strconv.Itoa(ld.connections),
		"-d", strconv.Itoa(int(length.Seconds())), "--timeout", "20s", "-s", "load.lua", "http://"+ld.to.address,
		"--", ld.kind, l.token, strconv.FormatInt(l.loads.Add(1), 10), strconv.Itoa(ld.moreBytes))
	wrk.Dir = l.dir
	output, err := wrk.CombinedOutput()
	calls, callsErr := numberAfter(string(output), "calls:")
	took, tookErr := numberAfter(string(output), "microseconds:")
	latency, latencyErr := numberAfter(string(output), "median:")
	failures, failuresErr := numberAfter(string(output), "errors:")
	after, ledgerErr := l.ledger()
	switch err := errors.Join(err, callsErr, tookErr, latencyErr, failuresErr, ledgerErr); {
	case err != nil:
		return reading{}, err
	case failures > 0 || calls == 0:
		return reading{}, fmt.Errorf("%s of %s had errors:\n%s", ld.kind, ld.to.name, output)
	case after-before < calls:
		return reading{}, fmt.Errorf("%s answered %.0f calls, but sent only %.0f on", ld.to.name, calls, after-before)
	}
	return reading{calls: calls, perSecond: calls / took * 1e6, latency: latency}, nil
}

// ledger returns how many requests the upstream has had.
func (l *lab) ledger() (float64, error) {
	response, err := http.Get("http://" + l.upstream.address + "/ledger")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	var active, accepted, handled, requests float64
	_, err = fmt.Sscanf(string(text), "Active connections: %f \nserver accepts handled requests\n %f %f %f", &active, &accepted, &handled, &requests)
	return requests, err
}

// compare warms each load up, measures them and returns their medians. The loads take turns round by
// round, so that a slow moment of the machine affects them all alike.
func (l *lab) compare(loads []load) (map[load]reading, error) {
	for _, ld := range loads {
		if _, err := l.send(ld, time.Second); err != nil {
			return nil, err
		}
	}
	rates, latencies := map[load][]float64{}, map[load][]float64{}
	for range l.rounds {
		for _, ld := range loads {
			r, err := l.send(ld, l.round)
			if err != nil {
				return nil, err
			}
			rates[ld], latencies[ld] = append(rates[ld], r.perSecond), append(latencies[ld], r.latency)
		}
	}
	medians := map[load]reading{}
	for _, ld := range loads {
		medians[ld] = reading{perSecond: median(rates[ld]), latency: median(latencies[ld])}
	}
	return medians, nil
}
