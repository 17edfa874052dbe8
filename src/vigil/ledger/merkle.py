"""The Merkle tree of RFC 9162, section 2.1.

A tree grows through its frontier: the roots of its perfect subtrees, largest first. Each entry's
row keeps the hashes of the subtrees that the entry completed, so a proof reads O(log n) rows.
Leaves count from 0, and the leaf of entry `seq` is `seq - 1`.
"""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()


class Subtree(NamedTuple):
    """The perfect subtree of `2 ** height` leaves whose last entry is `seq`."""

    seq: int
    height: int


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def append(frontier: list[bytes], size: int, entry: bytes) -> bytes:
    """Grow the frontier of a tree of `size` leaves, in place.

    Returns the hashes of the subtrees that the new leaf completes, joined, the leaf's own first.
    """
    completed = node = leaf_hash(entry)
    while size & 1:
        node = node_hash(frontier.pop(), node)
        completed += node
        size >>= 1
    frontier.append(node)
    return completed


def root(frontier: Sequence[bytes]) -> bytes:
    if not frontier:
        return EMPTY_ROOT
    node = frontier[-1]
    for left in reversed(frontier[:-1]):
        node = node_hash(left, node)
    return node


def subtrees(leaves: range) -> list[Subtree]:
    """Returns the perfect subtrees, largest first, that make up a node of the tree."""
    found = []
    end = leaves.start
    while end < leaves.stop:
        height = (leaves.stop - end).bit_length() - 1
        end += 1 << height
        found.append(Subtree(end, height))
    return found


def stored_frontier(leaves: range, completed: Mapping[int, bytes]) -> list[bytes]:
    """A node's frontier, from what `append` returned for each `seq` of `subtrees(leaves)`."""
    return [
        completed[seq][height * HASH_SIZE : (height + 1) * HASH_SIZE]
        for seq, height in subtrees(leaves)
    ]


def inclusion_path(leaf: int, size: int) -> list[range]:
    """Returns the nodes that prove that `leaf` is in the tree of `size` leaves, lowest first."""
    path = []
    node = range(size)
    while len(node) > 1:
        left, right = _children(node)
        node, sibling = (left, right) if leaf in left else (right, left)
        path.append(sibling)
    return path[::-1]


def consistency_path(old_size: int, size: int) -> list[range]:
    """Returns the nodes that prove that the tree of `size` leaves extends that of `old_size`."""
    if old_size == 0:
        return []
    path = []
    node = range(size)
    while node.stop != old_size:
        left, right = _children(node)
        node, sibling = (left, right) if old_size <= left.stop else (right, left)
        path.append(sibling)
    if node.start:  # otherwise it is the old root, which the verifier has
        path.append(node)
    return path[::-1]


def proves_inclusion(
    proof: Sequence[bytes], entry: bytes, leaf: int, size: int, tree_root: bytes
) -> bool:
    path = inclusion_path(leaf, size)
    if not 0 <= leaf < size or len(proof) != len(path):
        return False
    node = leaf_hash(entry)
    for sibling, leaves in zip(proof, path, strict=True):
        node = node_hash(sibling, node) if leaves.start < leaf else node_hash(node, sibling)
    return node == tree_root


def proves_consistency(
    proof: Sequence[bytes], old_size: int, old_root: bytes, size: int, tree_root: bytes
) -> bool:
    if not 0 <= old_size <= size:
        return False
    path = consistency_path(old_size, size)
    if len(proof) != len(path):
        return False
    if old_size == 0:
        return old_root == EMPTY_ROOT
    steps = list(zip(proof, path, strict=True))
    old = new = steps.pop(0)[0] if path and path[0].stop == old_size else old_root
    for sibling, leaves in steps:
        if leaves.start < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return (old, new) == (old_root, tree_root)


def _children(node: range) -> tuple[range, range]:
    split = 1 << ((len(node) - 1).bit_length() - 1)
    return node[:split], node[split:]
