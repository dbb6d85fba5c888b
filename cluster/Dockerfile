# From the project's root: docker build --platform linux/amd64 --file cluster/Dockerfile --tag YOUR-REGISTRY/chaptering:0.1.0 .
FROM python:3.11-slim

# Triton compiles vLLM's kernels at run time. Ray's launcher needs ssh and rsync, and KubeRay's probes wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv \
    && useradd --create-home --uid 1000 ray

WORKDIR /opt/chaptering
COPY pyproject.toml constraints.txt README.md ./
COPY chaptering chaptering

# vLLM and WhisperX need different releases of torch. Ray needs the same Python and Ray in both.
RUN ray=$(grep '^ray==' constraints.txt) \
    && uv pip install --no-cache --compile-bytecode --system '.[vllm]' "$ray" \
    && python -m venv /opt/whisperx \
    && uv pip install --no-cache --compile-bytecode --python /opt/whisperx '.[whisperx]' "$ray" \
    && rm -r chaptering

COPY jobs jobs
COPY cluster/whisperx.yaml cluster/

# torch's wheels bring CUDA 13. The host brings the driver, which must be 580 or later.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 VLLM_NO_USAGE_STATS=1 PYANNOTE_METRICS_ENABLED=0
# Ray's launcher mounts the tokens under the image's HOME variable, and under /root without one.
ENV HOME=/home/ray
USER 1000
RUN mkdir -p /home/ray/.cache/huggingface /home/ray/.ray
