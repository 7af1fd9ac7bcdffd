package admin

import "path/filepath"

// AddressFile returns the file in a store's folder that holds the admin API's URL while a
// stdio gateway runs. Such a gateway picks a free port, so commands look here to find it.
func AddressFile(dir string) string { return filepath.Join(dir, "admin-url") }
