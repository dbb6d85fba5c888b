# The service on a Ray cluster: `serve deploy cluster/serve.yaml`. See docs/service.md.
# Every node needs chaptering installed, and the API key in the variable CHAPTERING_API_KEY.
# For an LLM server that requires a key, every node needs CHAPTERING_LLM_API_KEY too.
proxy_location: EveryNode

http_options:
  host: 0.0.0.0
  port: 8000

logging_config:
  enable_access_log: false  # Paths hold job ids, and an id gives access to its job.

applications:
  - name: chaptering
    import_path: chaptering.serving.app:build
    route_prefix: /
    args:
      store: s3://YOUR-BUCKET/service
      allow_sources: [s3://YOUR-BUCKET/videos]
      allow_callbacks: []  # URL prefixes for webhooks, which need CHAPTERING_WEBHOOK_SECRET.
      model: chapter-llama
      keep_days: 30
      max_queue: 1000
      max_upload_mb: 1000  # A fast upload through the proxy takes twice its size in memory.
      max_presigned_upload_mb: 50000  # These go straight to S3.
      hardware:
        cpus: 2  # For each replica that holds a model.
        gpu_gigabytes: 44  # One L40S. A replica takes the GPU fraction that its models need; 0 runs on CPUs.
        max_replicas: 4
        idle_seconds: 900  # Then a model's last replica stops, and its GPU node can go.
    deployments:
      - name: ingress
        num_replicas: 2
