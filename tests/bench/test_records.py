from concurrent.futures import ThreadPoolExecutor

from sncd_nb.bench.records import add_result, read_results


def test_concurrent_records_all_arrive(tmp_path):
    record = read_results()[0]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: add_result(tmp_path / "results.json", record | {"seed": seed}), range(8)))
    assert [stored["seed"] for stored in read_results(tmp_path / "results.json")] == list(range(8))


def test_record_replaces_only_the_same_run(tmp_path):
    path = tmp_path / "results.json"
    record = read_results()[0]
    for overrides in ({}, {"data": "other images"}, {"code": "other code"}, {"head": "repeated"}):
        add_result(path, record | overrides)
    assert sorted(stored["head"] == "repeated" for stored in read_results(path)) == [False, False, True]
