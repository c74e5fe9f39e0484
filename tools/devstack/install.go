package main

import (
	"context"

	"indexrelay/tools/devserver"
)

type installRabbitMQ3Command struct{}

func (installRabbitMQ3Command) Run(ctx context.Context) error { return devserver.InstallRabbitMQ3(ctx) }
