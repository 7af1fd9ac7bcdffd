package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
)

// socketMode lets the gateway's user and group connect.
const socketMode = 0o660

// windowsRefused is WSAECONNREFUSED, which does not match syscall.ECONNREFUSED.
const windowsRefused syscall.Errno = 10061

// listenUnix listens on a Unix socket. If the path holds a socket on which nobody listens, as
// after a crash, it replaces that. It never removes a live socket or any other kind of file.
func listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket", path)
		}
		conn, err := net.Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsRefused) {
			_ = os.Remove(path) // if this fails, Listen reports that the address is in use
		}
	}
	socket, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, socketMode); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}
