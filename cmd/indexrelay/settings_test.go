package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	. "indexrelay/tests/relaytest"
)

var shouldUpdate = flag.Bool("update", false, "rewrite the tables of docs/settings.md")

func TestSettingsPage_ListsEverySetting(t *testing.T) {
	const path, marker = "../../docs/settings.md", "-->\n"
	page, err := os.ReadFile(path)
	Must(t, err)
	introduction, tables, _ := strings.Cut(string(page), marker)
	expected := formatSettingsTables(listAllFlags(newParser(&cli{}, nil)))
	if *shouldUpdate {
		Must(t, os.WriteFile(path, []byte(introduction+marker+expected), 0o644))
	} else if tables != expected {
		t.Error("docs/settings.md is out of date: run go test ./cmd/indexrelay -update")
	}
}

func formatSettingsTables(flags []*kong.Flag) string {
	var groups, listed []string
	rows := map[string]string{}
	for _, f := range flags {
		if len(f.Envs) == 0 || slices.Contains(listed, f.Envs[0]) {
			continue
		}
		group, defaultValue := "", ""
		if f.Group != nil {
			group = f.Group.Title
		}
		if group = cmp.Or(group, "General"); rows[group] == "" {
			groups = append(groups, group)
		}
		if f.Default != "" {
			defaultValue = "`" + f.Default + "`"
		}
		listed = append(listed, f.Envs[0])
		rows[group] += fmt.Sprintf("| `%s` | %s | %s |\n", f.Envs[0], defaultValue, f.Help)
	}
	var tables strings.Builder
	for _, group := range groups {
		fmt.Fprintf(&tables, "\n## %s\n\n| variable | default | meaning |\n|---|---|---|\n%s", group, rows[group])
	}
	return tables.String()
}
