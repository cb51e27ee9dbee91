"""What the tiny random models that stand in for pretrained ones share: a tokenizer for the demo's words."""

import tokenizers

from hsa_jax.data import demo


def tokenizer() -> tokenizers.Tokenizer:
    letters = [chr(code) for code in range(33, 127)]
    pieces = ["[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters), *demo.words()]
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    made = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
    made.add_special_tokens(pieces[:3])
    made.decoder = tokenizers.decoders.WordPiece()
    made.normalizer = tokenizers.normalizers.Lowercase()
    made.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    made.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return made
