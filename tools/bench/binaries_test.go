package main

import (
	"os"
	"strings"
	"testing"
)

func TestParseBinaries(t *testing.T) {
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Run("KeepsOrder", func(t *testing.T) {
		contenders, err := parseBinaries([]string{"old=" + executable, "new=" + executable})
		if err != nil || len(contenders) != 2 || contenders[0].name != "old" || contenders[1].name != "new" {
			t.Errorf("got %v and error %v, expected old and new", contenders, err)
		}
	})
	for name, c := range map[string]struct {
		values   []string
		expected string
	}{
		"MissingName":   {[]string{executable}, "expected NAME=PATH"},
		"MissingFile":   {[]string{"old=no-such-binary"}, "no such file"},
		"ReservedName":  {[]string{relayName + "=" + executable}, "another contender"},
		"DuplicateName": {[]string{"old=" + executable, "old=" + executable}, "another contender"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := parseBinaries(c.values); err == nil || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("got %v, expected an error with %q", err, c.expected)
			}
		})
	}
}
