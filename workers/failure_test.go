package workers

import (
	"testing"

	"indexrelay/outbox"
)

func TestSummarize_RedactsProductText(t *testing.T) {
	items := []outbox.Item{{ProductID: "SKU-77", Document: []byte(`{"name":"Caf\u00e9 Prototype\nXL","cost":12.5,"note":"軽量テント"}`)}}
	for detail, expected := range map[string]string{
		"":                            "503",
		"primary shard is not active": "503: primary shard is not active",
		`request: index [SKU-77], source[{"name":"Caf\u00e9 Prototype\nXL","cost":12.5}]`: `503: request: index […-…], source[{"…":"…\… …\…","…":….…}]`,
		"rejected 'CAFÉ protot', 'xl' or 'テ'":                                             "503: rejected '… …', '…' or '…'",
	} {
		if actual := (&Failure{Cause: "503", Detail: detail}).Summarize(items); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}
