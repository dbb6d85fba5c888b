# Any CPU, no token. Frames are captioned only where there is no speech.
speech:
  model: openai/whisper-base
  batch_size: 32
captioner:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  max_new_tokens: 32
writer:
  engine: light
