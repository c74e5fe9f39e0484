// Package fakeqdrant implements the part of Qdrant's gRPC API that indexrelay
// and its tests use, for machines that have no Qdrant. It is not part of the
// product, and its performance is not representative of Qdrant's.
//
// The tests in this package are contract tests: they run on the local stack's
// Qdrant, and both the fake and the real server must pass them. Unsupported
// methods, filters and queries return Unimplemented.
package fakeqdrant

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// version is the Qdrant release that the fake imitates.
const version = "1.19.0"

// Serve serves on listener until ctx is canceled. Its data is stored in dir, and survives SIGKILL.
func Serve(ctx context.Context, listener net.Listener, dir string) error {
	s, err := openStore(dir)
	if err != nil {
		return err
	}
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.WaitForHandlers(true),
		// The official client pings more often than gRPC's defaults tolerate.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	qdrant.RegisterQdrantServer(server, healthService{})
	qdrant.RegisterCollectionsServer(server, collectionService{store: s})
	qdrant.RegisterPointsServer(server, pointService{store: s})
	defer context.AfterFunc(ctx, server.Stop)()
	return errors.Join(server.Serve(listener), s.journal.Close())
}

type healthService struct {
	qdrant.UnimplementedQdrantServer
}

func (healthService) HealthCheck(context.Context, *qdrant.HealthCheckRequest) (*qdrant.HealthCheckReply, error) {
	return &qdrant.HealthCheckReply{Title: "indexrelay's fake qdrant", Version: version}, nil
}

func newInvalidArgumentError(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, "Wrong input: "+format, args...)
}

func newUnsupportedError(feature string) error {
	return status.Errorf(codes.Unimplemented, "the fake Qdrant does not support %s", feature)
}
