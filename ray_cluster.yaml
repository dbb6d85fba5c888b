# A Ray cluster on AWS: `ray up ray_cluster.yaml`. Replace each YOUR-... first; see docs/cluster.md.
cluster_name: chaptering
auth_mode: token
max_workers: 126
idle_timeout_minutes: 5

# Ray makes a security group that admits SSH, and the nodes to each other. Nothing else is opened.
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR-REGISTRY/chaptering:0.1.0  # Built from cluster/Dockerfile.
  container_name: chaptering
  run_options:
    - --ulimit nofile=65536:65536
    - --env CHAPTERING_CPUS=1120 --env CHAPTERING_GPUS=100  # What a job may use: 5% under the limits below.
    - --env CHAPTERING_LLM_API_KEY  # For --llm-url. Docker copies it from the host, if it is set there.

initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin YOUR-REGISTRY

# Llama's weights are gated. The light preset needs no token.
file_mounts:
  ~/.cache/huggingface/token: ~/.cache/huggingface/token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It keeps its cores for the driver and for Ray.
    node_config:
      <<: &machine
        ImageId: YOUR-AMI  # The region's Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04).
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
      InstanceType: m7i.2xlarge
      IamInstanceProfile: {Name: chaptering-head}

  cpu:  # Probing and decoding.
    min_workers: 0
    max_workers: 21
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: m7i.4xlarge
      IamInstanceProfile: {Name: chaptering-worker}

  gpu:  # One L40S with 48 GB, which holds the whole chapter-llama preset.
    min_workers: 0
    max_workers: 105
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g6e.2xlarge
      IamInstanceProfile: {Name: chaptering-worker}
      InstanceMarketOptions: {MarketType: spot}

# The image has everything. Left out, these would take Ray's defaults, which install another Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
