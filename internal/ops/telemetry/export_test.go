package telemetry

import (
	"log/slog"
	"os"
	"strings"
	"testing"
)

func TestVariables(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 " // no span is made, so nothing is sent
	for variables, want := range map[string]string{
		"":       "off",
		endpoint: "on",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/v1/traces": "on",
		endpoint + "OTEL_SDK_DISABLED=TRUE":                               "off",
		endpoint + "OTEL_TRACES_EXPORTER=none":                            "off",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=udp":                      "OTEL_EXPORTER_OTLP_PROTOCOL must be",
		endpoint + "OTEL_EXPORTER_OTLP_HEADERS=planted":                   "OTEL_EXPORTER_OTLP_HEADERS must be",
		endpoint + "OTEL_EXPORTER_OTLP_TRACES_HEADERS=key=planted%zz":     "OTEL_EXPORTER_OTLP_TRACES_HEADERS must be",
		"OTEL_EXPORTER_OTLP_ENDPOINT=planted:4318":                        "OTEL_EXPORTER_OTLP_ENDPOINT must be",
	} {
		t.Run(variables, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			tracer, err := NewTracer(t.Context(), slog.New(slog.DiscardHandler))
			t.Cleanup(func() { tracer.Close() })
			got := "off"
			if err != nil {
				got = err.Error()
			} else if tracer != nil {
				got = "on"
			}
			if !strings.HasPrefix(got, want) || strings.Contains(got, "planted") {
				t.Errorf("got %q, want %q and no value", got, want)
			}
		})
	}
}
