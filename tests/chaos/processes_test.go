package chaos

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"indexrelay/tests/faultproxy"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// sink is a registered sink and the alias that it writes to.
type sink struct {
	name, kind, target string
	// startProgress is the run's progress at which the sink's workers start.
	startProgress float64
}

// link is the proxy between one process and one server.
type link struct {
	*faultproxy.Proxy
	server string
}

// managedProcess is an ingester or a worker. It keeps its links and its log across restarts.
type managedProcess struct {
	name string
	sink *sink // nil for an ingester
	// links are the link to Postgres, then the link to the broker or the sink.
	links []link
	// targetLock is held while a fault is injected into the process or one of its links.
	targetLock sync.Mutex

	config devserver.ProcessConfig
	child  *devserver.Process
}

func (r *suiteRun) addProcess(name string, args ...string) *managedProcess {
	binary, err := devserver.BuildIndexrelay()
	Must(r.t, err)
	p := &managedProcess{name: name, config: devserver.ProcessConfig{
		Binary: binary, Args: args, Dir: r.dir, Log: filepath.Join(r.dir, name+".log"),
		Env: Env{"LEASE": lease.String(), "GORACE": "atexit_sleep_ms=0"},
	}}
	p.config.Env["DATABASE_URL"] = r.addProxyForURL(p, "postgres", r.databaseURL)
	r.t.Cleanup(func() {
		if p.child != nil {
			p.child.Kill()
		}
	})
	r.processes = append(r.processes, p)
	return p
}

// addProxy gives p its own link to the server at addr, and returns the link's address.
func (r *suiteRun) addProxy(p *managedProcess, server, addr string) string {
	proxy := testenv.NewProxy(r.t, addr)
	p.links = append(p.links, link{proxy, server})
	return proxy.Addr()
}

func (r *suiteRun) addProxyForURL(p *managedProcess, server, address string) string {
	parsed, err := url.Parse(address)
	Must(r.t, err)
	parsed.Host = r.addProxy(p, server, parsed.Host)
	return parsed.String()
}

// configureProcesses prepares two ingesters and two workers for each sink.
func (r *suiteRun) configureProcesses() {
	for _, replica := range []string{"a", "b"} {
		ingester := r.addProcess("ingester-"+replica, "ingest")
		maps.Copy(ingester.config.Env, r.broker.buildEnv(func(addr string) string { return r.addProxy(ingester, "broker", addr) }))
		for i := range r.sinks {
			s := &r.sinks[i]
			worker := r.addProcess(s.name+"-"+replica, "worker", s.kind)
			worker.sink = s
			env := worker.config.Env
			if env["SINK_NAME"] = s.name; s.kind == "opensearch" {
				env["OPENSEARCH_URL"], env["OPENSEARCH_INDEX_NAME"] = r.addProxyForURL(worker, s.kind, r.servers.URL(devserver.OpenSearch)), s.target
			} else {
				env["QDRANT_URL"], env["QDRANT_COLLECTION_NAME"] = r.addProxyForURL(worker, s.kind, r.servers.URL(devserver.Qdrant)), s.target
				env["QDRANT_VECTOR_SIZE"] = fmt.Sprint(dimensions)
			}
		}
	}
}

// listWorkers returns the worker processes of s.
func (r *suiteRun) listWorkers(s *sink) []*managedProcess {
	return slices.DeleteFunc(slices.Clone(r.processes), func(p *managedProcess) bool { return p.sink != s })
}

// getStartProgress returns the run's progress at which the process starts.
func (p *managedProcess) getStartProgress() float64 {
	if p.sink == nil {
		return 0
	}
	return p.sink.startProgress
}

func (p *managedProcess) getPostgresLink() link { return p.links[0] }

// getSinkLink must be called only for a worker.
func (p *managedProcess) getSinkLink() link { return p.links[1] }

// start runs the process unless it has been started.
func (p *managedProcess) start() (err error) {
	if p.child == nil {
		p.child, err = devserver.StartProcess(p.config)
	}
	return err
}

// checkAlive returns an error if the process has exited: no fault may terminate it.
func (p *managedProcess) checkAlive() error {
	select {
	case <-p.child.Done():
		log := p.child.Log()
		return fmt.Errorf("%s exited unexpectedly with code %d; end of its log:\n%s", p.name, p.child.Wait(), log[max(0, len(log)-2000):])
	default:
		return nil
	}
}

// restart stops the process with signal and starts it again.
func (p *managedProcess) restart(signal syscall.Signal) error {
	if err := p.stop(signal); err != nil {
		return err
	}
	return p.start()
}

// stop sends signal and waits for the process to exit.
func (p *managedProcess) stop(signal syscall.Signal) error {
	if err := p.checkAlive(); err != nil {
		return err
	}
	if err := p.child.Signal(signal); err != nil {
		return err
	}
	p.child.Wait()
	p.child = nil
	return nil
}

// checkLog returns an error if the log has a race, a panic, a deadlock or product text.
func (p *managedProcess) checkLog() error {
	log := p.child.Log()
	for _, text := range []string{"WARNING: DATA RACE", "panic:", "deadlock detected", "about product"} {
		if strings.Contains(log, text) {
			return fmt.Errorf("%s has %q in its log", p.name, text)
		}
	}
	return nil
}
