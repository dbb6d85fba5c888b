# Chapter-Llama's four stages on small, untuned models: for trying the method without a GPU.
speech:
  model: openai/whisper-base
  batch_size: 32
selector:
  engine: transformers
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  prompt: {inputs: speech}
  max_new_tokens: 256
captioner:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  max_new_tokens: 48
writer:
  engine: transformers
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  max_new_tokens: 256
