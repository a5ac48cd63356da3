"""Seed the reviews table, backfill it in one of three ways, and print the count of each sentiment."""

import argparse
from pathlib import Path

from backstay import Client

LABELS = {"backfill": "reviews"}
BACKGROUND = {"queue": "analysis", "priority": 3}
TIMEOUT = 120


def unscored(client: Client) -> list[int]:
    return client.enqueue("reviews", "unscored").result(TIMEOUT)


def monitor(client: Client):
    return client.enqueue("reviews", "monitor", {"labels": LABELS})


def bulk(client: Client):
    """A Job for each review. Returns a handle that completes once all have finished."""
    reviews = [{"id": review} for review in unscored(client)]
    client.enqueue_many("reviews", "analyze", reviews, labels=LABELS, **BACKGROUND)
    return monitor(client)


def recursive(client: Client):
    """One Job, which enqueues the next. Returns a handle that completes once the chain has ended."""
    client.enqueue("reviews", "analyze_next", {"after": 0, "labels": LABELS}, labels=LABELS, **BACKGROUND)
    return monitor(client)


def batched(client: Client):
    """One run, with a Job for each hundred reviews: the way for a large table. Returns its handle."""
    return client.map(
        "reviews", "analyze_item", unscored(client), batch_size=100, max_failures=10, **BACKGROUND
    )


WAYS = {"bulk": bulk, "recursive": recursive, "batched": batched}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("-n", "--namespace")
    parser.add_argument("--local", action="store_true", help="use no cluster")
    options = parser.parse_args()
    worker = Path(__file__).with_name("worker.yaml")
    with Client.local(worker) if options.local else Client(namespace=options.namespace) as client:
        client.enqueue("reviews", "seed", {"reviews": 12}).result(TIMEOUT)
        WAYS[options.way](client).result(TIMEOUT)
        print(client.enqueue("reviews", "tally").result(TIMEOUT))


if __name__ == "__main__":
    main()
