from pathlib import Path

import fetch_bytes

from backstay import Client

WORKER = Path(__file__).with_name("worker.yaml")


def test_results_come_in_the_order_of_their_jobs(backstay):
    backstay.apply(WORKER)

    assert [len(result) for result in fetch_bytes.fetch(backstay)] == [16, 32, 64, 128, 256]


def test_a_local_client_gets_bytes_from_real_processes():
    with Client.local(WORKER) as client:
        results = fetch_bytes.fetch(client)

    assert [len(result) for result in results] == [16, 32, 64, 128, 256]
    assert {type(result) for result in results} == {bytes}
