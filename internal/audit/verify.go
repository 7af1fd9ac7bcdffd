package audit

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine is room for two lines: one that a crash cut short, and the whole one that the
	// restarted gateway appended to it.
	maxLine   = 2 * (maxRecord + linkSize + sigSize)
	maxChains = 1 << 18
)

// Verify checks an export, or a file that Options.Copy wrote, against public
// keys. With partial, the chains of a copy may start anywhere, as they do in a
// rotated file. What is wrong with the file is in the report; an error means
// that it could not be read.
func Verify(r io.Reader, keys []ed25519.PublicKey, partial bool) (Report, error) {
	f := file{checker: newChecker(keys), partial: partial, chains: map[string]*chainState{}, digest: sha256.New()}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	for f.number = 1; lines.Scan(); f.number++ {
		if len(lines.Bytes()) > 0 {
			f.read(lines.Bytes())
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		f.fault("longer than any audit line; the rest was not checked")
	} else if err != nil {
		return Report{}, fmt.Errorf("reading line %d: %w", f.number, err)
	}
	f.finish()
	return f.report, nil
}

// file is the state of one Verify.
type file struct {
	checker
	partial bool
	chains  map[string]*chainState
	digest  hash.Hash // of the lines so far

	begun, export, ended bool
}

func (f *file) read(text []byte) {
	l, ok := parseLine(text)
	switch {
	case f.ended:
		f.fault("comes after the end of the export")
	case ok:
		f.take(l)
	case f.export || !f.takeTorn(text):
		f.fault("not an audit line")
	}
	f.begun = true
	f.digest.Write(text)
	f.digest.Write([]byte{'\n'})
}

func (f *file) take(l line) {
	switch {
	case l.Format != lineFormat:
		f.fault(fmt.Sprintf("has format %d, and this toolgw reads format %d", l.Format, lineFormat))
	case l.chained():
		f.takeChained(l)
	case l.Type == typeExport && !f.begun:
		f.export = true
	case (l.Type == typeExportTrim || l.Type == typeExportSkip) && f.export:
		if t := f.chains[l.Chain]; t != nil {
			t.seq = 0
		}
	case l.Type == typeExportEnd:
		f.takeTrailer(l)
	default:
		f.fault("belongs to no chain")
	}
}

func (f *file) takeChained(l line) {
	t := f.chains[l.Chain]
	if t == nil {
		if len(f.chains) == maxChains {
			f.fault("starts more chains than can be checked")
			return
		}
		t = newChainState()
		f.chains[l.Chain] = t
	}
	// A chain in an export may start after seq 1. Export has already checked in the store that
	// retention or its period explains that.
	if t.seq == 0 && l.Seq > 1 && (f.export || f.partial) {
		t.skipTo(l)
	}
	f.follow(t, l)
}

// takeTorn handles text if it is what a crash leaves in a copy, and reports whether it is.
// That is the start of a line, which may be followed by the next line without a newline
// between them.
func (f *file) takeTorn(text []byte) bool {
	start := lastObjectStart(text)
	if next, ok := parseLine(text[start:]); ok && next.chained() && startsLine(text[:start]) {
		if whole, ok := parseLine(text[:start]); ok {
			f.take(whole)
		} else {
			f.report.Unsigned++
		}
		f.take(next)
		return true
	}
	if !cutShort(text) {
		return false
	}
	f.report.Unsigned++
	return true
}

func (f *file) takeTrailer(l line) {
	f.ended = true
	if !f.export {
		f.fault("ends an export whose first line is missing")
		return
	}
	var end trailer
	if err := errors.Join(f.keys.verify(l), json.Unmarshal(l.text, &end, lenient)); err != nil {
		f.fault("the end of the export: " + err.Error())
		return
	}
	f.report.Sealed = end.Digest == hex.EncodeToString(f.digest.Sum(nil))
	if f.report.Sealed {
		f.report.Period = end.Marker.Period
	} else {
		f.fault("the lines before this one are not those that were exported")
	}
	for _, fault := range end.Faults {
		f.fault("found in the store: " + fault)
	}
	if len(f.report.Faults) == 0 && (end.Records != f.report.Records || end.Chains != f.report.Chains) {
		f.fault(fmt.Sprintf("the export should have %d records in %d chains", end.Records, end.Chains))
	}
}

func (f *file) finish() {
	if f.export && !f.ended {
		f.fault("the export is cut short: its last line is missing")
	}
	f.number = 0
	for _, chain := range slices.Sorted(maps.Keys(f.chains)) {
		t := f.chains[chain]
		f.report.Unsigned += t.unsigned
		// A crash leaves at most one batch unsigned. A batch has up to maxBatchItems records
		// and one gap line, and the last of these is signed.
		if t.unsigned > maxBatchItems {
			f.chainFault(chain, t.seq, fmt.Sprintf("ends with %d unsigned records, more than a crash leaves", t.unsigned))
		}
	}
	switch {
	case !f.begun && len(f.report.Faults) == 0:
		f.fault("the file is empty")
	case !f.export && f.report.Records == 0 && len(f.report.Faults) == 0:
		f.fault("the file has no signed record")
	}
}
