"""Runs models of the transformers library in a reproducible block."""

import json
import sys

import torch
import transformers

import thops

CONFIGS = {
    "gpt2": {"n_embd": 96, "n_head": 4, "n_layer": 2, "n_positions": 64},
    "llama": {
        "hidden_size": 96,
        "intermediate_size": 280,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "attention_dropout": 0.1,
    },
}


def build(name, device, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        name, vocab_size=300, bos_token_id=0, eos_token_id=0, **CONFIGS[name]
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, **options)
        return model, torch.randint(300, (5, 24))


@thops.reproducible()
def train(name, device, steps=20, autocast=False, **optimizer_options):
    """The losses, and the fingerprints of the first logits and of the last state."""
    model, tokens = build(name, device)
    with torch.no_grad():
        logits = thops.fingerprint(model.eval()(tokens).logits)
    optimizer = torch.optim.AdamW(model.train().parameters(), 3e-3, **optimizer_options)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses, logits, thops.fingerprint(model)


def pretrained_logits(folder):
    """Fingerprints of one text's logits, alone and in a batch, and their distance from torch's."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).eval()
    tokens = torch.arange(18).view(3, 6) * 997
    with torch.no_grad():
        usual = model(tokens[1:2]).logits[0]
        with thops.reproducible():
            alone, in_batch = model(tokens[1:2]).logits[0], model(tokens).logits[1]
    return thops.fingerprint(alone), thops.fingerprint(in_batch), (alone - usual).abs().max().item()


if __name__ == "__main__":
    trained = [train(name, "cpu", 2) for name in CONFIGS]
    print(json.dumps([trained, *map(pretrained_logits, sys.argv[1:])]))
