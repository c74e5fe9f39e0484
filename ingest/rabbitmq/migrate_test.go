package rabbitmq_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest/rabbitmq"
	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

func runMigration(f *fixture, flags ...string) (result rabbitmq.MigrationResult, stderr string, exitCode int) {
	f.T.Helper()
	stdout, stderr, exitCode := f.Run(append([]string{"rabbitmq", "migrate", "--json", "--from", f.OldQueue}, flags...)...)
	if stdout == "" {
		f.T.Fatalf("exit code %d: %s", exitCode, stderr)
	}
	return decodeJSON[rabbitmq.MigrationResult](f.T, stdout), stderr, exitCode
}

func TestMigrate_DryRunOrMissingQueueChangesNothing(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	AssertContains(t, mustRun(f, "rabbitmq", "migrate", "--from", f.OldQueue), "nothing to do")
	f.DeclareQueue(f.OldQueue, nil)
	f.SendMessages(newUpsert(1, "tent"))
	AssertContains(t, mustRun(f, "rabbitmq", "migrate", "--from", f.OldQueue, "--dry-run"), "has 1 messages", rabbittest.DeleteRoutingKey)
	f.SendMessages(newUpsert(2, "stove"))
	f.WaitForQueue(f.OldQueue, 2, 0)
	Equal(t, "the new queue's depth", f.InspectQueue(f.Queue).Messages, -1)
	Equal(t, "rows", Query[int](t, f.DB, "SELECT count(*) FROM (SELECT FROM relay.events UNION ALL SELECT FROM relay.broker_queues) t"), 0)
}

func TestMigrate_OldQueueNeverOverwritesLiveQueue(t *testing.T) {
	t.Parallel()
	for name, setProperties := range map[string]func(int, message) message{
		"NoProperties":     keepMessage,
		"MessageIDs":       withID,
		"SecondTimestamps": func(n int, m message) message { return withTimestamp(withID(n, m), time.Now()) },
		"TimestampsFromSlowClockAfterUpgrade": func(n int, m message) message {
			return []message{m, withTimestamp(m, time.Now().Add(-time.Minute))}[min(n/4, 1)]
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rabbittest.NewOnSharedBroker(t)
			sentCount := 0
			send := func(messages ...message) {
				for _, m := range messages {
					f.SendMessages(setProperties(sentCount, m))
					sentCount++
				}
			}
			f.DeclareQueue(f.OldQueue, nil)
			send(newUpsert(1, "old"), newUpsert(2, "old"), newUpsert(3, "old"), newUpsert(3, "last of the old"))
			relay := startConsuming(f, f.Env, "ingest")
			send(newUpsert(1, "in both queues"), rabbittest.NewMessage(Delete(2, 0), ""), newUpsert(4, "stored live"))
			f.WaitForCondition("SELECT count(*) = 3 FROM relay.events")
			stopProcess(f, relay)
			send(newUpsert(4, "drained before its live copy"))

			result, _, code := runMigration(f)
			Equal(t, "result", fmt.Sprint(code, result.Drained.Total(), result.Deleted), "0 8 true")
			Equal(t, "the old queue's depth", f.InspectQueue(f.OldQueue).Messages, -1)
			startConsuming(f, f.Env, "ingest")
			flushQueue(f)
			for product, name := range map[int]string{1: "in both queues", 2: Absent, 3: "last of the old", 4: "drained before its live copy"} {
				expectCurrent(f, product, name)
			}
		})
	}
}

func TestMigrate_RejectsQueueWithConsumer(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.OldQueue, nil)
	f.WithChannel(func(c *amqp.Channel) error {
		_, err := c.Consume(f.OldQueue, "", false, false, false, false, nil)
		result, stderr, code := runMigration(f)
		Equal(t, "result", fmt.Sprint(code, result.Consumers, result.Deleted), "3 1 false")
		AssertContains(t, stderr, "has a consumer")
		return err
	})
	f.SendMessages(newUpsert(1, "still routed"))
	f.WaitForQueue(f.OldQueue, 1, 0)
}

func TestMigrate_UnknownBindingPreventsDelete(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.OldQueue, nil, "legacy.#")
	startWorkers(f)
	events := eventSequence{setProperties: func(_ int, m message) message { m.RoutingKey = "legacy.saved"; return m }}
	relay := f.Start("rabbitmq", "migrate", "--from", f.OldQueue, "--rabbitmq-migrate-wait", "2s")
	for running := true; running; {
		f.SendMessages(events.generateMessages(1)...)
		select {
		case <-relay.Done():
			running = false
		case <-time.After(20 * time.Millisecond):
		}
	}
	Equal(t, "exit code", relay.Wait(), 3)
	AssertContains(t, relay.Log(), "keep arriving", "RABBITMQ_ROUTING_KEYS")

	f.Env["RABBITMQ_ROUTING_KEYS"] += ",legacy.#"
	events.sendDuring(f, 200, func() {
		result, _, code := runMigration(f, "--rabbitmq-migrate-wait", "1s")
		Equal(t, "result", fmt.Sprint(code, result.Deleted), "0 true")
	})
	f.Start("ingest")
	events.expectDelivered(f)
}

func TestMigrate_ConcurrentIngestersAtStartup(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.OldQueue, nil)
	f.Env["RABBITMQ_MIGRATE_FROM"], f.Env["RABBITMQ_MIGRATE_WAIT"] = f.OldQueue, "1s"
	events := eventSequence{setProperties: withID}
	f.SendMessages(events.generateMessages(500)...)
	events.sendDuring(f, 1000, func() {
		f.Start("run")
		f.Start("ingest")
		f.WaitForQueue(f.OldQueue, -1, -1)
	})
	events.expectDelivered(f)
}

func TestMigrateHandler_RequiresTokenAndValidQuery(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.OldQueue, nil)
	f.SendMessages(newUpsert(1, "tent"))
	port, err := devserver.FindFreePort()
	Must(t, err)
	const token = "a-token-for-this-test"
	addr := fmt.Sprint("127.0.0.1:", port)
	relay := startConsuming(f, f.WithEnv(Env{"HTTP_ADDR": addr, "RABBITMQ_MIGRATE_TOKEN": token}), "ingest")
	sendRequest := func(method, query, token, body string, expectedStatus int) string {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+"/rabbitmq/migrate?"+query, strings.NewReader(body))
		Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		Must(t, err)
		defer response.Body.Close()
		responseBody, err := io.ReadAll(response.Body)
		Must(t, err)
		Equal(t, method+" "+query, response.StatusCode, expectedStatus)
		return string(responseBody)
	}
	from := "from=" + f.OldQueue
	sendRequest("POST", from, "", "", 401)
	sendRequest("POST", from, token+"x", "", 401)
	sendRequest("GET", from, token, "", 405)
	for _, query := range []string{"", "from=" + f.Queue, from + "&dryrun=true", from + "&dry_run", from + "&from=other"} {
		sendRequest("POST", query, token, "", 400)
	}
	sendRequest("POST", from, token, `{"dry_run":true}`, 400)
	AssertContains(t, sendRequest("POST", from+"&dry_run=true", token, "", 200), `"messages":1`, `"deleted":false`)
	f.WaitForQueue(f.OldQueue, 1, 0)

	AssertContains(t, sendRequest("POST", from, token, "", 200), `"deleted":true`)
	expectCurrent(f, 1, "tent")
	AssertContains(t, sendRequest("POST", from, token, "", 200), `"found":false`)
	Equal(t, "the log contains the token", strings.Contains(relay.Log(), token), false)
}
