package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// gcTraceEnv makes a process log its heap at each garbage collection, and collect frequently.
var gcTraceEnv = Env{"GODEBUG": "gctrace=1", "GOGC": "50"}

var liveHeapPattern = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// expectLiveHeapBelow reads a log written under gcTraceEnv.
func expectLiveHeapBelow(t *testing.T, log string, limitMiB int) {
	t.Helper()
	peak := 0
	for _, match := range liveHeapPattern.FindAllStringSubmatch(log, -1) {
		size, err := strconv.Atoi(match[1])
		Must(t, err)
		peak = max(peak, size)
	}
	t.Logf("largest live heap: %d MiB", peak)
	Equal(t, fmt.Sprintf("a live heap of %d MiB is below %d", peak, limitMiB), peak > 0 && peak < limitMiB, true)
}

func buildLargeProduct(n, size int) Product {
	product := Upsert(n, 1, "tent")
	product.Description = strings.Repeat("x", size)
	return product
}

// sendLargeMessages publishes 240 MiB. Each is a delete, whose padding is not stored.
func sendLargeMessages(f *rabbittest.Fixture, queue string) (count int) {
	padding := strings.Repeat(" ", 2<<20)
	for count = range 120 {
		message := rabbittest.NewMessage(Delete(count, 1), "")
		message.Body = append(message.Body, padding...)
		f.SendToQueue(queue, message)
	}
	return count + 1
}

func TestSourceMemory_IsBoundedInBytes(t *testing.T) {
	t.Parallel()
	// With the events table locked, only the bound stops a consumer from reading the whole queue.
	consumeWhileLocked := func(t *testing.T, f *rabbittest.Fixture, queue string, args ...string) {
		count := sendLargeMessages(f, queue)
		blocker, err := f.DB.Begin(t.Context())
		Must(t, err)
		_, err = blocker.Exec(t.Context(), "LOCK relay.events")
		Must(t, err)
		process := testenv.Start(t, f.WithEnv(gcTraceEnv), args...)
		f.WaitForCondition(`SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock' AND now() - query_start > '2 seconds')`)
		Must(t, blocker.Rollback(t.Context()))
		f.WaitForCondition("SELECT count(*) = $1 FROM relay.products", count)
		expectLiveHeapBelow(t, process.Log(), 150)
	}
	t.Run("RabbitMQ", func(t *testing.T) {
		f := rabbittest.NewOnSharedBroker(t)
		f.Env["RABBITMQ_DECLARE"] = "false"
		f.DeclareQueue(f.Queue, nil)
		consumeWhileLocked(t, f, f.Queue, "ingest")
	})
	t.Run("RabbitMQReplay", func(t *testing.T) {
		f := rabbittest.NewOnSharedBroker(t)
		f.DeclareQueue(f.DeadLetterQueue, nil)
		consumeWhileLocked(t, f, f.DeadLetterQueue, "rabbitmq", "replay")
	})
	t.Run("Import", func(t *testing.T) {
		f := New(t)
		export, err := os.Create(filepath.Join(t.TempDir(), "export.jsonl"))
		Must(t, err)
		defer export.Close()
		for n := range 10 {
			_, err := export.Write(append(buildLargeProduct(n, 15<<20).JSON(), '\n'))
			Must(t, err)
		}
		f.Env["GOMAXPROCS"] = "8" // the number of chunks in flight grows with it
		_, log, code := testenv.Run(t, f.WithEnv(gcTraceEnv), "import", export.Name())
		Equal(t, "exit code", code, 0)
		Equal(t, "products", Query[int](t, f.DB, "SELECT count(*) FROM relay.products"), 10)
		expectLiveHeapBelow(t, log, 200)
	})
}
