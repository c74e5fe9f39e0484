package admin_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"indexrelay/ingest/file"
	"indexrelay/internal/admin"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

func export(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "export.json")
	Must(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func TestImportCommand_LoadsValidRecordsAndReportsOthers(t *testing.T) {
	t.Parallel()
	r := New(t)
	r.Start("run")
	r.Publish(Upsert(1, 0, "live"))
	sku := Upsert(3, 0, "sku")
	sku.ID = "SKU-3"
	path := export(t, "%s\n\n{\"product_id\":\n%s\n%s\n", Upsert(1, 0, "file").JSON(), Upsert(2, 0, "file").JSON(), sku.JSON())

	assertContainsWords(t, r.RunForOutput(3, "import", path), "4 records: 1 loaded, 0 unchanged, 1 kept a newer event, 2 rejected", "--as-of",
		"line 3 (record 2): product_id: the JSON ends too early", "line 5 (record 4): product_id: not a UUID")
	r.WaitForDrain()
	r.ExpectName(1, "live")
	r.ExpectName(2, "file")
	assertContainsWords(t, r.RunForOutput(0, "trace", "export.json:1"), "undated, so it counts as older than pubsub")
	Equal(t, "an undated record's source time", r.RunJSON[admin.Trace](0, "trace", ID(2)).Products[0].Events[0].KnownSourceTime, nil)

	r.RunForOutput(3, "retry", "--rejected", "--product-id-format=any")
	again := r.RunJSON[file.Result](3, "import", path, "--product-id-format=any")
	Equal(t, "after the SKU was retried", again.Summary, file.Summary{Records: 4, Unchanged: 2, Kept: 1, Rejected: 1})
	Equal(t, "line of the bad record", again.BadRecords[0].Line, 3)

	r.RunForOutput(0, "import", export(t, "[%s]", Upsert(1, 0, "dated").JSON()), "--as-of=now")
	r.WaitForDrain()
	r.ExpectName(1, "dated")
}

func TestImportCommand_UnreadableInput(t *testing.T) {
	t.Parallel()
	r := New(t)
	cut := export(t, "[%s,\n{", Upsert(1, 0, "whole").JSON())
	assertContainsWords(t, r.RunForOutput(2, "import", cut, "--as-of=2999-01-01T00:00:00Z"), "in the future")
	assertContainsWords(t, r.RunForOutput(2, "import", cut, "--as-of=2020-01-01"), "with its zone")
	assertContainsWords(t, r.RunForOutput(2, "import", cut+".absent"), "no such file")
	assertContainsWords(t, r.RunForOutput(1, "import", export(t, "id,name\n1,a\n")), "not JSON Lines or a JSON array")
	Equal(t, "rows so far", Query[int](t, r.DB, "SELECT (SELECT count(*) FROM relay.events) + (SELECT count(*) FROM relay.rejected)"), 0)

	result := r.RunJSON[file.Result](1, "import", cut)
	Equal(t, "a file that is cut short", fmt.Sprint(result.Loaded, result.Complete), "1 false")
}

func TestImportCommand_StreamsStdinAndResumesAfterInterrupt(t *testing.T) {
	t.Parallel()
	r := New(t)
	var text strings.Builder
	for _, product := range NewCatalogue(2500, 0, "piped") {
		fmt.Fprintf(&text, "%s\n", product.JSON())
	}
	binary, err := devserver.BuildIndexrelay()
	Must(t, err)
	command := exec.CommandContext(t.Context(), binary, "import", "-")
	command.Dir, command.Env = t.TempDir(), []string{"DATABASE_URL=" + r.Env["DATABASE_URL"]}
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	pipe, err := command.StdinPipe()
	Must(t, err)
	Must(t, command.Start())
	_, err = pipe.Write([]byte(text.String()))
	Must(t, err)

	r.WaitForCondition("SELECT count(*) = 2000 FROM relay.products") // the pipe is still open
	Must(t, command.Process.Signal(syscall.SIGINT))
	Equal(t, "the end of an interrupted import", fmt.Sprint(command.Wait()), "exit status 1")
	assertContainsWords(t, output.String(), "safe to run the command again")
	Equal(t, "second run", r.RunJSON[file.Result](0, "import", export(t, "%s", text.String())).Summary,
		file.Summary{Records: 2500, Loaded: 500, Unchanged: 2000})
}
