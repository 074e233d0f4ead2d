# The receiving half of an OpenTelemetry collector for Orq's OTLP export. Give it with one of the files beside it:
#
#   TZ=UTC EXPORT_TOKEN=... otelcol-contrib --config receive.yaml --config to-files.yaml
#
# It speaks plain HTTP on loopback, so put a proxy with TLS in front. See docs/nightly.md.

extensions:
  bearertokenauth:
    token: ${env:EXPORT_TOKEN}

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN_ON:-127.0.0.1:4318}
        # Spans with whole conversations pass the default of 20 MiB. This is spanloom's limit for one record.
        max_request_body_size: 128000000
        auth:
          authenticator: bearertokenauth

service:
  extensions: [bearertokenauth]
  telemetry:
    metrics:
      level: none
