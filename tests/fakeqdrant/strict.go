package fakeqdrant

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// getStrictMode returns the active limits, which are empty unless strict mode is enabled.
// The fake enforces the batch size, the page size, the write rate, and a
// delete's filter limits and index requirement.
func (c *collection) getStrictMode() *qdrant.StrictModeConfig {
	if strict := c.config.GetStrictModeConfig(); strict.GetEnabled() {
		return strict
	}
	return &qdrant.StrictModeConfig{}
}

func (c *collection) validateUpsert(ctx context.Context, points int) error {
	if limit := c.getStrictMode().UpsertMaxBatchsize; limit != nil && uint64(points) > *limit {
		return status.Errorf(codes.InvalidArgument, `Bad request: Limit exceeded %d > %d for "upsert limit"`, points, *limit)
	}
	return c.rateLimiter.chargeWrite(ctx, c.getStrictMode().GetWriteRateLimit(), points)
}

func (c *collection) validateScroll(points uint32) error {
	if limit := c.getStrictMode().MaxQueryLimit; limit != nil && points > *limit {
		return status.Errorf(codes.InvalidArgument, `Bad request: Limit exceeded %d > %d for "limit"`, points, *limit)
	}
	return nil
}

func (c *collection) validateDelete(ctx context.Context, r *qdrant.DeletePoints) error {
	strict := c.getStrictMode()
	if allowed := strict.UnindexedFilteringUpdate; allowed != nil && !*allowed {
		if err := c.requireIndexes(r.GetPoints().GetFilter()); err != nil {
			return err
		}
	}
	if err := checkFilterLimits(r.GetPoints().GetFilter(), strict); err != nil {
		return err
	}
	if strict.GetWriteRateLimit() == 0 {
		return nil
	}
	selected, err := c.selectPoints(r.GetPoints())
	if err != nil {
		return err
	}
	return c.rateLimiter.chargeWrite(ctx, strict.GetWriteRateLimit(), len(selected))
}

func checkFilterLimits(filter *qdrant.Filter, strict *qdrant.StrictModeConfig) error {
	conditions := slices.Concat(filter.GetMust(), filter.GetMustNot(), filter.GetShould())
	if limit := strict.FilterMaxConditions; limit != nil && uint64(len(conditions)) > *limit {
		return status.Errorf(codes.InvalidArgument,
			"Bad request: Filter condition limit reached (%d > %d). Help: Reduce the amount of conditions of your filter.", len(conditions), *limit)
	}
	for _, condition := range conditions {
		if size, limit := len(condition.GetHasId().GetHasId()), strict.ConditionMaxSize; limit != nil && uint64(size) > *limit {
			return status.Errorf(codes.InvalidArgument,
				"Bad request: Condition size limit reached (%d > %d). Help: Reduce the size of your condition.", size, *limit)
		}
	}
	return nil
}

func (c *collection) requireIndexes(filter *qdrant.Filter) error {
	for _, condition := range slices.Concat(filter.GetMust(), filter.GetMustNot(), filter.GetShould()) {
		if err := c.requireIndexes(condition.GetFilter()); err != nil {
			return err
		}
		field := condition.GetField()
		if field == nil {
			continue
		}
		kind, ok := c.indexes[field.GetKey()]
		if !ok || kind != qdrant.FieldType_FieldTypeInteger && kind != qdrant.FieldType_FieldTypeFloat {
			return status.Errorf(codes.InvalidArgument,
				"Bad request: Index required but not found for %q of one of the following types: [float, integer]", field.GetKey())
		}
	}
	return nil
}

// writeRateLimiter is a token bucket with a capacity of one minute's points. Its zero value is full.
type writeRateLimiter struct {
	spent     float64
	updatedAt time.Time
}

// chargeWrite charges twice, as the server does: for the replica set, and then for its local shard.
func (b *writeRateLimiter) chargeWrite(ctx context.Context, perMinute uint32, points int) error {
	if err := b.charge(ctx, perMinute, points); err != nil {
		return err
	}
	return b.charge(ctx, perMinute, points)
}

func (b *writeRateLimiter) charge(ctx context.Context, perMinute uint32, points int) error {
	if perMinute == 0 {
		return nil
	}
	const message = "Rate limiting exceeded: Write rate limit exceeded"
	capacity, cost := float64(perMinute), float64(points)
	if cost > capacity {
		return status.Error(codes.ResourceExhausted, message+", request larger than rate limiter capacity, please try to split your request")
	}
	b.spent, b.updatedAt = max(0, b.spent-time.Since(b.updatedAt).Minutes()*capacity), time.Now()
	if missing := b.spent + cost - capacity; missing > 0 {
		seconds := fmt.Sprint(math.Ceil(missing / capacity * 60))
		// The client distinguishes the two rate limit errors by this trailer.
		if err := grpc.SetTrailer(ctx, metadata.Pairs("retry-after", seconds)); err != nil {
			return err
		}
		return status.Errorf(codes.ResourceExhausted, "%s: Retry after %ss", message, seconds)
	}
	b.spent += cost
	return nil
}
