package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// patients is how many different MRNs the messages have.
const patients = 50_000

const usualSize = 950

// admission appends made-up message n, of about 1 KB, with results that do not repeat.
func admission(dst []byte, n int) []byte { return admissionOf(dst, n, usualSize) }

// admissionOf is admission for a message that is a little over size.
func admissionOf(dst []byte, n, size int) []byte {
	start := len(dst)
	random := rand.NewPCG(7, uint64(n))
	dst = fmt.Appendf(dst, "MSH|^~\\&|WARD|SITE%d|EBB|MAIN|20270101080000||ADT^A01^ADT_A01|B%d|P|2.5.1\r"+
		"PID|1||P%d^^^MAIN^MR||TEST^PATIENT%d||19800101|U\rPV1|1|I|EAST^%d\r",
		n%10, n, n%patients, n, n%300)
	for i := 1; len(dst)-start < size; i++ {
		dst = fmt.Appendf(dst, "OBX|%d|ST|%05d^Result^L||%016x|units|||||F\r", i, random.Uint64()%100_000, random.Uint64())
	}
	return dst
}

// load sends admissions over MLLP, each connection waiting for its ACK.
type load struct {
	port, connections int
	// first numbers the messages, and count, if set, bounds them.
	first, count int
	// size, if set, is that of each message.
	size int
	// http is set to post them in place of MLLP.
	http bool
	// rate, if set, paces them. Latency then counts from when each was due.
	rate float64
}

// timing is what a load saw.
type timing struct {
	acked int
	rate  float64
	p99   time.Duration
}

// run sends until the count is reached or ctx ends.
func (l load) run(ctx context.Context) (timing, error) {
	var taken atomic.Int64
	var mu sync.Mutex
	var latencies []time.Duration
	var senders errgroup.Group
	start := time.Now()
	for range l.connections {
		senders.Go(func() error {
			own, err := l.send(ctx, start, &taken)
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, own...)
			return err
		})
	}
	if err := senders.Wait(); err != nil || len(latencies) == 0 {
		return timing{}, errors.Join(errors.New("the load did not go through"), err, ctx.Err())
	}
	elapsed := time.Since(start)
	slices.Sort(latencies)
	return timing{len(latencies), float64(len(latencies)) / elapsed.Seconds(), latencies[(len(latencies)-1)*99/100]}, nil
}

// during is run for a length of time.
func (l load) during(ctx context.Context, d time.Duration) (timing, error) {
	limited, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	t, err := l.run(limited)
	return t, errors.Join(err, ctx.Err())
}

func (l load) send(ctx context.Context, start time.Time, taken *atomic.Int64) (latencies []time.Duration, err error) {
	conn, err := net.Dial("tcp", loopback(l.port))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	count := int64(math.MaxInt64)
	if l.count > 0 {
		count = int64(l.count)
	}
	via := overMLLP
	if l.http {
		via = overHTTP
	}
	in := bufio.NewReader(conn)
	var message, frame []byte
	for i := taken.Add(1) - 1; i < count && ctx.Err() == nil; i = taken.Add(1) - 1 {
		message = admissionOf(message[:0], l.first+int(i), cmp.Or(l.size, usualSize))
		frame = via.frame(frame[:0], message)
		due := time.Now()
		if l.rate > 0 {
			due = start.Add(time.Duration(float64(i) / l.rate * float64(time.Second)))
			time.Sleep(time.Until(due))
		}
		_ = conn.SetDeadline(due.Add(time.Minute))
		if _, err := conn.Write(frame); err != nil {
			return nil, err
		}
		accepted, err := via.accepted(in)
		if err != nil {
			return nil, err
		} else if !accepted {
			return nil, errors.New("a message was refused; is the disk full?")
		}
		latencies = append(latencies, time.Since(due))
	}
	return latencies, nil
}
