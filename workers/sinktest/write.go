package sinktest

import (
	"runtime"
	"weak"

	"indexrelay/outbox"
)

// nonUUIDProductIDs include ids that differ only in case, and ids that need escaping in a URL or in JSON.
var nonUUIDProductIDs = []string{"42", "042", "sku-1", "SKU-1", "a/b?c#d %2F+", `quote"back\slash`, "größe ⛺"}

func testIdempotentWrite(f *fixture) {
	f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(2), "stove"))
	for _, fence := range []int64{baseFence + 1, baseFence + 1, baseFence + 2} {
		f.writeItems(f.sink, fence, newUpsert(formatUUID(1), "tent"), newDelete(formatUUID(2)))
		f.expectName(formatUUID(1), "tent")
		f.expectAbsent(formatUUID(2))
	}
}

// writeUnderLowerFence sends an item that is stored under baseFence together with a new product.
// The first may be skipped or fail retryably; the second must be written.
func (f *fixture) writeUnderLowerFence(item outbox.Item) {
	f.Helper()
	failures := f.sendWithRetries(f.sink, baseFence-1, item, newUpsert(formatUUID(99), "new"))
	f.expectNotPermanent("write under a lower fence", failures[0])
	f.expectEqual("failure of the other item", failures[1], nil)
	f.expectName(formatUUID(99), "new")
}

func testUpsertFence(f *fixture) {
	f.createTarget()
	id := formatUUID(1)
	f.writeItems(f.sink, baseFence, newUpsert(id, "original"))
	f.writeUnderLowerFence(newUpsert(id, "lower"))
	f.expectName(id, "original")

	f.writeItems(f.sink, baseFence, newUpsert(id, "equal"))
	f.expectName(id, "equal")
	f.writeItems(f.sink, baseFence+1, newUpsert(id, "higher"))
	f.expectName(id, "higher")

	f.sendWithRetries(f.sink, baseFence, newUpsert(id, "formerly equal"))
	f.expectName(id, "higher")
}

// A sink may forget a deleted item's fence, so no test writes under a lower fence after a delete.
func testDeleteFence(f *fixture) {
	f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"), newUpsert(formatUUID(2), "stove"), newUpsert(formatUUID(3), "lamp"))
	f.writeUnderLowerFence(newDelete(formatUUID(1)))
	f.writeItems(f.sink, baseFence, newDelete(formatUUID(2)))
	f.writeItems(f.sink, baseFence+1, newDelete(formatUUID(3)))
	f.expectName(formatUUID(1), "tent")
	f.expectAbsent(formatUUID(2))
	f.expectAbsent(formatUUID(3))

	f.writeItems(f.sink, baseFence+2, newUpsert(formatUUID(3), "re-created"))
	f.expectName(formatUUID(3), "re-created")
}

func testWholeReplacement(f *fixture) {
	f.createTarget()
	id := formatUUID(1)
	f.writeItems(f.sink, baseFence, event{ProductID: id, Name: "tent", Description: "two \"rooms\"\n⛺"}.buildItem())
	f.expectFields(id, map[string]string{"product_name": "tent", "description": "two \"rooms\"\n⛺"})
	f.writeItems(f.sink, baseFence+1, newUpsert(id, "tarp"))
	f.expectName(id, "tarp")
}

func testAbsentDelete(f *fixture) {
	f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	f.writeItems(f.sink, baseFence+1, newDelete(formatUUID(2)), newDelete("sku-3"))
	f.expectName(formatUUID(1), "tent")
	f.expectAbsent(formatUUID(2))
}

func testNonUUIDProductIDs(f *fixture) {
	f.createTarget()
	var upserts []outbox.Item
	for _, id := range nonUUIDProductIDs {
		upserts = append(upserts, newUpsert(id, "name of "+id))
	}
	f.writeItems(f.sink, baseFence, upserts...)
	for _, id := range nonUUIDProductIDs {
		f.expectName(id, "name of "+id)
		f.writeItems(f.sink, baseFence+1, newDelete(id))
		f.expectAbsent(id)
	}
}

// A worker reuses the items' buffer as soon as WriteItems returns.
func testItemRetention(f *fixture) {
	f.createTarget()
	items := []outbox.Item{newUpsert(formatUUID(1), "tent")}
	documentSize := len(items[0].Document)
	buffer := append(append(make([]byte, 0, 4096), items[0].Document...), items[0].Embedding...)
	items[0].Document, items[0].Embedding = buffer[:documentSize], buffer[documentSize:]
	bufferPointer := weak.Make(&buffer[0])
	f.writeItems(f.sink, baseFence, items...)
	clear(buffer)
	f.expectName(formatUUID(1), "tent")

	f.retryUntil("the garbage collector to free the items' buffer", func() bool {
		runtime.GC()
		return bufferPointer.Value() == nil
	})
}
