package workers

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// markPrefix followed by an installation's id is the metadata key of its mark.
const markPrefix = "relay_owner_"

// Mark is an installation's ownership record in a target's metadata. It is a stored format.
type Mark struct {
	// Installation is the metadata key's suffix.
	Installation string `json:"-"`
	Database     string `json:"database"`
	Sink         string `json:"sink"`
	// TargetID is the target that Counter belongs to; a restored snapshot can have another id.
	TargetID string `json:"target"`
	// Lineage is the lineage of the database that writes to the target.
	Lineage string `json:"lineage"`
	// Counter was committed in that database before it was stored here.
	Counter int64 `json:"counter"`
	Shared  bool  `json:"shared,omitzero"`
	// Challenge is set by a worker of another lineage. A worker of Lineage moves it to Answered,
	// which shows that Lineage still runs.
	Challenge string `json:"challenge,omitzero"`
	Answered  string `json:"answered,omitzero"`
}

// String names the owner.
func (m Mark) String() string {
	return fmt.Sprintf("sink %q of installation %s (database %q)", m.Sink, m.Installation, m.Database)
}

// Marks is a target's metadata with its marks decoded.
type Marks struct {
	Metadata
	// All is sorted by installation id.
	All []Mark
}

// ReadMarks reads the target's metadata and decodes its marks. It returns none if sink has no
// MetadataStore.
func ReadMarks(ctx context.Context, sink Sink) (marks Marks, err error) {
	store := sink.Capabilities().Metadata
	if store == nil {
		return marks, nil
	}
	if marks.Metadata, err = store.ReadMetadata(ctx); err != nil {
		return marks, err
	}
	for _, key := range slices.Sorted(maps.Keys(marks.Values)) {
		if installation, isMark := strings.CutPrefix(key, markPrefix); isMark {
			mark := Mark{Installation: installation}
			_ = json.Unmarshal([]byte(marks.Values[key]), &mark) // the key of a malformed mark still identifies its installation
			marks.All = append(marks.All, mark)
		}
	}
	return marks, nil
}

// findByInstallation returns the installation's mark, or nil.
func (m Marks) findByInstallation(installation string) *Mark {
	if i := slices.IndexFunc(m.All, func(mark Mark) bool { return mark.Installation == installation }); i >= 0 {
		return &m.All[i]
	}
	return nil
}

// findConflicting returns the marks of other installations that exclude this one.
func (m Marks) findConflicting(installation string, shared bool) []Mark {
	return slices.DeleteFunc(slices.Clone(m.All), func(mark Mark) bool { return mark.Installation == installation || shared && mark.Shared })
}

// IsShared reports whether any installation writes with SHARED_TARGET.
func (m Marks) IsShared() bool {
	return slices.ContainsFunc(m.All, func(mark Mark) bool { return mark.Shared })
}

// writeMark stores mark and deletes the removed ones.
func writeMark(ctx context.Context, sink Sink, mark Mark, removed ...Mark) error {
	store := sink.Capabilities().Metadata
	if store == nil {
		return ErrMetadataForbidden
	}
	text, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	changes := map[string]string{markPrefix + mark.Installation: string(text)}
	for _, other := range removed {
		changes[markPrefix+other.Installation] = ""
	}
	return store.UpdateMetadata(ctx, changes)
}
