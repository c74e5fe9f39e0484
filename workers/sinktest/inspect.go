package sinktest

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"strings"

	"indexrelay/outbox"
	"indexrelay/workers"
)

// scanItemCount exceeds the page size of every sink's ScanEntries.
const scanItemCount = 5500

func (f *fixture) compareItems(inspector workers.Inspector, items ...outbox.Item) []workers.Comparison {
	f.Helper()
	comparisons, err := inspector.CompareItems(f.Context(), items)
	f.requireNoError("CompareItems", err)
	if len(comparisons) != len(items) {
		f.Fatalf("CompareItems returned %d results for %d items", len(comparisons), len(items))
	}
	return comparisons
}

// scanEntries returns the target's entries by product id.
func (f *fixture) scanEntries(inspector workers.Inspector) map[string]workers.Entry {
	f.Helper()
	entries := map[string]workers.Entry{}
	f.requireNoError("ScanEntries", inspector.ScanEntries(f.Context(), func(page []workers.Entry) error {
		for _, entry := range page {
			if _, found := entries[entry.ProductID]; found {
				f.Errorf("ScanEntries listed %q twice", entry.ProductID)
			}
			entries[entry.ProductID] = entry
		}
		return nil
	}))
	return entries
}

func testCompareItems(f *fixture) {
	inspector := f.sink.Capabilities().Inspector
	if !f.hasCapability("Inspector", inspector) {
		return
	}
	f.createTarget()
	const productText = "confidential"
	id := formatUUID(1)
	stored := event{ProductID: id, Name: productText, Description: productText}
	f.writeItems(f.sink, baseFence, stored.buildItem(), newUpsert("sku-2", "stove"), newUpsert(formatUUID(3), "lamp"))
	f.writeItems(f.sink, baseFence+1, newDelete(formatUUID(3)))

	unlistedChange := stored
	unlistedChange.Unlisted = true
	comparisons := f.compareItems(inspector, stored.buildItem(), newUpsert(formatUUID(3), "lamp"), newUpsert("sku-2", "stove"),
		newDelete(formatUUID(4)), newDelete(id), unlistedChange.buildItem())
	matching := workers.Comparison{Present: true, Fence: baseFence}
	f.expectEqual("unchanged item", comparisons[0], matching)
	f.expectEqual("item that was deleted from the target", comparisons[1], workers.Comparison{})
	f.expectEqual("item whose id is not a UUID", comparisons[2], matching)
	f.expectEqual("deleted product that is absent", comparisons[3], workers.Comparison{})
	f.expectEqual("deleted product that is present", comparisons[4], matching)
	f.expectEqual("change of an unlisted field", comparisons[5], matching)

	changes := map[string]outbox.Item{
		"changed field": event{ProductID: id, Name: productText + "2", Description: productText}.buildItem(),
		"removed field": newUpsert(id, productText),
		"added field":   event{ProductID: "sku-2", Name: "stove", Description: productText}.buildItem(),
	}
	if f.sink.NeedsEmbedding() {
		item := stored.buildItem()
		item.Embedding = encodeVector([...]float32{4, 3, 2, 1})
		changes["changed embedding"] = item
	}
	for name, item := range changes {
		if c := f.compareItems(inspector, item)[0]; !c.Present || c.MatchesEvent() || strings.Contains(c.Difference, productText) {
			f.Errorf("%s: got %+v, expected a present item and a Difference with no product text", name, c)
		}
	}
}

func testScanEntries(f *fixture) {
	inspector := f.sink.Capabilities().Inspector
	if !f.hasCapability("Inspector", inspector) {
		return
	}
	f.createTarget()
	f.expectEqual("entry count of an empty target", len(f.scanEntries(inspector)), 0)

	var items []outbox.Item
	for _, id := range nonUUIDProductIDs {
		items = append(items, newUpsert(id, "stove"))
	}
	for len(items) < scanItemCount {
		items = append(items, newUpsert(formatUUID(len(items)), "tent"))
	}
	f.writeItems(f.sink, baseFence, items...)
	entries := f.scanEntries(inspector)
	f.expectEqual("entry count", len(entries), len(items))
	for _, item := range items {
		if entry := entries[item.ProductID]; entry.Key == "" || entry.Fence != baseFence || entry.HasNonCanonicalID {
			f.Fatalf("entry of %q: got %+v, expected a canonical key and fence %d", item.ProductID, entry, baseFence)
		}
	}

	errVisit, visitCount := errors.New("visit failed"), 0
	err := inspector.ScanEntries(f.Context(), func([]workers.Entry) error {
		visitCount++
		return errVisit
	})
	if !errors.Is(err, errVisit) || visitCount != 1 {
		f.Errorf("ScanEntries with a failing visit: got error %v after %d visits, expected %q after 1", err, visitCount, errVisit)
	}
}

func testRemoveEntries(f *fixture) {
	inspector := f.sink.Capabilities().Inspector
	if !f.hasCapability("Inspector", inspector) {
		return
	}
	f.createTarget()
	lower, equal, higher, unlisted := "sku-1", formatUUID(2), formatUUID(3), formatUUID(4)
	f.writeItems(f.sink, baseFence-1, newUpsert(lower, "lower"), newUpsert(higher, "scanned"), newUpsert(unlisted, "unlisted"))
	f.writeItems(f.sink, baseFence, newUpsert(equal, "equal"))
	entries := f.scanEntries(inspector)
	f.writeItems(f.sink, baseFence+1, newUpsert(higher, "written after the scan"))

	for range 2 { // the second call has entries that no longer exist
		f.requireNoError("RemoveEntries", inspector.RemoveEntries(f.Context(), baseFence, []workers.Entry{entries[lower], entries[higher], entries[equal]}))
		f.expectAbsent(lower)
		f.expectAbsent(equal)
		f.expectName(higher, "written after the scan")
		f.expectName(unlisted, "unlisted")
	}
}

func testExportEntries(f *fixture) {
	exporter := f.sink.Capabilities().Exporter
	if !f.hasCapability("Exporter", exporter) {
		return
	}
	f.createTarget()
	for _, id := range []string{formatUUID(1), "sku-2"} {
		item := event{ProductID: id, Name: "tent", Description: "two \"rooms\"\n⛺"}.buildItem()
		f.writeItems(f.sink, baseFence, item)
		contents, err := exporter.ExportEntries(f.Context(), []workers.Entry{f.scanEntries(exporter)[id], {ProductID: "absent"}, {ProductID: id}})
		f.requireNoError("ExportEntries", err)
		if len(contents) != 3 || contents[0] == nil || contents[1] != nil || contents[2] == nil {
			f.Fatalf("contents of %q by key, an absent product and %[1]q by id: got %v, expected nil only for the second", id, contents)
		}
		for _, content := range []*workers.Content{contents[0], contents[2]} {
			exported := outbox.Item{ProductID: id, Embedding: content.Embedding}
			exported.Document, err = json.Marshal(content.Fields)
			f.requireNoError("encode the exported fields", err)
			var decoded event
			f.requireNoError("decode the exported fields", json.Unmarshal(exported.Document, &decoded, json.RejectUnknownMembers(true)))
			f.expectEqual("exported name and description", [2]string{decoded.Name, decoded.Description}, [2]string{"tent", "two \"rooms\"\n⛺"})
			if f.sink.NeedsEmbedding() && !bytes.Equal(content.Embedding, item.Embedding) {
				f.Errorf("exported embedding: got %x, expected %x", content.Embedding, item.Embedding)
			}
			f.expectEqual("exported content matches the stored item", f.compareItems(exporter, exported)[0].MatchesEvent(), true)
		}
	}
}
