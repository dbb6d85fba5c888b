# One batch on Kubernetes, with a cluster that lasts as long as it does. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: chaptering-batch
spec:
  entrypoint: >-
    python /opt/chaptering/jobs/chapter_corpus.py s3://YOUR-BUCKET/videos s3://YOUR-BUCKET/results
    --model chapter-llama --cpus 980 --gpus 100
  backoffLimit: 2  # Each attempt resumes. After a run with invalid files, later attempts end without starting a worker.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
                envFrom: [{secretRef: {name: chaptering}}]  # HF_TOKEN; CHAPTERING_LLM_API_KEY for --llm-url.
                securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false}
              resources: {limits: {cpu: 4, memory: 16Gi}}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 21
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: chaptering
            containers:
              - <<: *ray
                resources: {limits: {cpu: 14, memory: 48Gi}}
      - groupName: gpu  # One 48 GB GPU holds the whole chapter-llama preset.
        minReplicas: 0
        maxReplicas: 105
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: chaptering
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *ray
                resources: {limits: {cpu: 7, memory: 48Gi, nvidia.com/gpu: 1}, requests: {ephemeral-storage: 60Gi}}
