package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"ebb/engine"
	"ebb/engine/admin"
	"ebb/engine/channel"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/mllp"
	"ebb/engine/format/formats"
	"ebb/engine/purge"
	"ebb/eventlog/wait"
)

const demoSendInterval = 700 * time.Millisecond

var demoTenants = []string{"TEST-NORTH", "TEST-SOUTH"}

func (a *app) demo() *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch messages be delivered, archived, expired and audited",
		Long: `Makes a real project in ./ebb-demo with clocks of seconds, starts the engine on free loopback ports,
and sends it made-up messages over MLLP. It then keeps a few coming, for the console, until interrupted.`,
		Example: "ebb demo\nebb demo --once",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			a.dir = a.inProject(demoFolder)
			err := a.alone(ctx, func() error {
				project, err := writeDemoProject(a.dir)
				if err != nil {
					return err
				}
				return a.withEngine(ctx, func(e *engine.Engine) error { return a.runDemo(ctx, e, project, once) })
			})
			if !once && ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "exit when the first messages have expired")
	return cmd
}

// runDemo runs the engine during the walkthrough, and unless once is set, until ctx ends.
func (a *app) runDemo(ctx context.Context, e *engine.Engine, project demoProject, once bool) error {
	sender, err := newDemoSender(project.port)
	if err != nil {
		return err
	}
	defer sender.destination.Close()
	client := admin.InProcess(e.Handler())
	defer client.Close()
	if err := resumeDemo(ctx, client); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running, ctx := errgroup.WithContext(ctx)
	ready := make(chan struct{})
	running.Go(func() error { return e.Run(ctx, engine.RunOptions{Ready: func() { close(ready) }}) })
	running.Go(func() error {
		select {
		case <-ready:
		case <-ctx.Done():
			return ctx.Err()
		}
		s := &walkthrough{demoProject: project, client: client, sender: sender, out: a.stdout}
		if a.json {
			s.out = bufio.NewWriter(io.Discard)
		}
		if err := s.run(ctx); err != nil {
			return err
		}
		if !once {
			if err := slowDemoClocks(project.Dir); err != nil {
				return err
			}
		}
		if err := answer(a, s, func(w io.Writer) { s.writeEnding(w, once) }); err != nil {
			return err
		}
		if once {
			stop()
			return nil
		}
		for wait.Sleep(ctx, demoSendInterval) {
			// A send fails while the channel is stopped from the console, and the demo keeps sending.
			_ = sender.send(ctx, 1)
		}
		return ctx.Err()
	})
	return running.Wait()
}

// resumeDemo undoes what the console of an earlier demo paused, stopped, halted or closed.
func resumeDemo(ctx context.Context, client *admin.Client) error {
	now, err := client.Status(ctx)
	if err != nil {
		return err
	}
	var errs []error
	resume := func(destination string) {
		request := channel.ChannelRequest{Channel: demoChannel, Action: channel.Resume, Destination: destination}
		_, err := client.Channel(ctx, request)
		errs = append(errs, err)
	}
	for _, c := range now.Channels {
		if c.Name != demoChannel {
			continue
		}
		if c.State != "running" {
			resume("")
		}
		for _, d := range c.Destinations {
			if d.Paused {
				resume(d.Name)
			}
		}
	}
	closed, err := client.ClosedTenants(ctx)
	if len(closed.Tenants) > 0 {
		for _, tenant := range demoTenants {
			// The list has no names, so each is tried. One that is open is refused, which does no harm.
			_, _ = client.ReopenTenant(ctx, purge.ReopenRequest{Tenant: tenant, Reason: "a new demo"})
		}
	}
	return errors.Join(append(errs, err)...)
}

// A demoSender plays the hospital system at the other end of the MLLP source.
type demoSender struct {
	destination connector.Destination
	sent        uint64
}

func newDemoSender(port int) (*demoSender, error) {
	settings := mllp.DestinationSettings{
		Endpoint: config.Endpoint{Host: "127.0.0.1", Port: port}, Timeout: demoTimeout, Window: 1,
	}
	destination, err := settings.Open(connector.DestinationOptions{
		Channel: demoChannel, Name: "demo", Format: formats.Named("hl7"), Alarm: func(string, string) {},
	})
	return &demoSender{destination: destination}, err
}

// demoMessage makes up the nth message. Every fifth is a discharge, which the transform filters.
func demoMessage(n uint64, now time.Time) []byte {
	trigger := either(n%5 == 0, "A03", "A01")
	message := fmt.Appendf(nil, "MSH|^~\\&|ADMISSIONS|%s|EBB|TEST|%s||ADT^%s|DEMO%d-%d|T|2.5.1\r",
		demoTenants[n%2], now.Format("20060102150405-0700"), trigger, now.Unix(), n)
	message = fmt.Appendf(message, "PID|1||TEST-%d^^^TEST^MR||TEST^PATIENT||19700101|U\r", 1001+n%7)
	return append(message, "PV1|1|I|WARD^1^A\r"...)
}

// send returns once n messages are acknowledged.
func (s *demoSender) send(ctx context.Context, n int) error {
	deliveries := make([]connector.Delivery, n)
	for i := range deliveries {
		s.sent++
		deliveries[i] = connector.Delivery{Message: s.sent, N: 1, Body: demoMessage(s.sent, time.Now().UTC())}
	}
	return s.destination.Send(ctx, deliveries, func(outcomes []connector.Outcome) error {
		if o := outcomes[0]; o.Status != connector.Delivered {
			return cmp.Or(ctx.Err(), fmt.Errorf("the engine did not accept a sample message: %s %s", o.Code, o.Text))
		}
		return nil
	})
}
