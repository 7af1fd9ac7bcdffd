package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

// savedBackup is a back-up on disk. Its ID is the file's name.
type savedBackup struct {
	ID    string `json:"id"`
	Bytes int64  `json:"bytes"`
}

func newBackup() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the embedded store of a running gateway to a tar file, without its secret",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "-" {
				return errors.New("give the name of one file to write")
			}
			return nil
		},
	}
	cmd.AddCommand(newBackupRestore())
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		request, err := json.Marshal(admin.BackupRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		size, err := writeWhole(args[0], func(file io.Writer) error {
			archive, err := client.Stream(cmd.Context(), http.MethodPost, "/v1/backup", request)
			if err != nil {
				return err
			}
			return errors.Join(embedded.CheckBackup(io.TeeReader(archive, file)), archive.Close())
		})
		if err != nil {
			return fmt.Errorf("no back-up was written to %s: %w", args[0], err)
		}
		return report(cmd, &o, savedBackup{args[0], size},
			fmt.Sprintf("wrote %s, %d bytes. It cannot be read without the gateway's secret, which is not in it", args[0], size))
	})
}

// writeWhole creates or replaces a file atomically. fill writes to a temporary file, which is renamed
// only if fill succeeds.
func writeWhole(path string, fill func(io.Writer) error) (size int64, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return 0, errors.New("it is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	err = fill(file)
	if err == nil {
		size, err = file.Seek(0, io.SeekCurrent)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return 0, err
	}
	return size, embedded.SyncFolder(filepath.Dir(path))
}

func newBackupRestore() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "restore FILE --dir DIR",
		Short: "Unpack a back-up into an empty folder; the store forgets all that came after the back-up",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dir == "" {
				return errors.New("give --dir, an empty or new folder for the store")
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if err := embedded.Restore(file, dir); err != nil {
				return fmt.Errorf("%s was not restored: %w", args[0], err)
			}
			return say(cmd, "restored %s into %s. Start the gateway with the secret that it had. "+
				"It has forgotten all that came after the back-up: a retry of a later action is sent again, "+
				"a later revocation is gone, and an approval used since can be used again. "+
				"So it refuses writes until you have dealt with those, and run `toolgw store accept`", args[0], dir)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the new store's `folder`, empty or absent")
	return cmd
}
