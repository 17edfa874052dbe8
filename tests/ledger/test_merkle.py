"""The incremental tree against RFC 9162's recursive definitions."""

from hashlib import sha256

import pytest

from vigil.ledger import merkle

ENTRIES = [b"entry %d" % number for number in range(34)]
SIZES = range(1, len(ENTRIES) + 1)
WRONG = bytes(32)


def split(entries):
    return max(2**power for power in range(8) if 2**power < len(entries))


def tree_hash(entries):
    if len(entries) < 2:
        return sha256(b"".join(b"\x00" + entry for entry in entries)).digest()
    k = split(entries)
    return sha256(b"\x01" + tree_hash(entries[:k]) + tree_hash(entries[k:])).digest()


def hashes(path):
    return [tree_hash(ENTRIES[node.start : node.stop]) for node in path]


def damaged(proof):
    yield [*proof, WRONG]
    for index in range(len(proof)):
        yield [*proof[:index], WRONG, *proof[index + 1 :]]
        yield [*proof[:index], *proof[index + 1 :]]


def test_the_root_follows_the_definition_as_the_tree_grows():
    frontier = []
    for size, entry in enumerate(ENTRIES):
        assert merkle.root(frontier) == tree_hash(ENTRIES[:size])
        merkle.append(frontier, size, entry)


def test_every_node_can_be_read_from_what_append_returned():
    frontier = []
    stored = {size + 1: merkle.append(frontier, size, entry) for size, entry in enumerate(ENTRIES)}
    for size in SIZES:
        path = [range(size), *merkle.inclusion_path(size // 3, size)]
        assert [merkle.root(merkle.stored_frontier(node, stored)) for node in path] == hashes(path)


def test_paths_are_those_of_the_rfcs_seven_leaf_example():
    assert merkle.inclusion_path(3, 7) == [range(2, 3), range(2), range(4, 7)]
    assert merkle.inclusion_path(6, 7) == [range(4, 6), range(4)]
    assert merkle.consistency_path(3, 7) == [range(2, 3), range(3, 4), range(2), range(4, 7)]
    assert merkle.consistency_path(4, 7) == [range(4, 7)]
    assert merkle.consistency_path(6, 7) == [range(4, 6), range(6, 7), range(4)]


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 33])
def test_only_the_right_inclusion_proof_holds(size):
    root = tree_hash(ENTRIES[:size])
    for leaf, entry in enumerate(ENTRIES[:size]):
        proof = hashes(merkle.inclusion_path(leaf, size))
        assert merkle.proves_inclusion(proof, entry, leaf, size, root)
        assert not merkle.proves_inclusion(proof, entry + b" ", leaf, size, root)
        assert not merkle.proves_inclusion(proof, entry, leaf + 1, size, root)
        for wrong in damaged(proof):
            assert not merkle.proves_inclusion(wrong, entry, leaf, size, root)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 33])
def test_only_the_right_consistency_proof_holds(size):
    root = tree_hash(ENTRIES[:size])
    for old_size in range(size + 1):
        old_root = tree_hash(ENTRIES[:old_size])
        proof = hashes(merkle.consistency_path(old_size, size))
        assert merkle.proves_consistency(proof, old_size, old_root, size, root)
        assert not merkle.proves_consistency(proof, old_size, WRONG, size, root)
        assert not (old_size and merkle.proves_consistency(proof, old_size, old_root, size, WRONG))
        for wrong in damaged(proof):
            assert not merkle.proves_consistency(wrong, old_size, old_root, size, root)
    assert not merkle.proves_consistency([], size + 1, root, size, root)
