package main

import (
	"context"
	"errors"
	"os"

	"indexrelay/tools/demo"
)

type demoCommand struct {
	File string `type:"existingfile" help:"Events to publish, one JSON object per line; by default a small catalogue."`
}

func (c demoCommand) Run(ctx context.Context) error {
	err := demo.Run(ctx, c.File, os.Stdout)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
