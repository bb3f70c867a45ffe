package event

import (
	"encoding/hex"
	"sync"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// The first byte of compressed data says how the rest is.
const (
	codecZstd = 1
	// codecShort is an S2 block under a fixed Huffman code. On a short text, zstd
	// spends three quarters of its time making a code, to save a tenth more.
	codecShort = 2
	maxShort   = 4096
)

// shortCode is that code, in huff0's form, and is part of the stored format.
// It favours digits, letters, and the punctuation of HL7 and JSON.
const shortCode = "411088b4620000000000000000000000000000000000346b01c05a64ffffff7f0f" +
	"789320522488c40ef0032b22222222f2ecdd1fe007f80d5f248814cd140922bd03"

// None of these fails on its fixed input. The seal stands in for zstd's checksum.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(512<<10))
		return e
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<32))
		return d
	})
	shortCoders = sync.Pool{New: func() any {
		table, _ := hex.DecodeString(shortCode)
		code, _, _ := huff0.ReadTable(table, nil)
		code.Reuse = huff0.ReusePolicyMust
		return &shortCoder{code, code.Decoder(), make([]byte, s2.MaxEncodedLen(maxShort))}
	}}
)

type shortCoder struct {
	encoder *huff0.Scratch
	decoder *huff0.Decoder
	block   []byte
}

func compress(plain []byte) []byte {
	if len(plain) <= maxShort {
		c := shortCoders.Get().(*shortCoder)
		defer shortCoders.Put(c)
		// It fails on bytes that the code would not shorten.
		if coded, _, err := huff0.Compress1X(s2.Encode(c.block, plain), c.encoder); err == nil {
			return append(append(make([]byte, 0, 1+len(coded)), codecShort), coded...)
		}
	}
	return zstdEncoder().EncodeAll(plain, append(make([]byte, 0, len(plain)*3/4+32), codecZstd))
}

func decompress(packed []byte) ([]byte, error) {
	switch {
	case len(packed) > 0 && packed[0] == codecZstd:
		return zstdDecoder().DecodeAll(packed[1:], nil)
	case len(packed) > 0 && packed[0] == codecShort:
		c := shortCoders.Get().(*shortCoder)
		defer shortCoders.Put(c)
		block, err := c.decoder.Decompress1X(c.block[:0], packed[1:])
		if err != nil {
			return nil, err
		}
		return s2.Decode(nil, block)
	}
	return nil, errParts
}
