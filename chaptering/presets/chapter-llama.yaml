# The paper's method with its released adapters. It fills one 48 GB GPU.
runtime:
  device: cuda
speech:
  model: openai/whisper-large-v2
  gpu_gigabytes: 8
selector:
  engine: vllm
  model: meta-llama/Llama-3.1-8B-Instruct
  adapter: lucas-ventura/chapter-llama
  adapter_folder: outputs/chapterize/Meta-Llama-3.1-8B-Instruct/asr/default/s10k-2_train/default/model_checkpoints
  prompt: {inputs: speech}
  gpu_gigabytes: 28  # Selector and writer are one engine, so this is taken once.
captioner:
  engine: vllm
  # The paper's MiniCPM-V 2 needs remote code and a timm from 2023. This successor needs neither.
  model: openbmb/MiniCPM-V-4.6
  batch_size: 16
  gpu_gigabytes: 6
writer:
  engine: vllm
  model: meta-llama/Llama-3.1-8B-Instruct
  adapter: lucas-ventura/chapter-llama
  adapter_folder: outputs/chapterize/Meta-Llama-3.1-8B-Instruct/captions_asr/asr_s10k-2_train_preds+no-asr-10s/sml10k_train/default/model_checkpoints
  gpu_gigabytes: 28
