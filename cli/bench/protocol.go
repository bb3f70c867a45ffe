package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"ebb/engine/format/hl7"
)

// A protocol is how a load sends a message and reads its answer.
type protocol struct {
	frame    func(dst, message []byte) []byte
	accepted func(*bufio.Reader) (bool, error)
}

var overMLLP = protocol{
	frame: func(dst, message []byte) []byte {
		return append(append(append(dst, hl7.StartBlock), message...), hl7.EndBlock, '\r')
	},
	accepted: func(in *bufio.Reader) (bool, error) {
		ack, err := in.ReadSlice(hl7.EndBlock)
		return bytes.Contains(ack, []byte("MSA|AA|")), err
	},
}

var overHTTP = protocol{
	frame: func(dst, message []byte) []byte {
		dst = fmt.Appendf(dst, "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n", len(message))
		return append(dst, message...)
	},
	accepted: func(in *bufio.Reader) (bool, error) {
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return false, err
		}
		_, err = io.Copy(io.Discard, response.Body)
		return response.StatusCode/100 == 2, errors.Join(err, response.Body.Close())
	},
}
