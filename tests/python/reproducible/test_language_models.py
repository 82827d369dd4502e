"""Whole models of the transformers library have one answer."""

import json

import pytest
import torch
from support import assert_same, each, output_of, run_python

import thops

pytest.importorskip("transformers")

from support.language_models import CONFIGS, build, train

CHILD = "import runpy; runpy.run_module('support.language_models', run_name='__main__')"


@each("name", CONFIGS)
def test_twenty_steps_of_adamw(device, set_threads, name):
    set_threads(1)
    expected = train(name, "cpu")
    assert expected[0][-1] < expected[0][0] / 2
    set_threads(3)
    assert train(name, device) == expected


@each("options", [{"foreach": True}, {"fused": True}])
def test_adamws_other_forms_have_its_bits(device, options):
    assert train("llama", device, 3, **options) == train("llama", "cpu", 3)


@each("name", CONFIGS)
def test_under_autocast(device, name):
    narrow = train(name, device, 3, autocast=True)
    assert narrow == train(name, "cpu", 3, autocast=True)
    wide = train(name, "cpu", 3)
    assert narrow[0] != wide[0]
    assert narrow[0] == pytest.approx(wide[0], rel=0.02)


@each("name", CONFIGS)
@each("attention", ["sdpa", "eager"])
def test_logits_depend_on_neither_the_batch_nor_the_cache(device, name, attention):
    with thops.reproducible(), torch.no_grad():
        model, tokens = build(name, device, attn_implementation=attention)
        whole = model.eval()(tokens).logits
        assert_same(model(tokens[2:3]).logits, whole[2:3])
        is_kept = torch.arange(24, device=device) < torch.tensor([[24], [9]], device=device)
        assert_same(model(tokens[:2], attention_mask=is_kept).logits[1, :9], whole[1, :9])
        cache = model(tokens[:1, :20]).past_key_values
        for position in range(20, 24):
            step = model(tokens[:1, position, None], past_key_values=cache).logits
            assert_same(step[0, 0], whole[0, position])
        with torch.inference_mode():
            assert_same(model(tokens).logits, whole)
    torch.testing.assert_close(whole, model(tokens).logits, rtol=1e-4, atol=1e-5)


def test_sampling_gives_the_same_text(device):
    @thops.reproducible()
    def sample(where):
        model, tokens = build("llama", where)
        return model.eval().generate(
            tokens[:2], max_new_tokens=6, do_sample=True, top_p=0.9, temperature=0.7, pad_token_id=0
        )

    assert_same(sample(device), sample("cpu"))


def on_each_instruction_set(*arguments):
    known = ["default", "avx2", "avx512"]
    native = torch.backends.cpu.get_cpu_capability().lower()
    runs = [
        run_python(CHILD, *arguments, ATEN_CPU_CAPABILITY=capability)
        for capability in known[: known.index(native) + 1 if native in known else 1]
    ]
    return [json.loads(output_of(run).splitlines()[-1]) for run in runs]


@pytest.fixture
def distilgpt2():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.snapshot_download(
            "distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"]
        )
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be downloaded: {error}")


def test_distilgpt2_on_each_instruction_set_alone_and_in_a_batch(distilgpt2):
    runs = on_each_instruction_set(distilgpt2)
    for trained, (alone, in_batch, distance) in runs:
        assert trained == runs[0][0]
        assert alone == in_batch == runs[0][1][0]
        assert distance < 1e-3


@pytest.mark.gpu
def test_each_instruction_set_trains_as_a_gpu_does():
    expected = json.loads(json.dumps([[train(name, "cuda", 2) for name in CONFIGS]]))
    assert all(run == expected for run in on_each_instruction_set())
