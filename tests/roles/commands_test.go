package roles

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// installation runs each command under the role of its job, and records the commands.
type installation struct {
	*rabbittest.Fixture
	cluster     cluster
	commandsRun []string
}

func (in *installation) buildEnv(job, command string) Env {
	in.commandsRun = append(in.commandsRun, command)
	return in.WithEnv(Env{"DATABASE_URL": in.cluster.buildURL("indexrelay_" + job)})
}

func (in *installation) startAs(job, command string) (process *devserver.Process, addr string) {
	in.T.Helper()
	env, addr := in.buildEnv(job, command), testenv.NewListenAddr(in.T)
	env["HTTP_ADDR"], env["CONSOLE_ADDR"] = addr, addr
	process = testenv.Start(in.T, env, strings.Fields(command)...)
	testenv.WaitUntil(in.T, command+" listens", func() bool { return strings.Contains(process.Log(), "serving HTTP") })
	return process, addr
}

func (in *installation) runAsOperator(command string, expectedExitCode int) {
	in.T.Helper()
	if stdout, stderr, code := testenv.Run(in.T, in.buildEnv("operator", command), strings.Fields(command)...); code != expectedExitCode {
		in.T.Fatalf("%s: exit code %d, expected %d:\n%s%s%s", command, code, expectedExitCode, stdout, stderr, in.cluster.listPermissionErrors())
	}
}

