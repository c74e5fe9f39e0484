package qdrant

import (
	"context"
	"slices"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/outbox/report"
	"indexrelay/workers"
)

// Keys of a collection's metadata.
const (
	// sizeInferredKey is true if the vector size came from the events, not from QDRANT_VECTOR_SIZE.
	sizeInferredKey = "relay_size_inferred"
	// replacedNameKey and replacedIdentityKey identify the provisional collection that this one replaces.
	replacedNameKey     = "relay_replaced_name"
	replacedIdentityKey = "relay_replaced_identity"
)

const (
	maxProvisionalPoints = 10
	// replacementRatio is the minimum ratio of products with another vector size to those with the collection's size.
	replacementRatio = 10
)

// ReplaceProvisionalTarget implements workers.Replacer. It creates the new collection, moves the
// alias and drops the old collection; if the process is killed between two steps, a later call completes them.
func (s *Sink) ReplaceProvisionalTarget(ctx context.Context) (replaced bool, err error) {
	name, err := s.resolveCollection(ctx)
	if err != nil || name == s.spec.Target || s.config.VectorSize != 0 {
		return false, s.wrapError(err)
	}
	info, err := s.readCollection(ctx, name)
	if info == nil {
		return false, err
	}
	metadata := info.GetConfig().GetMetadata()
	if err := s.dropReplacedCollection(ctx, metadata); err != nil {
		return false, err
	}
	size, err := s.selectReplacementSize(ctx, name, info)
	if err != nil || size == 0 {
		return false, err
	}
	identity := metadata[identityKey].GetStringValue()
	successor, err := s.reserveSuccessorName(ctx, name, identity)
	if err != nil {
		return false, err
	}
	vector := findVectorParams(info.GetConfig().GetParams().GetVectorsConfig(), getVectorName(s.spec))
	vector.Size = uint64(size)
	metadata = newIdentity()
	metadata[sizeInferredKey] = qdrant.NewValueBool(true)
	metadata[replacedNameKey], metadata[replacedIdentityKey] = qdrant.NewValueString(name), qdrant.NewValueString(identity)
	if err := s.createFromTemplate(ctx, successor, info, vector, metadata); err != nil {
		return false, err
	} else if err := s.SetAlias(ctx, successor); err != nil {
		return false, err
	}
	_ = s.dropReplacedCollection(ctx, metadata) // the alias has moved, and the next call tries again
	return true, nil
}

// selectReplacementSize returns the vector size of the collection's successor, or 0 to keep it.
func (s *Sink) selectReplacementSize(ctx context.Context, name string, info *qdrant.CollectionInfo) (int, error) {
	vector := findVectorParams(info.GetConfig().GetParams().GetVectorsConfig(), getVectorName(s.spec))
	if vector == nil || !info.GetConfig().GetMetadata()[sizeInferredKey].GetBoolValue() {
		return 0, nil
	}
	pointCount, disposable, err := s.checkDisposable(ctx, name, s.spec.Target)
	if err != nil || !disposable {
		return 0, err
	}
	counts, err := s.sizer.CountVectorSizes(ctx, getVectorField(s.spec))
	if err != nil || len(counts) == 0 {
		return 0, err
	}
	// A product of the collection's size counts even if its point is not written yet.
	if i := slices.IndexFunc(counts, func(count report.VectorSizeCount) bool { return uint64(count.Size) == vector.GetSize() }); i >= 0 {
		pointCount = max(pointCount, counts[i].ProductCount)
	}
	if pointCount > maxProvisionalPoints || counts[0].ProductCount < replacementRatio*pointCount {
		return 0, nil
	}
	return counts[0].Size, nil
}

// checkDisposable reports whether dropping a collection loses nothing: it has at most
// maxProvisionalPoints points, all as indexrelay wrote them, and no alias but allowedAlias.
func (s *Sink) checkDisposable(ctx context.Context, name, allowedAlias string) (pointCount int, disposable bool, err error) {
	aliases, err := s.client.Collections().ListCollectionAliases(ctx, &qdrant.ListCollectionAliasesRequest{CollectionName: name})
	if err != nil || slices.ContainsFunc(aliases.GetAliases(), func(alias *qdrant.AliasDescription) bool { return alias.GetAliasName() != allowedAlias }) {
		return 0, false, s.wrapError(err)
	}
	page, err := s.client.Points().Scroll(ctx, &qdrant.ScrollPoints{
		CollectionName: name, Limit: new(uint32(maxProvisionalPoints)), WithPayload: qdrant.NewWithPayload(true),
	})
	if err != nil || page.GetNextPageOffset() != nil {
		return 0, false, s.wrapError(err)
	}
	hasForeignData := slices.ContainsFunc(page.GetResult(), func(point *qdrant.RetrievedPoint) bool {
		entry := convertToEntry(point)
		return entry.Fence == 0 || entry.HasNonCanonicalID || len(s.findUnlistedKeys(point)) > 0
	})
	return len(page.GetResult()), !hasForeignData, nil
}

// reserveSuccessorName returns the first free name after the old one. It frees the name of an empty
// successor that a killed call left, whose size may be out of date.
func (s *Sink) reserveSuccessorName(ctx context.Context, oldName, oldIdentity string) (string, error) {
	for number := workers.ParseConcreteNumber(s.spec.Target, oldName) + 1; ; number++ {
		name := workers.FormatConcreteName(s.spec.Target, number)
		info, err := s.readCollection(ctx, name)
		if info == nil {
			return name, err
		} else if info.GetConfig().GetMetadata()[replacedIdentityKey].GetStringValue() != oldIdentity {
			continue
		}
		if pointCount, disposable, err := s.checkDisposable(ctx, name, ""); err != nil {
			return "", err
		} else if disposable && pointCount == 0 {
			return name, s.DropTarget(ctx, name)
		}
	}
}

// dropReplacedCollection drops the collection that a successor's metadata names, if it is still disposable.
func (s *Sink) dropReplacedCollection(ctx context.Context, successorMetadata map[string]*qdrant.Value) error {
	name := successorMetadata[replacedNameKey].GetStringValue()
	if name == "" {
		return nil
	}
	info, err := s.readCollection(ctx, name)
	if info == nil || info.GetConfig().GetMetadata()[identityKey].GetStringValue() != successorMetadata[replacedIdentityKey].GetStringValue() {
		return err
	}
	if _, disposable, err := s.checkDisposable(ctx, name, ""); err != nil || !disposable {
		return err
	}
	return s.DropTarget(ctx, name)
}

// readCollection returns nil if the collection does not exist.
func (s *Sink) readCollection(ctx context.Context, name string) (*qdrant.CollectionInfo, error) {
	reply, err := s.client.Collections().Get(ctx, &qdrant.GetCollectionInfoRequest{CollectionName: name})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	return reply.GetResult(), s.wrapError(err)
}
