package e2e

import (
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func setShortAckDeadline(subscription *pubsubpb.Subscription) { subscription.AckDeadlineSeconds = 10 }

// putPoint writes a point as another program would.
func putPoint(f *Fixture, id *qdrant.PointId, payload map[string]any) {
	f.T.Helper()
	_, err := f.Qdrant.Upsert(f.T.Context(), &qdrant.UpsertPoints{CollectionName: f.Name, Wait: new(true), Points: []*qdrant.PointStruct{
		{Id: id, Vectors: qdrant.NewVectors(1, 2, 3, 4), Payload: qdrant.NewValueMap(payload)},
	}})
	Must(f.T, err)
}

// expectConfigError runs a command that must exit 2 with each of substrings in its stderr.
func expectConfigError(t *testing.T, env Env, command string, substrings ...string) (stderr string) {
	t.Helper()
	_, stderr, code := testenv.Run(t, env, strings.Fields(command)...)
	Equal(t, "exit code", code, 2)
	for _, text := range substrings {
		if !strings.Contains(stderr, text) {
			t.Errorf("the message does not mention %q: %s", text, stderr)
		}
	}
	return stderr
}
