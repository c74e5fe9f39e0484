package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/tools/devserver"
)

// fault is one injected failure. It is reverted before inject returns.
type fault struct {
	kind   string
	target string
	// targetLock serializes the faults on one target. Faults on different targets overlap.
	targetLock *sync.Mutex
	// startProgress is the run's progress before which the fault is not injected.
	startProgress float64
	inject        func(ctx context.Context) error
}

func randomDuration(random *rand.Rand, minimum, maximum time.Duration) time.Duration {
	return minimum + time.Duration(random.Int64N(int64(maximum-minimum)))
}

func (p *managedProcess) newFault(kind, target string, inject func() error) fault {
	return fault{kind: kind, target: target, targetLock: &p.targetLock, startProgress: p.getStartProgress(), inject: func(context.Context) error {
		if err := p.start(); err != nil {
			return err
		}
		return inject()
	}}
}

// injectWhileBusy delays the link that the process writes to, so that it has unacked messages or
// claimed rows when injectFault runs.
func (p *managedProcess) injectWhileBusy(injectFault func() error) error {
	output := p.getPostgresLink()
	if p.sink != nil {
		output = p.getSinkLink()
	}
	output.SetDelay(200 * time.Millisecond)
	defer output.SetDelay(0)
	time.Sleep(700 * time.Millisecond)
	return injectFault()
}

func (p *managedProcess) newRestartFault(kind string, signal syscall.Signal) fault {
	return p.newFault(kind, p.name, func() error {
		return p.injectWhileBusy(func() error { return p.restart(signal) })
	})
}

func (p *managedProcess) newFreezeFault(random *rand.Rand) fault {
	freezeDuration := randomDuration(random, lease*5/4, 3*lease)
	return p.newFault("SIGSTOP past the lease", p.name, func() error {
		err := p.injectWhileBusy(func() error { return p.child.Signal(syscall.SIGSTOP) })
		time.Sleep(freezeDuration)
		err = errors.Join(err, p.child.Signal(syscall.SIGCONT))
		time.Sleep(lease / 4) // the guarantee excludes a worker that is killed just after a very late write
		return err
	})
}

func (p *managedProcess) newLinkFault(l link, kind string, inject func()) fault {
	return p.newFault(kind, p.name+" to "+l.server, func() error { inject(); return nil })
}

// newLateRequestFault delivers a request after its sender has failed it and newer requests have passed.
// The delay is one lease; a repeated delete undoes writes that are up to two leases late.
func (p *managedProcess) newLateRequestFault(l link) fault {
	return p.newLinkFault(l, "request held, then released", func() {
		release := l.Hold()
		defer release()
		time.Sleep(lease / 4)
		l.Cut()
		time.Sleep(lease * 3 / 4)
	})
}

// listLinkFaults returns one fault for each failure mode of a link.
func (p *managedProcess) listLinkFaults(random *rand.Rand, l link) []fault {
	duration, latency := randomDuration(random, lease/4, lease), randomDuration(random, 50*time.Millisecond, lease/4)
	return []fault{
		p.newLinkFault(l, "connection cut", func() {
			l.Down()
			time.Sleep(duration)
			l.Up()
		}),
		p.newLinkFault(l, "connection delayed", func() {
			l.SetDelay(latency)
			time.Sleep(duration)
			l.SetDelay(0)
		}),
		p.newLinkFault(l, "reply truncated", l.TruncateReply),
		p.newLateRequestFault(l),
	}
}

// newServerFaults returns a crash and a graceful restart of a server.
func (r *suiteRun) newServerFaults(kind devserver.Kind) (crash, restart fault) {
	targetLock := r.getServerLock(kind)
	getServer := func() devserver.Kind {
		if kind.String() == devserver.Postgres.String() {
			return r.cluster.GetPrimary()
		}
		return kind
	}
	crash = fault{kind: "server crashed", target: kind.String(), targetLock: targetLock, inject: func(ctx context.Context) error {
		return errors.Join(r.servers.Kill(ctx, getServer()), r.servers.Start(ctx, getServer()))
	}}
	restart = fault{kind: "server restarted", target: kind.String(), targetLock: targetLock, inject: func(ctx context.Context) error {
		return r.servers.Restart(ctx, getServer())
	}}
	return crash, restart
}

func (r *suiteRun) getServerLock(kind devserver.Kind) *sync.Mutex {
	if r.serverLocks[kind.String()] == nil {
		r.serverLocks[kind.String()] = new(sync.Mutex)
	}
	return r.serverLocks[kind.String()]
}

const (
	resetAllRows  = "UPDATE relay.outbox SET status = 'pending'"
	resetSomeRows = resetAllRows + " WHERE hashtext(product_id) % 5 = 0"
)

// listOperatorFaults returns status resets. A committed reset repairs its rows and would mask the
// effects of other faults, so it is limited to a fifth of the products.
func (r *suiteRun) listOperatorFaults(random *rand.Rand) []fault {
	newResetFault := func(kind, statement string, openDuration time.Duration, endStatement string) fault {
		return fault{kind: kind, target: "relay.outbox", targetLock: r.getServerLock(devserver.Postgres), inject: func(ctx context.Context) error {
			conn, err := pgx.Connect(ctx, r.databaseURL)
			if err != nil {
				return err
			}
			defer conn.Close(ctx)
			if _, err := conn.Exec(ctx, "BEGIN; "+statement); err != nil {
				return err
			}
			time.Sleep(openDuration)
			_, err = conn.Exec(ctx, endStatement)
			return err
		}}
	}
	return []fault{
		newResetFault("status reset", resetSomeRows, 0, "COMMIT"),
		newResetFault("operator's transaction left open", resetSomeRows, randomDuration(random, lease, 2*lease), "COMMIT"),
		newResetFault("operator's transaction left open", resetAllRows, randomDuration(random, lease, 3*lease/2), "ROLLBACK"),
	}
}

// newRegistrationFault starts the workers of a sink that is added during the run.
func (r *suiteRun) newRegistrationFault(s *sink) fault {
	return fault{kind: "sink registered", target: s.name, targetLock: new(sync.Mutex), startProgress: s.startProgress, inject: func(context.Context) (err error) {
		for _, p := range r.listWorkers(s) {
			p.targetLock.Lock()
			err = errors.Join(err, p.start())
			p.targetLock.Unlock()
		}
		return err
	}}
}
