package main

import (
	"context"
	"os"

	"indexrelay/tools/devserver"
)

type upCommand struct{}

func (upCommand) Run(ctx context.Context) error {
	dir, err := devserver.FindSharedDir()
	if err != nil {
		return err
	}
	_, err = devserver.Up(ctx, devserver.Config{Dir: dir, Detach: true, Progress: os.Stderr})
	return err
}

type downCommand struct{}

func (downCommand) Run(ctx context.Context) error {
	dir, err := devserver.FindSharedDir()
	if err != nil {
		return err
	}
	return devserver.Open(dir).Down(context.WithoutCancel(ctx))
}
