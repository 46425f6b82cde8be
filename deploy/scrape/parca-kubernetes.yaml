# For a Parca in the cluster, whose account may get, list and watch pods in the namespace rbloupe.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: rbloupe
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [rbloupe]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=rbloupe
    # No pod, namespace or container here: they would be rbloupe's, not the applications'.
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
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
