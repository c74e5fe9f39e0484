# Parses each event once, and builds both requests from it.
http: { enabled: false }
logger: { level: WARN }
metrics: { none: {} }
pipeline:
  processors:
    - mapping: |
        meta id = this.product_id
        meta point = {"id": this.product_id, "vector": this.embedding, "payload": {"product_name": this.product_name}}.format_json(no_indent: true)
        root = {"product_name": this.product_name, "description": this.description, "tags": this.tags}
output:
  broker:
    pattern: fan_out
    outputs:
      - opensearch:
          urls: ["${OPENSEARCH_URL}"]
          index: ${OPENSEARCH_INDEX_NAME}
          action: index
          id: ${! @id }
          max_in_flight: 8
      - http_client:
          url: ${QDRANT_REST_URL}/collections/${QDRANT_COLLECTION_NAME}/points?wait=true
          verb: PUT
          headers: { Content-Type: application/json }
          timeout: 60s
          max_in_flight: 8
        processors:
          - mapping: |
              root = "%s%s%s".format(if batch_index() == 0 { "{\"points\":[" } else { "," }, @point,
                if batch_index() == batch_size() - 1 { "]}" } else { "" })
              meta = deleted()
          - archive: { format: concatenate }
