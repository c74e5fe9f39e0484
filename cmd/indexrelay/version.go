package main

import (
	"cmp"
	"fmt"
	"os"

	"indexrelay/internal/buildinfo"
	"indexrelay/internal/terminal"
)

type versionCommand struct {
	JSON bool `name:"json" help:"Print JSON, for scripts."`
}

func (*versionCommand) Help() string {
	return `Examples:

	indexrelay version
	indexrelay version --json | jq -r .version`
}

func (c *versionCommand) Run() error {
	build := buildinfo.Read()
	if c.JSON {
		return terminal.WriteJSON(os.Stdout, build)
	}
	_, err := fmt.Printf("indexrelay %s (commit %.12s, %s, %s)\n", build.Version, cmp.Or(build.Commit, "unknown"), build.Go, build.Platform)
	return err
}
