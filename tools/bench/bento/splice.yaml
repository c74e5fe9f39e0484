# Never parses the embedding: it finds it by searching the bytes, and passes that text to Qdrant.
# That is correct only if "embedding" appears once in an event, and the numbers are not validated.
http: { enabled: false }
logger: { level: WARN }
metrics: { none: {} }
pipeline:
  processors:
    - mapping: |
        let text = content()
        let name = $text.index_of("\"embedding\"")
        let from = $name + $text.slice($name).index_of("[")
        let to = $from + $text.slice($from).index_of("]") + 1
        let event = ($text.slice(0, $from).string() + "0" + $text.slice($to).string()).parse_json()
        meta id = $event.product_id
        meta head = "{\"id\":%q,\"payload\":%s,\"vector\":".format($event.product_id, {"product_name": $event.product_name}.format_json(no_indent: true))
        meta vector = $text.slice($from, $to)
        root = {"product_name": $event.product_name, "description": $event.description, "tags": $event.tags}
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
              root = "%s%s%s}%s".format(if batch_index() == 0 { "{\"points\":[" } else { "," }, @head, @vector,
                if batch_index() == batch_size() - 1 { "]}" } else { "" })
              meta = deleted()
          - archive: { format: concatenate }
