package admin

import "path/filepath"

// AddressFile is where, in its store's folder, a gateway on a port of its own
// choosing leaves the admin API's URL while it runs.
func AddressFile(dir string) string { return filepath.Join(dir, "admin-url") }
