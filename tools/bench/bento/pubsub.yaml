input:
  broker:
    inputs:
      - gcp_pubsub:
          project: ${GCP_PROJECT_ID}
          subscription: ${PUBSUB_SUBSCRIPTION_ID}
          max_outstanding_messages: 2000
    batching: { count: 200, period: 25ms }
