package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newAudit() *cobra.Command {
	return group("audit", "Export and verify the audit log", newAuditExport(), newAuditVerify(), newAuditKey())
}

func newAuditExport() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "export", Short: "Print the log, or a period of it, as signed JSON lines"}
	period := map[string]*string{
		"since": cmd.Flags().String("since", "", "only calls that began at this `time` or later: an age such as 30d, a date in UTC, or a time in RFC 3339"),
		"until": cmd.Flags().String("until", "", "only calls that began before this `time`; a date includes its whole day"),
	}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		query := url.Values{}
		for name, value := range period {
			if cmd.Flags().Changed(name) {
				query.Set(name, *value)
			}
		}
		lines, err := client.Stream(cmd.Context(), http.MethodGet, "/v1/audit/export?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		return printSigned(cmd, lines)
	})
}

// printSigned prints signed lines byte for byte, so that they still verify. On a terminal it escapes
// control characters instead, since agents wrote part of the text.
func printSigned(cmd *cobra.Command, lines io.ReadCloser) (err error) {
	if out := cmd.OutOrStdout(); isTerminal(out) {
		err = copyPrintable(out, lines)
	} else {
		_, err = io.Copy(out, lines)
	}
	if err := errors.Join(err, lines.Close()); err != nil {
		return fmt.Errorf("the export is not whole: %w", err)
	}
	return nil
}

func newAuditKey() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "key", Short: "Print the public keys that verify the log, the current one first"}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		for key, err := range admin.List[admin.PublicKey](cmd.Context(), client, "/v1/audit/keys", nil) {
			if err == nil {
				err = report(cmd, &o, key, key.ID)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// verification is the result of verifying the log in the store or in a file.
type verification struct {
	ID string `json:"id"`
	audit.Report
}

func newAuditVerify() *cobra.Command {
	var (
		o       operatorFlags
		keys    []string
		partial bool
	)
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check that the log in the store, or in a file, has not been tampered with",
		Args:  cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&keys, "public-key", nil, "verify FILE with this `key` and no gateway; may be repeated")
	cmd.Flags().BoolVar(&partial, "partial", false, "FILE is a rotated part of audit.file, so chains may begin in the middle")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) (err error) {
		v := verification{ID: "the store"}
		switch {
		case len(args) > 0:
			v.ID = args[0]
			v.Report, err = verifyFile(cmd, client, args[0], keys, partial)
		case keys != nil || partial:
			err = errors.New("--public-key and --partial go with a FILE")
		default:
			v.Report, err = admin.Get[audit.Report](cmd.Context(), client, "/v1/audit/verify")
		}
		if err != nil {
			return err
		}
		return v.print(cmd, &o, len(args) > 0)
	})
}

func (v verification) print(cmd *cobra.Command, o *operatorFlags, isFile bool) error {
	var failed error
	if len(v.Faults) > 0 {
		failed = fmt.Errorf("%s does not verify:\n  %s", v.ID, strings.Join(v.Faults, "\n  "))
		if !o.json {
			return failed
		}
	}
	sentence := fmt.Sprintf("%s verifies: %s in %s", v.ID, count(v.Records, "record"), count(v.Chains, "chain"))
	if !v.Since.IsZero() {
		sentence += ", since " + v.Since.Format(time.RFC3339)
	}
	if !v.Until.IsZero() {
		sentence += ", until " + v.Until.Format(time.RFC3339)
	}
	if isFile && !v.Sealed {
		sentence += ". It is not an export, so records cut from its end would not be noticed"
	}
	if v.Unsigned > 0 {
		sentence += ". Left out: " + count(v.Unsigned, "unsigned line") + ", which a crash can leave but anyone could have written"
	}
	return errors.Join(failed, report(cmd, o, v, sentence))
}

func verifyFile(cmd *cobra.Command, client *admin.Client, path string, keyTexts []string, partial bool) (audit.Report, error) {
	from := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return audit.Report{}, err
		}
		defer file.Close()
		from = file
	}
	keys, err := trustedKeys(cmd.Context(), client, keyTexts)
	if err != nil {
		return audit.Report{}, err
	}
	return audit.Verify(from, keys, partial)
}

// trustedKeys returns the keys given with --public-key, or else asks the gateway for its own. They
// never come from the file that is being verified, since a forger would put their own key there.
func trustedKeys(ctx context.Context, client *admin.Client, texts []string) ([]ed25519.PublicKey, error) {
	if texts == nil {
		for key, err := range admin.List[admin.PublicKey](ctx, client, "/v1/audit/keys", nil) {
			if err != nil {
				return nil, fmt.Errorf("no --public-key was given, and the gateway did not give one: %w", err)
			}
			texts = append(texts, key.ID)
		}
	}
	// After the secret has been rotated, "$(toolgw audit key)" holds several keys, one a line.
	texts = strings.Fields(strings.ReplaceAll(strings.Join(texts, " "), ",", " "))
	if len(texts) == 0 {
		return nil, errors.New("--public-key is empty; `toolgw audit key` prints the key")
	}
	keys := make([]ed25519.PublicKey, len(texts))
	for i, text := range texts {
		key, err := audit.ParseKey(text)
		if err != nil {
			return nil, err
		}
		keys[i] = key
	}
	return keys, nil
}
