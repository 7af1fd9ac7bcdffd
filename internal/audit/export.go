package audit

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"time"
)

// marker is a line of an export that belongs to no chain.
type marker struct {
	ID     string    `json:"id"`
	Type   Type      `json:"type"`
	Time   time.Time `json:"time"`
	Format int       `json:"v"`
	Chain  string    `json:"chain,omitempty"`
	// Period is set in the first and the last line of an export that is not of the whole log.
	Period
}

// trailer is the last line of an export.
type trailer struct {
	Marker  marker   `json:",embed"` //nolint:staticcheck // an option of this JSON library
	Digest  string   `json:"digest"`
	Records int      `json:"records"`
	Chains  int      `json:"chains"`
	Faults  []string `json:"faults"`
}

func newMarker(t Type, chain string) marker {
	return marker{ID: newID(), Type: t, Time: time.Now().UTC(), Format: lineFormat, Chain: chain}
}

// Export writes the log as JSON lines, chain by chain. It includes every record of the period that
// retention has kept and whose Append had succeeded on any gateway, with the other records of its batch.
// Faults that it finds in the store do not make it return an error. They are listed in the last line,
// and make the export fail Verify. If Export returns an error, the last line is missing.
func (l *Log) Export(ctx context.Context, w io.Writer, p Period) error {
	if err := l.export(ctx, bufio.NewWriterSize(w, 64<<10), Period{p.Since.UTC(), p.Until.UTC()}); err != nil {
		return fmt.Errorf("exporting the audit log: %w", err)
	}
	return nil
}

func (l *Log) export(ctx context.Context, w *bufio.Writer, p Period) error {
	sum := sha256.New()
	out := &exporter{to: io.MultiWriter(sum, w)}
	first := newMarker(typeExport, "")
	first.Period = p
	if err := writeLine(out.to, mustMarshal(first)); err != nil {
		return err
	}
	report, err := l.walk(ctx, l.window(p), out)
	if err != nil {
		return err
	}
	last := newMarker(typeExportEnd, "")
	last.Period = p
	end := mustMarshal(trailer{Marker: last, Digest: hex.EncodeToString(sum.Sum(nil)), Records: out.records, Chains: out.chains, Faults: report.Faults})
	end = append(newSigner(l.keys.Signer()).appendSig(end[:len(end)-1], 0), '}')
	if err := writeLine(w, end); err != nil {
		return err
	}
	return w.Flush()
}

// exporter writes the batches of an export, one chain after another, and counts them.
type exporter struct {
	to              io.Writer
	records, chains int
	// chain is that of the last batch that was written.
	chain string
	// gap is the type of the marker that says why records were left out since then, or empty.
	gap Type
}

// write writes a batch. If that does not follow on its chain's previous batch, a marker comes first.
func (e *exporter) write(chain string, batch []byte) error {
	switch {
	case chain != e.chain:
		e.chains++
	case e.gap != "":
		if err := writeLine(e.to, mustMarshal(newMarker(e.gap, chain))); err != nil {
			return err
		}
	}
	e.chain, e.gap = chain, ""
	e.records += bytes.Count(batch, []byte{'\n'})
	_, err := e.to.Write(batch)
	return err
}

func writeLine(w io.Writer, text []byte) error {
	_, err := w.Write(append(text, '\n'))
	return err
}
