"""Adds digests for the self-test's new cases, from this machine's CPU, to those that thops ships.

It never replaces one. To correct a wrong result, delete its line first, and say so in
docs/upgrading.md.
"""

import torch

from thops._selftest import DIGESTS_FILE, digest_of, read_digests
from thops._selftest.cases import all_cases


def main() -> None:
    digests = read_digests()
    new = [case for case in all_cases() if case.name not in digests]
    digests |= {case.name: digest_of(case, torch.device("cpu")) for case in new}
    lines = [f"{digests[name]} {name}\n" for name in sorted(digests)]
    DIGESTS_FILE.write_text("".join(lines), encoding="utf-8")
    print(f"Added {len(new)} digests to {DIGESTS_FILE}")


if __name__ == "__main__":
    main()
