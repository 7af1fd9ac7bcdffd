package audit

import (
	"bufio"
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

// Export writes the log as JSON lines, chain by chain. It includes every record that retention
// has kept and whose Append had succeeded on any gateway. Faults that it finds in the store do
// not make it return an error. They are listed in the last line, and make the export fail
// Verify. If Export returns an error, the last line is missing.
func (l *Log) Export(ctx context.Context, w io.Writer) error {
	if err := l.export(ctx, bufio.NewWriterSize(w, 64<<10)); err != nil {
		return fmt.Errorf("exporting the audit log: %w", err)
	}
	return nil
}

func (l *Log) export(ctx context.Context, w *bufio.Writer) error {
	sum := sha256.New()
	out := io.MultiWriter(sum, w)
	if err := writeLine(out, mustMarshal(newMarker(typeExport, ""))); err != nil {
		return err
	}
	report, err := l.walk(ctx, out)
	if err != nil {
		return err
	}
	end := mustMarshal(trailer{
		Marker: newMarker(typeExportEnd, ""), Digest: hex.EncodeToString(sum.Sum(nil)),
		Records: report.Records, Chains: report.Chains, Faults: report.Faults,
	})
	end = append(newSigner(l.keys.Signer()).appendSig(end[:len(end)-1], 0), '}')
	if err := writeLine(w, end); err != nil {
		return err
	}
	return w.Flush()
}

func writeLine(w io.Writer, text []byte) error {
	_, err := w.Write(append(text, '\n'))
	return err
}
