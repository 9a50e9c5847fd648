"""The RFC 6962 Merkle tree over the entries.

    leaf = SHA-256(0x00 || entry)        node = SHA-256(0x01 || left || right)

Functions take `leaves` as the 32-byte leaf hashes joined end to end.
"""

from hashlib import sha256

HASH_SIZE = 32
Leaves = bytes | bytearray | memoryview


def leaf(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def count(leaves: Leaves) -> int:
    return len(leaves) // HASH_SIZE


def leaf_at(leaves: Leaves, seq: int) -> Leaves:
    return leaves[HASH_SIZE * seq : HASH_SIZE * (seq + 1)]


def is_frontier(size: int, joined: bytes) -> bool:
    """Return whether a frontier has the right length. A tree has a perfect subtree for each set bit of its size."""
    return len(joined) == HASH_SIZE * size.bit_count()


class Frontier:
    """The roots of a tree's perfect subtrees, largest first: all that is needed to keep appending."""

    def __init__(self, size: int = 0, joined: bytes = b"") -> None:
        if not is_frontier(size, joined):
            raise ValueError(f"a frontier of {len(joined)} bytes does not fit {size} events")
        self.size = size
        self._roots = [joined[at : at + HASH_SIZE] for at in range(0, len(joined), HASH_SIZE)]

    def __bytes__(self) -> bytes:
        return b"".join(self._roots)

    def extend(self, leaves: Leaves) -> "Frontier":
        """Append leaves. Adding one is like adding 1 in binary: each carry joins two subtrees of equal size."""
        roots = self._roots
        joined = bytes(leaves)
        for at in range(0, len(joined), HASH_SIZE):
            top = joined[at : at + HASH_SIZE]
            carry = self.size
            while carry & 1:
                top = node(roots.pop(), top)
                carry >>= 1
            roots.append(top)
            self.size += 1
        return self

    def catch_up(self, leaves: Leaves, size: int) -> "Frontier":
        """Given all the leaves from the first on, append those that are missing of the first `size`."""
        return self.extend(leaves[HASH_SIZE * self.size : HASH_SIZE * size])

    def root(self) -> bytes:
        if not self._roots:
            return sha256().digest()
        top = self._roots[-1]
        for left in reversed(self._roots[:-1]):
            top = node(left, top)
        return top


def root(leaves: Leaves) -> bytes:
    return Frontier().extend(leaves).root()


def roots_at(leaves: Leaves, sizes: set[int]) -> dict[int, bytes]:
    """Return the roots of several prefixes, in one pass. A size beyond the leaves is left out."""
    tree = Frontier()
    roots = {}
    for size in sorted(sizes):
        if 0 <= size <= count(leaves):
            roots[size] = tree.catch_up(leaves, size).root()
    return roots


def consistency_proof(leaves: Leaves, old: int) -> list[bytes]:
    """Return the proof that the first `old` leaves are a prefix (RFC 6962, 2.1.2). It is empty for none or all."""
    proof = []
    old_root_is_known = True  # while the old tree starts where `leaves` does, its holder has that root
    while 0 < old < count(leaves):
        half = 1 << ((count(leaves) - 1).bit_length() - 1)  # the largest power of two below the size
        left = leaves[: HASH_SIZE * half]
        right = leaves[HASH_SIZE * half :]
        if old <= half:
            proof.append(root(right))
            leaves = left
        else:
            proof.append(root(left))
            leaves = right
            old -= half
            old_root_is_known = False
    if not old_root_is_known:
        proof.append(root(leaves))
    return proof[::-1]
