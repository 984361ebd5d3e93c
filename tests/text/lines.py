"""Seeded lines of text that are hard on a tokenizer."""

import random

PROSE = [
    "The router sends each token to two of the eight experts, and it doesn't look at who else is waiting.",
    "I'm sure they'll say we've won, but HE'S NOT sure, and SHE'D rather ask; it'ſ odd, isn’t it?",
    "Größere Stapel ändern die Antwort nicht. Où est passé l'œuf? İstanbul ıslak. Tiếng Việt có nhiều dấu.",
    "Ответ не должен зависеть от соседей. Η απάντηση μένει ίδια. ǅungla ǈubav",
    "答案不应该取决于同一批次的其他请求。答えはバッチに依存しません。대답은 바뀌지 않습니다.",
    "الجواب لا يتغير ١٢٣٤ التَّشْكِيل. התשובה לֹא משתנה. उत्तर नहीं बदलता १२३४। คำตอบไม่เปลี่ยน பதில் மாறாது",
    "for (size_t i = 0; i < rows.size(); ++i) {\n\t\tsum += rows[i] * 0x1F; // totalCount\r\n}\n",
    "def parse_HTTPHeader(self, *args):\n    return {'a': [1, 2.5e-3]}  # https://example.org/a/b?c=d&e\n\n",
    "1234567890 3.14159 1,000,000 2024-02-29 ½ ² Ⅻ ①② １２３ $5.99 100% ＡＢＣ ﬁ ㍿ ㋿ ﷺ",
    "👍 👩‍👩‍👧‍👦 👋🏽 🇳🇴 ❤️ 1️⃣ 🩷 🫨 🫩 𝒳𝓎 𠀀 \U00031350 ▁ ▁▁ Ġ Ċ <0x41> \ufffd",
]
WORDS = " ".join(PROSE).split(" ")
SPACES = [*" \t\n\r\v\f\x1c\x1f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff\0", "\r\n", "  ", "\n\n"]
# Latin, marks, Hebrew and Arabic, Indic, jamo, symbols, kana, Han, Hangul, forms, rare scripts, emoji.
BLOCKS = [
    (0x0, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x590, 0x8FF), (0x900, 0xFFF), (0x1100, 0x11FF), (0x1A00, 0x2BFF),
    (0x3000, 0x33FF), (0x4E00, 0x9FFF), (0xAC00, 0xAC40), (0xF900, 0xFFFF), (0x10000, 0x1EFFF), (0x1F000, 0x1FBFF),
]  # fmt: skip


def fragment(draw, added):
    kind = draw.randrange(12)
    if kind < 3:
        start = draw.randrange(len(WORDS))
        return " ".join(WORDS[start : start + draw.randint(1, 6)])
    if kind == 3:
        return draw.choice([str.upper, str.title, str.swapcase])(draw.choice(WORDS))
    if kind == 4:
        return "".join(draw.choices(SPACES, k=draw.randint(1, 4)))
    if kind == 5:
        return draw.choice(" \n\t0a.=-") * draw.randint(2, 20)
    if kind == 6:
        return str(draw.randrange(10 ** draw.randint(1, 12)))
    if kind == 7 and added:
        token = draw.choice(added)
        return draw.choice([token, token, token * 2, token[:-1], f" {token} "])
    blocks = draw.choices(BLOCKS, k=2)
    return "".join(chr(draw.randint(*draw.choice(blocks))) for _ in range(draw.randint(1, 5)))


def varied_lines(count, seed, added=()):
    """No two are the same, and the first is empty."""
    draw = random.Random(seed)
    lines = {"": None}
    while len(lines) < count:
        lines["".join(fragment(draw, added) + draw.choice(["", " "]) for _ in range(draw.randint(1, 12)))] = None
    return list(lines)
