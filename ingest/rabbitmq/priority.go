package rabbitmq

import "fmt"

// priorityMapper maps the priorities that a queue treats as equal, and so delivers in publish order, to one value.
type priorityMapper func(priority uint8) uint8

func keepPriority(priority uint8) uint8 { return priority }

// selectPriorityMapper returns the live queue's mapper. The queue is known to be a quorum queue only if Config.Declare is set.
func (b *Broker) selectPriorityMapper(conn *connection) priorityMapper {
	version, _ := conn.amqp.Properties["version"].(string)
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || !b.config.Declare {
		return keepPriority
	}
	switch {
	case major < 4: // quorum queues have no priorities
		return func(uint8) uint8 { return 0 }
	case major == 4 && minor <= 2: // quorum queues have two priorities, and the high one starts at 5
		return func(priority uint8) uint8 { return min(priority/5, 1) }
	}
	return keepPriority
}
