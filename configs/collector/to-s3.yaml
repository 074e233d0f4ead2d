# Writes each request to an object under s3://DUMP_BUCKET/dumps/2026-12-01/13/, by the hour of arrival in UTC.
# configs/collector-s3.toml converts them. Credentials come from AWS's usual variables, files or role.
#
# There is no queue and no batching: the sender is told "received" only when the object is stored, so a collector that
# dies loses nothing that it has accepted.

exporters:
  awss3:
    marshaler: otlp_json
    timeout: 30s
    s3uploader:
      region: ${env:AWS_REGION}
      s3_bucket: ${env:DUMP_BUCKET}
      s3_prefix: dumps
      s3_partition_format: "%Y-%m-%d/%H"
      s3_partition_timezone: UTC
      compression: gzip
      unique_key_func_name: uuidv7 # The default is a random number, and two equal ones would lose an object.

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [awss3]
    # Some instrumentations put the messages in log records, not on the spans.
    logs:
      receivers: [otlp]
      exporters: [awss3]
