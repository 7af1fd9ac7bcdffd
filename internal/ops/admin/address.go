package admin

import (
	"net"
	"net/url"
	"path/filepath"
)

// AddressFile returns the file in a store's folder that holds the admin API's URL while a
// stdio gateway runs. Such a gateway picks a free port, so commands look here to find it.
func AddressFile(dir string) string { return filepath.Join(dir, "admin-url") }

// Dialable returns the URL of a listener, with host in place of an address that stands for every interface.
func Dialable(listener, host string) string {
	u, err := url.Parse(listener)
	if err != nil || !net.ParseIP(u.Hostname()).IsUnspecified() {
		return listener
	}
	u.Host = net.JoinHostPort(host, u.Port())
	return u.String()
}
