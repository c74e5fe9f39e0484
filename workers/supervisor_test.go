package workers

import (
	"log/slog"
	"testing"

	"indexrelay/outbox/registry"
)

// rebuildableSink implements only the methods that a Supervisor calls to start a Dispatcher.
type rebuildableSink struct{ Rebuilder }

func (s *rebuildableSink) Capabilities() Capabilities { return Capabilities{Rebuilder: s} }

func (s *rebuildableSink) OpenTarget(registry.SinkSpec) Inspector { return s }

func TestSupervisor_SelectsModeAndMissingTargetCause(t *testing.T) {
	configured := registry.SinkSpec{Name: "search", Kind: "test", Target: "products", Fields: []string{"name"}}
	rebuilt, standby := configured, configured
	rebuilt.Fields = []string{"price"}
	standby.Name, standby.Concrete, standby.Fields = registry.StandbyName("search"), "products_relay_2", rebuilt.Fields
	const restartCause = `target "products" is missing; restart the worker to recreate and refill it`

	for name, c := range map[string]struct {
		spec          registry.SinkSpec
		hasReconciled bool
		expectedMode  dispatchMode
		expectedCause string
	}{
		"ConfiguredSpecAtStartUp":   {configured, false, modeConfigured, restartCause},
		"ConfiguredSpecAfterSwitch": {configured, true, modeFollower, restartCause},
		"RebuiltSpec":               {rebuilt, false, modeFollower, restartCause + `, with the settings for test "products" with fields [price]`},
		"Standby": {standby, false, modeFollower,
			"target \"products_relay_2\" is missing; if readers used it, run `indexrelay sink switch search`; then `indexrelay sink remove " + standby.Name + "`"},
	} {
		t.Run(name, func(t *testing.T) {
			log := slog.New(slog.DiscardHandler)
			supervisor := Supervisor{spec: configured, sink: &rebuildableSink{}, log: log, processLog: log, hasReconciled: c.hasReconciled}
			dispatcher, err := supervisor.newDispatcher(c.spec)
			if err != nil {
				t.Fatal(err)
			}
			if dispatcher.mode != c.expectedMode {
				t.Errorf("mode: got %d, expected %d", dispatcher.mode, c.expectedMode)
			}
			if actual := dispatcher.describeMissingTarget(); actual != c.expectedCause {
				t.Errorf("cause: got %q, expected %q", actual, c.expectedCause)
			}
		})
	}
}
