package testenv

import (
	"testing"
)

// RabbitMQURL returns the URL of the shared RabbitMQ.
func RabbitMQURL(t testing.TB) string {
	t.Helper()
	return readSetting(t, "RABBITMQ_URL")
}
