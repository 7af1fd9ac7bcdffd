package keyring

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// SecretFile returns where a store's folder keeps the secret when the config has none.
func SecretFile(dir string) string { return filepath.Join(dir, "secret") }

// ReadSecret returns the secret that a store's folder keeps.
func ReadSecret(dir string) (secret.Text, error) {
	text, err := os.ReadFile(SecretFile(dir))
	if err != nil {
		return secret.Text{}, err
	}
	value := strings.TrimSpace(string(text))
	if len(value) < 32 {
		return secret.Text{}, fmt.Errorf("%s holds fewer than 32 bytes", SecretFile(dir))
	}
	return secret.New(value), nil
}

// MakeSecret creates a random secret and saves it in a store's folder. The file is durable
// before MakeSecret returns, because nothing sealed with the secret could be read if it were
// lost.
func MakeSecret(dir string) (secret.Text, error) {
	value := rand.Text() + rand.Text()
	file, err := os.CreateTemp(dir, "secret-*")
	if err != nil {
		return secret.Text{}, err
	}
	_, err = file.WriteString(value + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), SecretFile(dir))
	}
	if err != nil {
		return secret.Text{}, errors.Join(err, os.Remove(file.Name()))
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // not every system can sync a folder
		_ = folder.Close()
	}
	return secret.New(value), nil
}
