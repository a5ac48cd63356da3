"""Enqueue five Jobs, await them all, and print the length of each result."""

import argparse
from pathlib import Path

from backstay import Client

LENGTHS = [16, 32, 64, 128, 256]


def fetch(client: Client) -> list[bytes]:
    jobs = [client.enqueue("entropy", "random_bytes", {"length": length}) for length in LENGTHS]
    return client.wait_all(jobs, timeout=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--namespace")
    parser.add_argument("--local", action="store_true", help="use no cluster")
    options = parser.parse_args()
    worker = Path(__file__).with_name("worker.yaml")
    with Client.local(worker) if options.local else Client(namespace=options.namespace) as client:
        print([len(result) for result in fetch(client)])


if __name__ == "__main__":
    main()
