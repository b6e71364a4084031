from tests.support.domain import table, tally


@table("""
                         unended fresh in_stage held skipped failed dropped superseded to_retry to_undo stuck
    pending              1       1     .        .    .       .      .       .          .        .       .
    in_preflight         1       1     1        .    .       .      .       .          .        .       .
    preflight_failed     .       .     .        .    .       1      .       .          1        .       .
    held_untouched       1       1     .        1    .       .      .       .          .        .       .
    cancelled_untouched  .       .     .        .    .       .      .       .          .        .       .
    superseded           .       .     .        .    .       .      .       1          .        .       .
    skipped              .       .     .        .    1       .      .       .          .        .       .
    between_stages       1       .     .        .    .       .      .       .          .        1       .
    in_stage             1       .     1        .    .       .      .       .          .        1       .
    held                 1       .     .        1    .       .      .       .          .        1       .
    paused_with_plan     1       .     .        .    .       .      .       .          .        1       .
    cancelled            .       .     .        .    .       .      .       .          .        1       .
    completed            .       .     .        .    .       .      .       .          .        1       .
    failed               .       .     .        .    .       1      .       .          1        1       .
    dropped              .       .     .        .    .       1      1       .          .        1       .
    retried              1       .     .        .    .       1      .       .          .        1       .
    undoing_itself       1       .     .        .    .       1      .       .          .        .       .
    undid_itself         .       .     .        .    .       1      .       .          1        .       .
    in_undo              1       .     1        .    .       .      .       .          .        .       .
    rolled_back          .       .     .        .    .       .      .       .          .        .       .
    undo_failed          .       .     .        .    .       .      .       .          1        .       1
    undo_dropped         .       .     .        .    .       .      1       .          .        .       .
""")
def test_what_a_task_counts_as(row, expected):
    counts = tally(row)
    by_wave = {name: getattr(counts, name)([0]) for name in ("unended", "held", "skipped")}
    by_wave["failed"] = counts.failed()
    found = {name: by_wave[name] if name in by_wave else getattr(counts, name) for name in expected}
    assert {name: str(number or ".") for name, number in found.items()} == expected


def test_tasks_are_counted_by_wave_and_in_all():
    counts = tally("completed failed", "failed failed held pending")
    assert counts.counts([0]) == {"COMPLETED": 1, "FAILED": 1}
    assert counts.counts([0, 1]) == {"COMPLETED": 1, "FAILED": 3, "PAUSED": 1, "PENDING": 1}
    assert (counts.failed(0), counts.failed(1), counts.failed()) == (1, 2, 3)
    assert (counts.unended([0]), counts.unended([1]), counts.held([0]), counts.held([1])) == (0, 2, 0, 1)
