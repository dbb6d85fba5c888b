"""Fine-tunes models with LoRA, in this process or on Ray Train workers."""
