package main

import (
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
)

// kong calls the hook only on fields that are tagged as embedded, at every level.
func TestDatabase_ReceivesTheCancelFunction(t *testing.T) {
	var commands cli
	for commandLine, settings := range map[string]*databaseSettings{
		"status":             &commands.Status.Output.Database,
		"sink switch qdrant": &commands.Sink.Switch.Settings.Output.Database,
		"run":                &commands.Run.Service.Database,
	} {
		_, err := newParser(&commands, func(error) {}).Parse(strings.Fields(commandLine))
		Must(t, err)
		Equal(t, commandLine+" has cancelCommand", settings.cancelCommand != nil, true)
	}

	parsed, err := newParser(&commands, func(error) {}).Parse([]string{"worker", "qdrant"})
	Must(t, err)
	worker := parsed.Selected().Target.Interface().(workerCommand)
	Equal(t, "worker has cancelCommand", worker.Service.Database.cancelCommand != nil, true)
}
