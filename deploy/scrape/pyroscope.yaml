# pyroscope -config.file=pyroscope.yaml, or add these to the settings that you have.
# Each profile that rbloupe pushes or serves fits the defaults. These limits are on the sum of a
# tenant's hosts, and are set for 20 busy ones: 200 Rails workers each, in 20 pods with 300 endpoints.
limits:
  # Such a host has 12,000 series for each mode that its CPU time is spent in; the default is 5,000.
  # Only version 1's storage has this limit. With --push-drop-label pod,container_id it needs 600.
  max_global_series_per_tenant: 1000000
  # Such a host pushes 1 MB a second for 30 busy cores, and all push at once; the defaults are 4 and 2.
  ingestion_rate_mb: 64
  ingestion_burst_size_mb: 64
distributor:
  # Version 1 stores each series of a request by itself, and a thousand can outlast the default of 5s.
  pushtimeout: 25s