func (in *installation) fetchURL(url string) string {
	in.T.Helper()
	reply, err := http.Get(url)
	Must(in.T, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	Must(in.T, err)
	Equal(in.T, "status of "+url, reply.StatusCode, http.StatusOK)
	return string(body)
}

func TestRoles_AllowEveryCommandOfTheirJob(t *testing.T) {
	t.Parallel()
	in := &installation{Fixture: rabbittest.NewOnSharedBroker(t), cluster: startCluster(t)}
	t.Cleanup(func() {
		Equal(t, "permission errors in the server's log", strings.Join(in.cluster.listPermissionErrors(), ""), "")
	})
	in.cluster.migrate()
	in.cluster.createRoles()
	in.DB = in.cluster.connect("indexrelay_operator") // the docs give operators SQL too
	in.Env = in.WithEnv(Env{
		"GCP_PROJECT_ID": in.Topic.ProjectID, "PUBSUB_SUBSCRIPTION_ID": in.Topic.SubscriptionID, "RETENTION": "1ms", "QDRANT_VECTOR_SIZE": "4",
	})

	var processes []*devserver.Process
	for command, job := range map[string]string{"ingest": "ingester", "worker opensearch": "worker", "worker qdrant": "worker"} {
		process, addr := in.startAs(job, command)
		Equal(t, command+" reads the pipeline's state", strings.Contains(in.fetchURL("http://"+addr+"/metrics"), "indexrelay_database_up 1"), true)
		processes = append(processes, process)
	}
	in.deliverFromEverySource()
	in.runAdminCommands()
	in.importAndReplay()
	in.verifyAndRebuild()
	Equal(t, "sinks that a monitor sees", Query[int](t, in.cluster.connect("indexrelay_monitor"), "SELECT count(lag) FROM relay.sink_lag"), 2)
	for _, process := range processes {
		Must(t, process.Signal(syscall.SIGTERM))
		Equal(t, "exit code", process.Wait(), 0)
	}
	in.runAsOperator("sink remove qdrant --stop-workers", 0)

	Exec(t, in.cluster.connect(ownerRole), "SELECT relay.grant_access('worker', 'indexrelay_ingester')")
	in.startAs("ingester", "run")
	Exec(t, in.cluster.connect("indexrelay_producer"), "SELECT relay.enqueue($1::text)", string(Upsert(1, 9, "in one process").JSON()))
	in.WaitForCondition("EXISTS (SELECT FROM relay.events WHERE version = 9)")
	in.WaitForDrain()
	in.ExpectName(1, "in one process")

	in.runAsOperator("migrate", 0) // on a current schema it needs no owner
	help, _, _ := in.Run("--help")
	commands := regexp.MustCompile(`(?m)^  ([a-z]+(?: [a-z]+)?)  `).FindAllStringSubmatch(help, -1)
	Equal(t, "the help lists commands", len(commands) > 0, true)
	for _, command := range commands {
		needsNoDatabase := command[1] == "healthcheck" || command[1] == "version"
		wasRun := slices.ContainsFunc(in.commandsRun, func(line string) bool { return strings.HasPrefix(line+" ", command[1]+" ") })
		Equal(t, command[1]+" was run under a role", wasRun || needsNoDatabase, true)
	}
}

func (in *installation) deliverFromEverySource() {
	t := in.T
	short := Upsert(4, 1, "short vector")
	short.Embedding = []float32{1}
	in.Publish(Upsert(1, 1, "old"), short, Upsert(5, 1, "to delete"))
	in.PublishRaw([]byte("not JSON"))
	in.WaitForQueue(in.Queue, 0, 1)
	in.SendMessages(rabbittest.NewMessage(Upsert(2, 1, "by RabbitMQ"), "2"))
	Exec(t, in.cluster.connect("indexrelay_producer"), "SELECT relay.enqueue($1::jsonb)", string(Upsert(3, 1, "by SQL").JSON()))
	in.WaitForCondition("(SELECT count(*) FROM relay.products) = 5 AND NOT EXISTS (TABLE relay.inbox)")
	in.WaitForDrain()

	// While a reset is uncommitted, the ingester writes to relay.deferred; the workers then apply those rows.
	reset, err := in.DB.Begin(t.Context())
	Must(t, err)
	defer func() { _ = reset.Rollback(t.Context()) }()
	_, err = reset.Exec(t.Context(), "UPDATE relay.outbox SET status = 'pending'")
	Must(t, err)
	in.Publish(Upsert(1, 2, "by Pub/Sub"), Delete(5, 2))
	Equal(t, "relay.deferred has rows", Query[bool](t, in.DB, "SELECT EXISTS (TABLE relay.deferred)"), true)
	Must(t, reset.Commit(t.Context()))
	in.WaitForDrain()
	for n, name := range map[int]string{1: "by Pub/Sub", 2: "by RabbitMQ", 3: "by SQL", 5: Absent} {
		in.ExpectName(n, name)
	}
	in.WaitForCondition("(SELECT count(*) FROM relay.events) = 5") // the two superseded ones are pruned
}

func (in *installation) runAdminCommands() {
	_, console := in.startAs("operator", "console")
	for _, page := range []string{"/", "/dead?sink=qdrant", "/rejected", "/trace?id=" + ID(4)} {
		in.fetchURL("http://" + console + page)
	}
	in.runAsOperator("status", 0)
	in.runAsOperator("trace "+ID(1), 0)
	in.runAsOperator("pause", 0)
	in.runAsOperator("retry", 0)
	in.runAsOperator("resume", 0)
	in.runAsOperator("retry --rejected", 3)
	in.runAsOperator("retry --rejected --discard --message "+Query[string](in.T, in.DB, "SELECT min(message_id) FROM relay.rejected"), 0)
	in.runAsOperator("forget "+ID(4), 0)
	in.Publish(Upsert(4, 1, "corrected"))
	in.WaitForDrain()
	in.ExpectName(4, "corrected")
}

func (in *installation) importAndReplay() {
	export := filepath.Join(in.T.TempDir(), "export.jsonl")
	Must(in.T, os.WriteFile(export, fmt.Appendf(nil, "%s\n%s\n{}\n", Upsert(6, 1, "imported").JSON(), Upsert(2, 2, "newer").JSON()), 0o644))
	in.runAsOperator("import "+export, 3)
	in.SendToQueue(in.DeadLetterQueue, rabbittest.NewMessage(Upsert(7, 1, "replayed"), "7"))
	in.runAsOperator("rabbitmq replay", 0)
	in.DeclareQueue(in.OldQueue, nil)
	in.SendToQueue(in.OldQueue, rabbittest.NewMessage(Upsert(8, 1, "migrated"), "8"))
	in.runAsOperator("rabbitmq migrate --from "+in.OldQueue, 0)
	in.WaitForDrain()
	for n, name := range map[int]string{2: "newer", 6: "imported", 7: "replayed", 8: "migrated"} {
		in.ExpectName(n, name)
	}
}

func (in *installation) verifyAndRebuild() {
	in.CallOpenSearch(http.MethodDelete, "/"+in.Name+"/_doc/"+ID(3)+"?refresh=true", "")
	in.runAsOperator("verify", 3)
	in.runAsOperator("verify --repair", 0)
	in.runAsOperator("rebuild qdrant --no-switch", 0)
	in.runAsOperator("sink switch qdrant", 0)
	in.runAsOperator("sink remove qdrant:standby --drop-target", 0)
	in.runAsOperator("import --from-sinks", 0)
	in.WaitForDrain()
	in.ExpectName(3, "by SQL")
}
