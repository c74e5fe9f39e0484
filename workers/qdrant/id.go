package qdrant

import (
	"crypto/sha1"
	"strconv"
	"uuid"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/document"
	"indexrelay/workers"
)

// ComputePointID returns productID if it is a UUID, or else its UUIDv5 in the URL namespace.
func ComputePointID(productID string) (id string, derived bool) {
	if id, isUUID := document.CanonicalizeID(productID); isUUID {
		return id, false
	}
	return deriveUUID(productID).String(), true
}

// urlNamespace is the namespace for URLs in RFC 9562.
var urlNamespace = uuid.MustParse("6ba7b811-9dad-11d1-80b4-00c04fd430c8")

// deriveUUID returns the version 5 UUID of name, which package uuid cannot generate. Stored points have these ids.
func deriveUUID(name string) uuid.UUID {
	digest := sha1.Sum(append(urlNamespace[:], name...))
	id := uuid.UUID(digest[:16])
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80 // version and variant
	return id
}

func formatPointID(id *qdrant.PointId) string {
	if id.GetUuid() == "" {
		return strconv.FormatUint(id.GetNum(), 10)
	}
	return id.GetUuid()
}

func buildPointID(entry workers.Entry) *qdrant.PointId {
	if entry.Key == "" {
		id, _ := ComputePointID(entry.ProductID)
		return qdrant.NewID(id)
	} else if number, err := strconv.ParseUint(entry.Key, 10, 64); err == nil {
		return qdrant.NewIDNum(number)
	}
	return qdrant.NewID(entry.Key)
}

func buildPointIDs(entries []workers.Entry) []*qdrant.PointId {
	ids := make([]*qdrant.PointId, len(entries))
	for i, entry := range entries {
		ids[i] = buildPointID(entry)
	}
	return ids
}

func getProductID(payload map[string]*qdrant.Value) string {
	if number, ok := payload["product_id"].GetKind().(*qdrant.Value_IntegerValue); ok {
		return strconv.FormatInt(number.IntegerValue, 10)
	}
	return payload["product_id"].GetStringValue()
}

func convertToEntry(point *qdrant.RetrievedPoint) workers.Entry {
	entry := workers.Entry{Key: formatPointID(point.GetId()), Fence: point.GetPayload()[FenceKey].GetIntegerValue()}
	if entry.ProductID = getProductID(point.GetPayload()); entry.ProductID == "" {
		entry.ProductID = entry.Key
	}
	canonicalID, derived := ComputePointID(entry.ProductID)
	if entry.HasNonCanonicalID = canonicalID != entry.Key; !derived {
		entry.ProductID = canonicalID
	}
	return entry
}
