package outbox_test

import (
	"encoding/hex"
	"testing"
	"time"
	"uuid"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

func TestOrderKey_Compare(t *testing.T) {
	newKey := func(version *int64, second, seq int64) outbox.OrderKey {
		return outbox.NewOrderKey(&outbox.Event{Version: version, SourceTime: time.Unix(second, 0), Order: outbox.Order{Seq: seq}})
	}
	for name, c := range map[string]struct {
		lower, higher outbox.OrderKey
		expected      outbox.Criterion
	}{
		"version before time":   {newKey(new(int64(-1)), 9, 0), newKey(new(int64(1)), 1, 0), outbox.ByVersion},
		"equal versions":        {newKey(new(int64(1)), 1, 9), newKey(new(int64(1)), 2, 0), outbox.ByTime},
		"only one version":      {newKey(new(int64(9)), 1, 0), newKey(nil, 2, 0), outbox.ByTime},
		"equal times":           {newKey(nil, 1, 1), newKey(new(int64(0)), 1, 2), outbox.BySourceOrder},
		"no event is the least": {nil, newKey(nil, -1, 0), outbox.ByTime},
	} {
		sign, criterion := c.lower.Compare(c.higher)
		Equal(t, name+": sign", sign, -1)
		Equal(t, name+": criterion", criterion, c.expected)
		Equal(t, name+": reversed", c.higher.IsAfter(c.lower), true)
	}
}

func TestOrderKey_StoredLayout(t *testing.T) {
	key := outbox.NewOrderKey(&outbox.Event{
		ID: uuid.Max(), Version: new(int64(1)), UpdatedAt: new(time.Unix(2, 3)), SourceTime: time.UnixMicro(4),
		Order: outbox.Order{Epoch: 5, Seq: 6}, Deleted: true, Document: []byte("1234567"),
	})
	Equal(t, "key", hex.EncodeToString(key), "8000000000000001"+"8000000000000002"+"00000003"+"8000000000000004"+
		"8000000000000005"+"8000000000000006"+"01"+"ffffffffffffffffffffffffffffffff"+"00000007")
}
