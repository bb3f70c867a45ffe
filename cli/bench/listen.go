package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"

	"ebb/engine/format/hl7"
)

func listen() (listener net.Listener, port int, err error) {
	if listener, err = net.Listen("tcp", loopback(0)); err != nil {
		return nil, 0, err
	}
	return listener, listener.Addr().(*net.TCPAddr).Port, nil
}

func freePort() (int, error) {
	listener, port, err := listen()
	if err != nil {
		return 0, err
	}
	return port, listener.Close()
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// answer acknowledges each message that comes to a listener once take has returned, until the listener is closed.
func answer(listener net.Listener, take func(message []byte) error) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for in := bufio.NewReader(conn); err == nil; {
				var frame []byte
				frame, err = in.ReadSlice(hl7.EndBlock)
				if errors.Is(err, bufio.ErrBufferFull) {
					frame, err = readLong(in, frame)
				}
				if err != nil {
					return
				}
				message := frame[bytes.IndexByte(frame, hl7.StartBlock)+1 : len(frame)-1]
				if err = take(message); err == nil {
					_, err = fmt.Fprintf(conn, "\x0bMSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|%s\r\x1c\r", hl7.ControlID(message))
				}
			}
		}()
	}
}

// readLong reads the rest of a frame whose start filled the reader's buffer.
func readLong(in *bufio.Reader, start []byte) ([]byte, error) {
	start = bytes.Clone(start)
	rest, err := in.ReadBytes(hl7.EndBlock)
	return append(start, rest...), err
}
