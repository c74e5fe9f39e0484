input:
  broker:
    inputs:
      - amqp_0_9:
          urls: ["${RABBITMQ_URL}"]
          queue: ${RABBITMQ_QUEUE}
          prefetch_count: 2000 # a quorum queue's limit
    batching: { count: 200, period: 25ms }
