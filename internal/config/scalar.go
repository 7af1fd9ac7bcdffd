package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// parseChecked parses text into *pointer, and checks it against the key's tags.
func parseChecked(pointer any, text string, tag reflect.StructTag) error {
	if text == "" && tag.Get("empty") == "" {
		return errors.New("is empty")
	}
	if enum := tag.Get("enum"); enum != "" {
		if words := strings.Split(enum, ","); !slices.Contains(words, text) {
			return notOneOf(words, text)
		}
	}
	if err := parseScalar(pointer, text); err != nil {
		return err
	}
	return checkRange(reflect.ValueOf(pointer).Elem(), tag.Get("min"), tag.Get("max"))
}

func checkRange(v reflect.Value, low, high string) error {
	limit := func(text string) int64 {
		bound := reflect.New(v.Type())
		mustParse(bound.Interface(), text)
		return bound.Elem().Int()
	}
	switch {
	case (low == "" || v.Int() >= limit(low)) && (high == "" || v.Int() <= limit(high)):
		return nil
	case high == "":
		return fmt.Errorf("must be at least %s", low)
	default:
		return fmt.Errorf("must be from %s to %s", cmp.Or(low, "0"), high)
	}
}

func notOneOf(words []string, text string) error {
	last := len(words) - 1
	if last == 0 {
		return fmt.Errorf("must be %s", words[0])
	}
	choices := strings.Join(words[:last], ", ") + " or " + words[last]
	if meant := nearest(text, words); meant != "" {
		return fmt.Errorf("must be %s; did you mean %q?", choices, meant)
	}
	return fmt.Errorf("must be %s", choices)
}

// mustParse parses a value from a struct tag, where a mistake is a bug.
func mustParse(pointer any, text string) {
	if err := parseScalar(pointer, text); err != nil {
		panic(fmt.Sprintf("config: the tag value %q %v", text, err))
	}
}

func parseScalar(pointer any, text string) (err error) {
	switch p := pointer.(type) {
	case *secret.Text:
		*p = secret.New(text)
	case *time.Duration:
		*p, err = ParseDuration(text)
	case *size:
		*p, err = parseSize(text)
	case *bool:
		*p, err = parseBool(text)
	case *float64:
		*p, err = strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
		if err != nil {
			return errors.New("must be a number, such as 5000 or 0.5")
		}
	case *int:
		*p, err = strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
		if err != nil {
			return errors.New("must be a whole number")
		}
	default:
		reflect.ValueOf(pointer).Elem().SetString(text)
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	default:
		return false, errors.New("must be true or false")
	}
}

const decimal = `(\d+(?:\.\d*)?|\.\d+)`

var (
	bareNumber   = regexp.MustCompile(`^` + decimal + `$`)
	durationPart = regexp.MustCompile(`^` + decimal + ` *(ns|us|µs|μs|ms|s|m|h|d|w) *`)
	sizeText     = regexp.MustCompile(`^` + decimal + ` *([a-z]*)$`)

	hoursIn = map[string]time.Duration{"d": 24, "w": 7 * 24}
	bytesIn = map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
	}
)

// ParseDuration parses a duration in Go's units or in days (d) and weeks (w), such as
// 1d12h. Every value but 0 needs a unit, and none may be negative. The error does not
// repeat the text, and is worded to follow the name of a key or a flag.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "0":
		return 0, nil
	case bareNumber.MatchString(text):
		return 0, errors.New("needs a unit, as in 30s; the units are ms, s, m, h, d and w")
	case strings.HasPrefix(text, "-"):
		return 0, errors.New("must not be negative")
	}
	var total time.Duration
	for {
		m := durationPart.FindStringSubmatch(text)
		if m == nil {
			return 0, errors.New("must be a duration such as 500ms, 30s, 5m, 24h or 1d12h")
		}
		unit, times := m[2], time.Duration(1)
		if hours, ok := hoursIn[unit]; ok {
			unit, times = "h", hours
		}
		part, err := time.ParseDuration(m[1] + unit)
		if err != nil || part > (math.MaxInt64-total)/times {
			return 0, errors.New("is too long a time")
		}
		total += part * times
		text = text[len(m[0]):]
		if text == "" {
			return total, nil
		}
	}
}

// FormatDuration writes a duration as a config would: 24h, not 24h0m0s.
func FormatDuration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	if strings.HasSuffix(text, "h0m") {
		return strings.TrimSuffix(text, "0m")
	}
	return text
}

// size is a number of bytes.
type size int64

func parseSize(text string) (size, error) {
	m := sizeText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if m == nil || bytesIn[m[2]] == 0 || bytesIn[m[2]] == 1 && strings.Contains(m[1], ".") {
		return 0, errors.New("must be a size such as 512KiB, 10MiB, 10MB or a number of bytes")
	}
	number, _ := strconv.ParseFloat(m[1], 64) // the pattern allows only digits, so the only error is overflow to +Inf
	return size(min(math.Round(number*bytesIn[m[2]]), 1<<62)), nil
}
