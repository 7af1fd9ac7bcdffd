// Package spool holds a request's body, in memory or on disk, so that it can be judged
// before it is sent and then be sent more than once.
//
// A body on disk is encrypted with a key of its own that never leaves memory, and the
// system deletes its file when the process ends, however that happens. So nothing can be
// read from the disk afterwards. The encryption does not detect changes: only a user who
// could also change the process's memory can reach the file.
package spool

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"io"
	"os"
	"slices"
)

// Body is a body in memory or on disk. A nil Body is empty. Once it is written, any
// number of goroutines may read it.
type Body struct {
	memory []byte
	size   int64

	// These are set by Spill.
	file    *os.File
	key     cipher.Block
	encrypt cipher.Stream
	scratch []byte
}

// Of returns a body that holds b in memory, without copying it.
func Of(b []byte) *Body { return &Body{memory: b, size: int64(len(b))} }

// Spill moves the body to a file in a folder, or in the system's temporary one if dir is
// empty. What is written from then on goes there too. The caller must call Close.
func (b *Body) Spill(dir string) error {
	var key [32]byte
	_, _ = rand.Read(key[:]) // never fails
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return err
	}
	file, err := createUnnamed(dir)
	if err != nil {
		return err
	}
	held := b.memory
	*b = Body{file: file, key: block, scratch: make([]byte, 64<<10)}
	b.encrypt = b.keystream()
	_, err = b.Write(held)
	return err
}

// keystream returns the cipher from the body's start. A zero IV is safe, because each key is used
// for only one body.
func (b *Body) keystream() cipher.Stream { return cipher.NewCTR(b.key, make([]byte, aes.BlockSize)) }

// Write adds to the body. After an error the body can only be closed.
func (b *Body) Write(p []byte) (int, error) {
	b.size += int64(len(p))
	if b.file == nil {
		b.memory = append(b.memory, p...)
		return len(p), nil
	}
	for piece := range slices.Chunk(p, len(b.scratch)) {
		b.encrypt.XORKeyStream(b.scratch, piece)
		if _, err := b.file.Write(b.scratch[:len(piece)]); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Size returns the body's length in bytes.
func (b *Body) Size() int64 {
	if b == nil {
		return 0
	}
	return b.size
}

// Bytes returns the body, unless it is on disk.
func (b *Body) Bytes() (_ []byte, inMemory bool) {
	if b == nil {
		return nil, true
	}
	return b.memory, b.file == nil
}

// Reader reads the body from its start.
func (b *Body) Reader() io.Reader {
	if held, inMemory := b.Bytes(); inMemory {
		return bytes.NewReader(held)
	}
	return cipher.StreamReader{S: b.keystream(), R: io.NewSectionReader(b.file, 0, b.size)}
}

// Close frees the body's room on disk. Readers of a body that was there then fail.
func (b *Body) Close() {
	if _, inMemory := b.Bytes(); !inMemory {
		_ = b.file.Close() // nothing in it has to last
	}
}
