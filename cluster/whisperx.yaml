# The chapter-llama preset with WhisperX for speech, in the image's second environment.
extends: chapter-llama
speech:
  engine: whisperx
  model: large-v2
  python: /opt/whisperx/bin/python
