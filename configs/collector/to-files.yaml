# Writes DUMP_DIR/2026-12-01/13.traces.jsonl and 13.logs.jsonl, by the hour of arrival. Run it with TZ=UTC.
# configs/collector-files.toml converts them.
#
# The file exporter's own rotation goes by size alone. It would leave the end of a day in a file that is still growing,
# and would delete old files. So each batch is stamped with the hour, and the stamp names the file.

processors:
  transform/hour:
    trace_statements: &stamp
      - set(resource.attributes["collector.arrival_hour"], FormatTime(Now(), "%Y-%m-%d/%H"))
    log_statements: *stamp

exporters:
  file/traces: &hourly
    path: ${env:DUMP_DIR:-dumps}/*.traces.jsonl
    format: json
    append: true # Without it, a restart empties the hour's file.
    group_by:
      enabled: true
      resource_attribute: collector.arrival_hour
      max_open_files: 4
  file/logs:
    <<: *hourly
    path: ${env:DUMP_DIR:-dumps}/*.logs.jsonl

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [transform/hour]
      exporters: [file/traces]
    # Some instrumentations put the messages in log records, not on the spans.
    logs:
      receivers: [otlp]
      processors: [transform/hour]
      exporters: [file/logs]
