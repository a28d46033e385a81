"""The language's `uniform`, written from its definition."""

import numpy as np

LOW = np.uint64(0xFFFFFFFF)


def uniform(seed, counters):
    counters = np.asarray(counters, np.uint64)
    blocks = counters >> np.uint64(2)
    words = [blocks & LOW, blocks >> np.uint64(32), np.zeros_like(blocks), np.zeros_like(blocks)]
    for step in range(10):
        low_key = np.uint64((seed + step * 0x9E3779B9) & 0xFFFFFFFF)
        high_key = np.uint64(((seed >> 32) + step * 0xBB67AE85) & 0xFFFFFFFF)
        left, right = words[0] * np.uint64(0xD2511F53), words[2] * np.uint64(0xCD9E8D57)
        words = [
            (right >> np.uint64(32)) ^ words[1] ^ low_key,
            right & LOW,
            (left >> np.uint64(32)) ^ words[3] ^ high_key,
            left & LOW,
        ]
    word = np.choose((counters & np.uint64(3)).astype(int), words)
    return ((word >> np.uint64(9)) + 0.5) / 2**23
