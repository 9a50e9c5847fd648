"""The RFC 6962 Merkle tree over the entries.

    leaf = SHA-256(0x00 || entry)        node = SHA-256(0x01 || left || right)

Functions take `leaves` as the 32-byte leaf hashes joined end to end.
"""

from hashlib import sha256

Leaves = bytes | bytearray | memoryview


def leaf(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Frontier:
    """The roots of a tree's perfect subtrees, largest first: all that is needed to go on appending."""

    def __init__(self, size: int = 0, joined: bytes = b"") -> None:
        if len(joined) != 32 * size.bit_count():
            raise ValueError(f"a frontier of {len(joined)} bytes does not fit {size} events")
        self.size = size
        self._roots = [joined[at : at + 32] for at in range(0, len(joined), 32)]

    def __bytes__(self) -> bytes:
        return b"".join(self._roots)

    def extend(self, leaves: Leaves) -> "Frontier":
        roots, size, joined = self._roots, self.size, bytes(leaves)
        for at in range(0, len(joined), 32):
            top, carry = joined[at : at + 32], size
            while carry & 1:
                top = sha256(b"\1" + roots.pop() + top).digest()
                carry >>= 1
            roots.append(top)
            size += 1
        self.size = size
        return self

    def root(self) -> bytes:
        if not self._roots:
            return sha256().digest()
        top = self._roots[-1]
        for left in self._roots[-2::-1]:
            top = node(left, top)
        return top


def root(leaves: Leaves) -> bytes:
    return Frontier().extend(leaves).root()


def roots_at(leaves: Leaves, sizes: set[int]) -> dict[int, bytes]:
    """The roots of several prefixes, in one pass. A size beyond the leaves is left out."""
    tree = Frontier()
    within = sorted(size for size in sizes if 0 <= 32 * size <= len(leaves))
    return {size: tree.extend(leaves[32 * tree.size : 32 * size]).root() for size in within}


def consistency_proof(leaves: Leaves, old: int) -> list[bytes]:
    """The hashes that show the first `old` leaves to be a prefix. None are needed for none or all."""
    proof, whole = [], True
    while 0 < old < len(leaves) // 32:
        half = 1 << (len(leaves) // 32 - 1).bit_length() - 1
        left, right = leaves[: 32 * half], leaves[32 * half :]
        if old <= half:
            leaves, sibling = left, right
        else:
            leaves, sibling, old, whole = right, left, old - half, False
        proof.append(root(sibling))
    if not whole:
        proof.append(root(leaves))
    return proof[::-1]
