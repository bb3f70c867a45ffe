package enginetest

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"ebb/engine/connector/connectortest"
	"ebb/engine/format/hl7"
)

// Sink is an MLLP receiver on loopback.
type Sink struct {
	Port int

	mu       sync.Mutex
	answer   func(message []byte) hl7.Code
	received []string
}

// NewSink listens on a port, or with 0 on a free one, and answers AA until told otherwise.
func NewSink(t testing.TB, port int) *Sink {
	s := new(Sink)
	s.Port = connectortest.Serve(t, port, s.serve).Port
	return s
}

// Answer sets what the sink says to each message. The function may block.
func (s *Sink) Answer(answer func(message []byte) hl7.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// Received returns every message so far, whatever it was answered.
func (s *Sink) Received() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

func (s *Sink) serve(peer *connectortest.Peer) {
	for message, err := peer.Next(); err == nil; message, err = peer.Next() {
		s.mu.Lock()
		answer := s.answer
		s.received = append(s.received, message)
		s.mu.Unlock()
		code := hl7.AA
		if answer != nil {
			code = answer([]byte(message))
		}
		peer.Say(connectortest.Framed(string(hl7.Ack([]byte(message), code, ""))))
	}
}

// Sender is an MLLP connection to a port on loopback.
type Sender struct{ *connectortest.Peer }

// Dial connects a Sender, which the caller closes.
func Dial(port int) (*Sender, error) {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	return &Sender{connectortest.NewPeer(conn)}, nil
}

// Send sends a message and waits for its acknowledgement.
func (s *Sender) Send(message string) (hl7.Acknowledgement, error) {
	s.Say(connectortest.Framed(message))
	ack, err := s.Next()
	if err != nil {
		return hl7.Acknowledgement{}, err
	}
	return hl7.ParseAck([]byte(ack))
}
