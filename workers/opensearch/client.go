package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/opensearch-project/opensearch-go/v5/opensearchtransport"
)

// nodeRequest is a request that can be sent to any node.
type nodeRequest struct {
	method, path string
	body         []byte
}

type nodeReply struct {
	status int
	body   []byte
}

// nodeClient sends each request once, to one address, and sends no request of its own.
type nodeClient struct {
	transport *opensearchtransport.Transport
}

// newNodeClient disables the library's node discovery, health checks and statistics polling. They
// would contact addresses that are not configured, and need cluster permissions. It does not use
// opensearch.NewClient, whose Config cannot disable the health checks.
func newNodeClient(address *url.URL, tlsConfig *tls.Config, user, password string) (*nodeClient, error) {
	httpTransport := http.DefaultTransport.(*http.Transport).Clone()
	httpTransport.TLSClientConfig, httpTransport.MaxIdleConnsPerHost = tlsConfig, 32
	httpTransport.DisableCompression = true

	// A canceled context ends the library's goroutines, even those that an OPENSEARCH_GO_ variable enables.
	backgroundCtx, cancel := context.WithCancel(context.Background())
	cancel()
	transport, err := opensearchtransport.New(opensearchtransport.Config{
		URLs: []*url.URL{address}, Username: user, Password: password, Transport: httpTransport,
		DisableRetry:          true, // the outbox retries, with back-off
		Router:                &singleNodeRouter{},
		HealthCheck:           opensearchtransport.NoOpHealthCheck,
		DiscoverNodesInterval: -1,
		NodeStatsInterval:     -1,
		Context:               backgroundCtx,
	})
	return &nodeClient{transport}, err
}

func (c *nodeClient) sendRequest(ctx context.Context, request nodeRequest) (nodeReply, error) {
	httpRequest, err := http.NewRequestWithContext(ctx, request.method, request.path, bytes.NewReader(request.body))
	if err != nil {
		return nodeReply{}, err
	}
	httpRequest.Header.Set("Content-Type", "application/json")
	response, err := c.transport.Stream(httpRequest)
	if err != nil {
		// The library prefixes the method and URL. Without them, one outage has one failure cause.
		return nodeReply{}, cmp.Or(errors.Unwrap(err), err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return nodeReply{status: response.StatusCode, body: body}, err
}

// singleNodeRouter replaces the library's default router, which withholds requests from a node
// that has failed and adds parameters to searches. nodePool selects the node.
type singleNodeRouter struct {
	connection *opensearchtransport.Connection
}

// DiscoveryUpdate is called once, by opensearchtransport.New, with the configured address.
func (r *singleNodeRouter) DiscoveryUpdate(added, _, _ []*opensearchtransport.Connection) error {
	r.connection = added[0]
	return nil
}

func (r *singleNodeRouter) Route(context.Context, *http.Request) (opensearchtransport.NextHop, error) {
	return opensearchtransport.NextHop{Conn: r.connection}, nil
}

func (*singleNodeRouter) OnSuccess(*opensearchtransport.Connection)       {}
func (*singleNodeRouter) OnFailure(*opensearchtransport.Connection) error { return nil }
func (*singleNodeRouter) RotateStandby(context.Context, int) (int, error) { return 0, nil }

func (*singleNodeRouter) CheckDead(context.Context, opensearchtransport.HealthCheckFunc) error {
	return nil
}
