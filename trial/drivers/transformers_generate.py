"""Samples tokens from a small Llama with random weights."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(
    hidden_size=512, intermediate_size=1376, num_hidden_layers=4, num_attention_heads=8
)
model = LlamaForCausalLM(config).cuda().eval()
prompt = torch.randint(3, config.vocab_size, (2, 16)).cuda()
tokens = model.generate(prompt, min_new_tokens=64, max_new_tokens=64, do_sample=True, top_k=50)
print(tokens.sum().item())
