"""Run a model's matrix products in bfloat16, where that is quicker and keeps its features."""

from typing import Any

import torch
from torch import Tensor, nn

from skuq.preprocessing.pretrained.checkpoints import Checkpoint

# The checksums of weights whose features keep a cosine of 0.999 to those in float32, as
# benchmarks/embedding.py measures. It depends on the weights: DINOv2's fall to 0.998.
KEEP_THEIR_FEATURES = {
    "4363e41cf52b6bc8a5ccc86c74647a49ce8c7bd95cac6d04868ea02a1d06949a",  # The default, SigLIP
    "deabc586a9ff06044f603a01d145b5db0d52a0993d966e6be5778a1283a5df29",  # The default, E5
    "b396c1a32a3ed3df660ef5030113c6ebae8e2775ace0868a66d1f342479539a4",  # The small E5
}
# oneDNN's operators, as torch's own compiler calls them. They have no public form that keeps the
# weights in the processor's layout.
_ONEDNN: Any = torch.ops.mkldnn
_TOKENS_IN_A_BATCH_OF_TEXTS = 400


def suits_bfloat16(checkpoint: Checkpoint, device: torch.device) -> bool:
    return checkpoint.checksum in KEEP_THEIR_FEATURES and has_bfloat16(device)


def has_bfloat16(device: torch.device) -> bool:
    """Other processors would emulate it, which is slower than float32."""
    return bool(
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
        and _ONEDNN._is_mkldnn_bf16_supported()
    )


class _PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear, n_tokens: int, then_gelu: bool = False) -> None:
        super().__init__()
        self.weight = _ONEDNN._reorder_linear_weight(layer.weight.detach().bfloat16(), n_tokens)
        self.bias = layer.bias.detach().bfloat16()
        self.activation: tuple[Any, ...] = ("gelu", [], "tanh") if then_gelu else ("none", [], "")

    def forward(self, tokens: Tensor) -> Tensor:
        return _ONEDNN._linear_pointwise(
            tokens.bfloat16(), self.weight, self.bias, *self.activation
        )


def use_bfloat16(siglip: Any) -> None:
    """Convert a vision tower's layers. The sum that runs through them stays in float32."""
    n_tokens = siglip.embeddings.num_patches
    for layer in siglip.encoder.layers:
        for name, projection in list(layer.self_attn.named_children()):
            setattr(layer.self_attn, name, _PackedLinear(projection, n_tokens))
        layer.mlp = nn.Sequential(
            _PackedLinear(layer.mlp.fc1, n_tokens, then_gelu=True),
            _PackedLinear(layer.mlp.fc2, n_tokens),
        )
        for norm in layer.layer_norm1, layer.layer_norm2:
            norm.register_forward_hook(lambda _, __, tokens: tokens.bfloat16())


def use_bfloat16_for_texts(bert: Any) -> None:
    pack_linear_layers(bert.encoder, _TOKENS_IN_A_BATCH_OF_TEXTS)


def pack_linear_layers(layers: nn.Module, n_tokens: int) -> None:
    """Convert any transformer's layers. The sum that runs through them stays in float32."""
    for block in list(layers.modules()):
        for name, layer in list(block.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(block, name, _PackedLinear(layer, n_tokens))
