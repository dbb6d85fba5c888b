# The HTTP service on Kubernetes, at chaptering-serve-svc:8000. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chaptering
spec:
  # The same as serve.yaml.
  serveConfigV2: |
    proxy_location: EveryNode
    http_options:
      host: 0.0.0.0
      port: 8000
    logging_config:
      enable_access_log: false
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
            cpus: 2
            gpu_gigabytes: 44
            max_replicas: 4
            idle_seconds: 900
        deployments:
          - name: ingress
            num_replicas: 2
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          serviceAccountName: chaptering
          containers:
            - <<: &ray
                name: ray
                image: YOUR-REGISTRY/chaptering:0.1.0
                envFrom: [{secretRef: {name: chaptering}}]  # CHAPTERING_API_KEY, HF_TOKEN, CHAPTERING_LLM_API_KEY.
                securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false}
              resources: {limits: {cpu: 4, memory: 16Gi}}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: chaptering
            containers:
              - <<: *ray
                resources: {limits: {cpu: 14, memory: 48Gi}}
      - groupName: gpu  # One 48 GB GPU holds the whole chapter-llama preset.
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: chaptering
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *ray
                resources: {limits: {cpu: 7, memory: 48Gi, nvidia.com/gpu: 1}, requests: {ephemeral-storage: 60Gi}}
