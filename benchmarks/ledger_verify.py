"""`vigil ledger verify` beside a loop that only reads each line and hashes it.

python -m benchmarks.ledger_verify [--entries 1000000] [--runs 5]
"""

import argparse
import os
import statistics
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from vigil.jsontext import encode
from vigil.ledger import checkpoint, merkle
from vigil.ledger.export import Header

READ_AND_HASH = """
import sys
from hashlib import sha256

def main():
    for line in open(sys.argv[1], "rb"):
        sha256(line).digest()

main()
"""


def entry(seq: int) -> bytes:
    """A call that passed, the commonest entry and among the shortest."""
    digest = sha256(b"%d" % seq).hexdigest()
    return encode(
        {
            "seq": seq,
            "at": "2027-01-02T09:30:00.000Z",
            "kind": "action.decided",
            "action_id": seq,
            "agent_id": "assistant",
            "tool": "get_balance",
            "args_sha256": digest,
            "gate_status": "pass",
            "bii": 1.0,
            "policy_digest": f"sha256:{digest}",
        }
    )


def prepare(folder: Path, size: int) -> tuple[list[str], list[str]]:
    """Write an export, and return the baseline's arguments and VIGIL's."""
    frontier: list[bytes] = []
    for leaf in range(size):
        merkle.append(frontier, leaf, entry(leaf + 1))
    claim = checkpoint.Checkpoint("vigil/benchmark/0", size, merkle.root(frontier))
    key = checkpoint.new_signing_key()
    header = Header(checkpoint.sign(claim, key), checkpoint.verifier_key(claim.origin, key))

    export, held = folder / f"{size}.jsonl", folder / f"{size}.txt"
    held.write_bytes(header.checkpoint.encode())
    with export.open("wb") as output:
        output.write(encode(header) + b"\n")
        output.writelines(entry(seq) + b"\n" for seq in range(1, size + 1))
    verify = ["-m", "vigil", "ledger", "verify", str(export), "--checkpoint", str(held)]
    return ["-c", READ_AND_HASH, str(export)], verify


def measure(arguments: list[str]) -> tuple[float, float]:
    """A whole process's CPU seconds and peak megabytes."""
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    command = [sys.executable, *arguments]
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        sys.exit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    print("  entries  read+hash     verify  ratio (range)     peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for size in (options.entries // 100, options.entries):
            baseline, verify = prepare(Path(folder), size)
            runs = [(measure(baseline)[0], *measure(verify)) for _ in range(options.runs)]
            hashing, verifying, memory = map(statistics.median, zip(*runs, strict=True))
            ratios = [ours / theirs for theirs, ours, _ in runs]
            print(
                f"{size:9,} {hashing:8.2f} s {verifying:8.2f} s {statistics.median(ratios):5.2f}x "
                f"({min(ratios):.2f}-{max(ratios):.2f}) {memory:9.0f} MB"
            )


if __name__ == "__main__":
    main()
