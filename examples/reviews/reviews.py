"""Handlers that give each review in an SQLite table a sentiment. $REVIEWS_DB names the file."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from backstay_worker import Discard, Job, Snooze, handler

SCHEMA = "CREATE TABLE IF NOT EXISTS reviews (id INTEGER PRIMARY KEY, body TEXT NOT NULL, sentiment TEXT)"
SAMPLES = [("Great value", "positive"), ("I love it", None), ("It broke", None), ("It is blue", None)]
WORDS = {"great": "positive", "love": "positive", "broke": "negative", "awful": "negative"}


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    file = os.environ.get("REVIEWS_DB", Path(tempfile.gettempdir(), "backstay-reviews.db"))
    with closing(sqlite3.connect(file)) as database, database:
        # Sample data need not outlast a power cut.
        database.execute("PRAGMA synchronous = OFF")
        database.execute(SCHEMA)
        yield database


def sentiment_of(body: str) -> str:
    return next((WORDS[word] for word in body.lower().split() if word in WORDS), "neutral")


def score(review: int) -> str:
    with transaction() as database:
        row = database.execute("SELECT body FROM reviews WHERE id = ?", [review]).fetchone()
        if row is None:
            raise Discard(f"there is no review {review}")
        sentiment = sentiment_of(row[0])
        database.execute("UPDATE reviews SET sentiment = ? WHERE id = ?", [sentiment, review])
    return sentiment


@handler
def seed(job: Job) -> None:
    """Fill the table with sample reviews, of which one in four has a sentiment already."""
    rows = [(index + 1, *SAMPLES[index % len(SAMPLES)]) for index in range(job.args["reviews"])]
    with transaction() as database:
        database.execute("DELETE FROM reviews")
        database.executemany("INSERT INTO reviews VALUES (?, ?, ?)", rows)


@handler
def post(job: Job) -> None:
    """Store a new review. Its analysis has priority 0, so it overtakes any backfill."""
    with transaction() as database:
        database.execute("REPLACE INTO reviews (id, body) VALUES (:id, :body)", job.args)
    job.enqueue(analyze, {"id": job.args["id"]}, queue="analysis", priority=0)


@handler
def unscored(job: Job) -> list[int]:
    with transaction() as database:
        return [
            row[0] for row in database.execute("SELECT id FROM reviews WHERE sentiment IS NULL ORDER BY id")
        ]


@handler
def analyze(job: Job) -> str:
    return score(job.args["id"])


@handler
def analyze_item(job: Job) -> str:
    """The same in a fan-out, which calls it once for each item of a batch."""
    return score(job.args["item"])


@handler
def analyze_next(job: Job) -> None:
    """Score one review and enqueue the next, so that one Job waits however long the table is."""
    with transaction() as database:
        query = "SELECT min(id) FROM reviews WHERE sentiment IS NULL AND id > ?"
        [review] = database.execute(query, [job.args["after"]]).fetchone()
    if review is not None:
        score(review)
        job.enqueue(analyze_next, {**job.args, "after": review}, labels=job.args["labels"])


@handler
def tally(job: Job) -> dict[str, int]:
    with transaction() as database:
        return dict(
            database.execute("SELECT coalesce(sentiment, 'unscored'), count(*) FROM reviews GROUP BY 1")
        )


@handler
def monitor(job: Job) -> dict[str, int]:
    """Wait until no Job has the labels. A snooze holds no slot and spends no attempt."""
    if job.count(job.args["labels"]):
        raise Snooze(1)
    return tally(job)
