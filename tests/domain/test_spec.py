from executor.domain.spec import RetryPolicy


def test_back_off_doubles_to_its_cap_and_jitter_takes_off_up_to_a_quarter():
    assert [RetryPolicy().backoff(retries, 0) for retries in (0, 1, 2, 5, 10**6)] == [1, 2, 4, 30, 30]
    assert RetryPolicy().backoff(2, 1) == 3
    assert RetryPolicy(delay="5m").backoff(0, 0) == 300
