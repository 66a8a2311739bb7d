"""Photos, texts and names as numbers, from pretrained models. Naming those needs no torch."""

VISION_MODEL = "google/siglip-base-patch16-224"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class ModelUnavailableError(OSError):
    """A pretrained model cannot be had."""
