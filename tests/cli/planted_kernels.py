"""The faults of tests/kernel/planted.cpp, and what `cobatch kernel` must say of each."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    op: str
    shape: str  # one of the op's default shapes
    check: str
    threshold: int | None  # None if the fault has none
    what: str


MATMUL = ("matmul", "64x96")
MOE = ("moe", "64x32x8x4")
ATTENTION = ("attention", "2x1x32x1100")

FAULTS = [
    Fault("A1", "rms_norm", "777", "rows", 32, "32 partial sums below 32 rows, then 8"),
    Fault("A1 at 2", "add_rms_norm", "777", "rows", 2, "32 partial sums for one row, then 8"),
    Fault("A1", "softmax", "777", "rows", 32, "32 partial sums below 32 rows, then 8"),
    Fault("A2", *MATMUL, "rows", 2, "another layout for one row"),
    Fault("A3", *MATMUL, "rows", 65, "splits follow ceil(rows / 64)"),
    Fault("A4", *MATMUL, "position", 5, "rows left over from tiles of 4 use another order"),
    Fault("A5", *MATMUL, "rows", 97, "another kernel at exactly 97 and 301 rows"),
    Fault("large", *MATMUL, "rows", 1500, "another kernel from 1500 rows"),
    Fault("A6", *ATTENTION, "rows", 10, "fewer key splits from 10 sequences"),
    Fault("A7", *ATTENTION, "chunks", 16, "the tile follows the longest query, from 16"),
    Fault("A8", "grouped_matmul", "64x48x4", "experts", 16, "another kernel from 16 rows of an expert"),
    Fault("up", *MOE, "rows", 3, "the up product changes order at 3 rows"),
    Fault("down", *MOE, "rows", 3, "the down product changes order at 3 rows"),
    Fault("combine", *MOE, "rows", 3, "experts are added backwards from 3 rows"),
    Fault("B1", *ATTENTION, "chunks", None, "tiles are counted from the chunk's start"),
    Fault("B2", *ATTENTION, "chunks", None, "cached and new keys are summed apart"),
    Fault("B3", *ATTENTION, "chunks", 257, "decode differs from prefill beyond 256 keys"),
    Fault("B4", *ATTENTION, "chunks", 4, "4 or more queries use the prefill kernel"),
    Fault("C1", *MATMUL, "threads", 1, "one piece of the sum per thread"),
    Fault("C3", "combine", "64x4", "position", 2, "the sum starts at a term that follows the row"),
    Fault("C4", "combine", "64x4", "repeats", 1, "terms are added in order of arrival"),
    Fault("D1", *MOE, "experts", 17, "16 slots per expert, first come"),
    Fault("D2", *MOE, "experts", 17, "16 slots per expert, by score"),
    Fault("D3", *MOE, "experts", 22, "8 slots, and 1.25 times an even share of the batch"),
    Fault("D4", *MOE, "experts", 33, "rows that pad the batch to a multiple of 32 take slots"),
    Fault("D5", *MOE, "experts", 257, "a buffer of 256 rows overflows under skew"),
    Fault("D6", "top_k", "8x2", "position", 2, "ties follow the row's position"),
    Fault("D7", "top_k", "8x2", "position", 1025, "right only for the first 1024 rows"),
    Fault("E1", *MATMUL, "neighbours", 2, "an outlier sets one scale for the batch"),
    Fault("E2", *MATMUL, "memory", 1, "the scale takes in padding rows with old data"),
    Fault("E3", *ATTENTION, "neighbours", 2, "a neighbour's value is masked by multiplying"),
    Fault("E4", *ATTENTION, "rows", 2, "the mask is off by one, into a neighbour"),
    Fault("E5", *ATTENTION, "position", 2, "every sequence uses the first one's offset"),
    Fault("G4", "top_k", "8x2", "rows", 8, "the tie rule changes at 8 rows"),
]

CONTROLS = {
    "": "no fault",
    "H1": "8 lanes in blocks of 50, at every size",
    "H2": "rows are computed last to first",
    "backwards": "chains run backwards in blocks of 100",
}
