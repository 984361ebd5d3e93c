"""Small tokenizers, trained here with the pipelines that model families use, and random pipelines."""

import json

from lines import PROSE, varied_lines
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
WHITE_SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = CONTRACTION + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + WHITE_SPACE
QWEN = LLAMA3.replace("{1,3}", "")
O200K = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + WHITE_SPACE
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"""
    r" ?[\p{P}\p{S}]+[\r\n]*|" + WHITE_SPACE,
]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
CORPUS = PROSE * 20 + varied_lines(300, seed=0)


def split_bytes(*patterns):
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def train(size, normalizer, pre_tokenizer, alphabet=(), special=(), **model):
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(special),
        initial_alphabet=list(alphabet),
        limit_alphabet=max(len(alphabet), size // 8),
        max_token_length=12,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def starting_with(tokenizer, token):
    return processors.TemplateProcessing(f"{token} $A", special_tokens=[(token, tokenizer.token_to_id(token))])


def byte_level(size, pre_tokenizer, normalizer=None, added=(), bos=None, **model):
    tokenizer = train(size, normalizer, pre_tokenizer, pre.ByteLevel.alphabet(), **model)
    tokenizer.add_special_tokens([bos or "<|endoftext|>", "<|im_start|>"])
    tokenizer.add_tokens(list(added))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), *([starting_with(tokenizer, bos)] if bos else [])]
    )
    return tokenizer


def byte_fallback(size, normalizer, pre_tokenizer, added=(), strip=True):
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained = train(size, normalizer, pre_tokenizer, (), special, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    settings = json.loads(trained.to_str())
    del settings["added_tokens"][3:]  # the bytes belong to the vocabulary alone
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    tokenizer.add_tokens(list(added))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strip)
    tokenizer.post_processor = starting_with(tokenizer, "<s>")
    return tokenizer


def families(size):
    marks = normalizers.Replace(" ", "▁")
    gpt2_words = pre.ByteLevel(add_prefix_space=False)
    layout = [AddedToken(letter * count, normalized=False) for letter in "\n\t▁" for count in (1, 2, 3)]
    return {
        "llama2": byte_fallback(size, normalizers.Sequence([normalizers.Prepend("▁"), marks]), None, ["<pad>"]),
        "mixtral": byte_fallback(size, None, pre.Metaspace(prepend_scheme="first", split=False)),
        "gemma": byte_fallback(size, marks, pre.Split(" ", "merged_with_previous"), layout, strip=False),
        "llama3": byte_level(size, split_bytes(LLAMA3), bos="<|begin_of_text|>", ignore_merges=True),
        "o200k": byte_level(size, split_bytes(O200K), ignore_merges=True),  # gpt-oss and Llama 4
        "qwen": byte_level(size, split_bytes(QWEN), normalizers.NFC(), [AddedToken("<think>", normalized=False)]),
        "olmoe": byte_level(size, gpt2_words, normalizers.NFC(), [" " * count for count in range(24, 1, -1)]),
        "deepseek": byte_level(size, split_bytes(*DEEPSEEK), normalizers.Sequence([]), ["<｜User｜>"]),
        "digits": byte_level(size, pre.Sequence([pre.Digits(True), gpt2_words])),  # Granite and SmolLM2
    }


def random_pipeline(draw, size):
    """What no family has: every kind of step, with any of its options."""

    def coin():
        return draw.random() < 0.5

    def pattern():
        expressions = [r"\s+", r"\d", r"\p{P}", r"a*", r"(?=\p{Lu})", r"^.|.$", r" {2,}", r"[^\u0000-\x{7f}]"]
        return draw.choice([" ", "e", "  ", ".", *map(Regex, expressions)])

    def some(*makers):
        return [draw.choice(makers)() for _ in range(draw.randint(0, 2))]

    def metaspace():
        return {"prepend_scheme": draw.choice(["always", "never"]), "split": coin()}

    normalizer = some(
        lambda: draw.choice([normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD])(),
        lambda: normalizers.Replace(draw.choice([" ", "e", Regex(r"\s+")]), draw.choice(["", "▁", "ee"])),
    )
    pre_tokenizer = some(
        *[lambda: pre.Split(pattern(), draw.choice(BEHAVIORS), invert=coin())] * 3,
        lambda: pre.Digits(coin()),
        lambda: pre.Metaspace(**metaspace()),
        lambda: pre.ByteLevel(add_prefix_space=coin(), use_regex=coin()),
    )
    some_bytes = [f"<0x{byte:02X}>" for byte in range(0x80, 0xE3, draw.randint(1, 2))]
    options = {"fuse_unk": coin(), "byte_fallback": coin(), "ignore_merges": coin()}
    unknown = {"unk_token": "<unk>"} if coin() else {}
    stages = normalizers.Sequence(normalizer), pre.Sequence(pre_tokenizer)
    tokenizer = train(size, *stages, (), ["<unk>", *some_bytes], **options, **unknown)
    tokenizer.add_tokens(
        [
            AddedToken(content, single_word=coin(), lstrip=coin(), rstrip=coin(), normalized=coin())
            for content in ("<mask>", "<mask>2", "two", "it", "ﬁ", "ä")
        ]
    )
    if coin():
        tokenizer.post_processor = processors.RobertaProcessing(("two", 2), ("it", 1))
    if decoder := some(
        decoders.ByteLevel,
        decoders.ByteFallback,
        decoders.Fuse,
        lambda: decoders.Metaspace(**metaspace()),
        lambda: decoders.Replace(pattern(), "_"),
        lambda: decoders.Strip(draw.choice(" ▁e"), 2, 0),
    ):
        tokenizer.decoder = decoders.Sequence(decoder)
    return tokenizer


def added_spellings(tokenizer):
    return sorted(token.content for token in tokenizer.get_added_tokens_decoder().values())
