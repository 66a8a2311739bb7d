"""Photos, texts and names as numbers, from pretrained models. Naming those needs no torch."""

VISION_MODEL = "google/siglip-base-patch16-224"
# For a detector. It learned from patches, where VISION_MODEL learned from captions.
PATCH_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "intfloat/e5-base-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class ModelUnavailableError(OSError):
    """A pretrained model cannot be had."""
