package main

import (
	"context"
	"fmt"

	"indexrelay/internal/apperror"
	"indexrelay/internal/telemetry"
)

type healthcheckCommand struct {
	Listener listenerSettings `embed:""`
	Ready    bool             `help:"Probe /readyz, which also requires Postgres, instead of /healthz."`
}

func (*healthcheckCommand) Help() string {
	return `For container health checks: the image has no shell and no curl. Exits 0 if the process is healthy, else 1.

Examples:

	HTTP_ADDR=:8080 indexrelay healthcheck
	docker compose exec ingester indexrelay healthcheck --ready`
}

func (c *healthcheckCommand) Run(ctx context.Context) error {
	if c.Listener.Addr == "" {
		return apperror.NewConfigError("HTTP_ADDR is required: the address that the process serves on")
	}
	path := telemetry.LivePath
	if c.Ready {
		path = telemetry.ReadyPath
	}
	url, err := telemetry.ProbeURL(c.Listener.Addr, path)
	if err != nil {
		return apperror.NewConfigError("HTTP_ADDR: %w", err)
	}
	if err := telemetry.Probe(ctx, url); err != nil {
		return err
	}
	fmt.Println("ok")
	return nil
}
