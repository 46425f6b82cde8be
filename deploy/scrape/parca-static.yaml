# parca --config-path=parca-static.yaml
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: rbloupe
    static_configs:
      # Parca 0.28 drops the samples' own labels. This target takes every Ruby on the host; use
      # targets like the second instead to tell applications apart.
      - targets: ["127.0.0.1:9090"]
      # - {targets: ["127.0.0.1:9090"], labels: {service: web, __param_service: web}}
    scrape_interval: 10s
    # Parca asks for a whole interval of samples, and demands a longer timeout.
    scrape_timeout: 15s
    # These four are on unless turned off, and rbloupe has none of them. process_cpu is left out
    # on purpose: naming it would turn off its default of `delta: true`.
    profiling_config:
      pprof_config:
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
