package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/internal/endpoint"
)

// probeTimeout is how long a request runs before its node is probed, and how long the probe may take.
const probeTimeout = time.Second

var errNodeUnresponsive = errors.New("the node stopped responding; switching to another address")

// nodePool sends every request to one node of a cluster, and switches to another when it fails.
// The client's own pool detects only refused connections, not a node that hangs.
type nodePool struct {
	nodes   []*nodeClient
	current atomic.Int32
}

// addressSeparator needs a scheme after the comma, because a password may contain a comma.
var addressSeparator = regexp.MustCompile(`(?i)\s*,\s*(https?://)`)

func newNodePool(config Config) (*nodePool, error) {
	pool := &nodePool{}
	var firstUser *url.Userinfo
	for text := range strings.SplitSeq(addressSeparator.ReplaceAllString(strings.Trim(config.URL, ", \n"), "\n$1"), "\n") {
		address, tlsConfig, err := endpoint.Settings{
			Prefix: "OPENSEARCH", URL: text, Host: config.Host, Port: config.Port, CAFile: config.CAFile,
		}.Resolve()
		if err != nil {
			return nil, err
		} else if strings.Contains(address.Host+address.Path, ",") {
			return nil, fmt.Errorf("each address in OPENSEARCH_URL must start with http:// or https://; address %d does not", len(pool.nodes)+2)
		}
		if len(pool.nodes) == 0 {
			firstUser = address.User
		} else if address.User == nil {
			address.User = firstUser
		}
		user, password := config.User, config.Password
		if user == "" && address.User != nil {
			user = address.User.Username()
			password, _ = address.User.Password()
		}
		address.User = nil // so that no error can quote it

		node, err := newNodeClient(address, tlsConfig, user, password)
		if err != nil {
			return nil, err
		}
		pool.nodes = append(pool.nodes, node)
	}
	return pool, nil
}

// Close closes the connections to every node.
func (p *nodePool) Close() (err error) {
	for _, node := range p.nodes {
		err = errors.Join(err, node.transport.Close())
	}
	return err
}

// sendRequest repeats a request on another node only if it is a GET or was never sent: any other
// request may have been applied, and its caller decides whether to retry.
func (p *nodePool) sendRequest(ctx context.Context, request nodeRequest) (nodeReply, error) {
	if len(p.nodes) == 1 {
		return p.nodes[0].sendRequest(ctx, request)
	}
	index := p.current.Load()
	reply, err := p.sendWithProbes(ctx, index, request)
	if isNodeHealthy(reply, err) || errors.Is(ctx.Err(), context.Canceled) {
		return reply, err
	}
	networkError, _ := errors.AsType[*net.OpError](err)
	repeatable := request.method == http.MethodGet || networkError != nil && networkError.Op == "dial"
	if p.switchNode(ctx, index) && repeatable && ctx.Err() == nil {
		return p.sendWithProbes(ctx, p.current.Load(), request)
	}
	return reply, err
}

// sendWithProbes cancels the request if its node fails a probe while another passes one.
func (p *nodePool) sendWithProbes(ctx context.Context, index int32, request nodeRequest) (nodeReply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for backoff.Sleep(ctx, probeTimeout) {
			if !p.probeNode(ctx, index) && ctx.Err() == nil && p.switchNode(ctx, index) {
				cancel(errNodeUnresponsive)
			}
		}
	}()
	reply, err := p.nodes[index].sendRequest(ctx, request)
	if err != nil && errors.Is(context.Cause(ctx), errNodeUnresponsive) {
		err = errNodeUnresponsive
	}
	return reply, err
}

// switchNode selects the first other node that passes a probe, and reports whether there is one.
func (p *nodePool) switchNode(ctx context.Context, failed int32) bool {
	if p.current.Load() != failed {
		return true
	}
	// The failed request may have exceeded its deadline.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	results := make(chan bool, len(p.nodes))
	for index := range int32(len(p.nodes)) {
		go func() {
			results <- index != failed && p.probeNode(ctx, index) && p.current.CompareAndSwap(failed, index)
		}()
	}
	for range p.nodes {
		if <-results {
			break
		}
	}
	return p.current.Load() != failed
}

// probeNode needs no permission: a 401 or 403 also shows that the node responds.
func (p *nodePool) probeNode(ctx context.Context, index int32) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return isNodeHealthy(p.nodes[index].sendRequest(ctx, nodeRequest{method: http.MethodHead, path: "/"}))
}

func isNodeHealthy(reply nodeReply, err error) bool {
	return err == nil && (reply.status < http.StatusBadGateway || reply.status > http.StatusGatewayTimeout)
}
