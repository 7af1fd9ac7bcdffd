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

// listenUnix takes over a socket that a dead gateway has left, and nothing else.
func listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket", path)
		}
		conn, err := net.Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsRefused) {
			_ = os.Remove(path) // else Listen says that it is in use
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
