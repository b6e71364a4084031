"""What Executor accepts. docs/reference/plan-file.md#limits and the other pages give the same figures."""

KIB = 1024
MIB = 1024 * KIB

TENANTS = 250_000
TENANT_BYTES = 64 * KIB
NAME_LENGTH = 256
REASON_LENGTH = 1000
REQUIRED_NAMES = 20
REQUIRED_VERSIONS = 100
WHERE_FIELDS = 20
WAVES = 100
# The gates of a plan, and those of each wave.
GATES = 20
STAGES = 100
STEPS_PER_STAGE = 100
NESTING = 32
FILE_BYTES = 64 * MIB
SPEC_BYTES = 1 * MIB
VALUE_BYTES = 10 * MIB
OUTPUT_BYTES = 1 * MIB
# The memory that one Task's log may take, and all of a plan's logs together. To make room in the plan, a log
# is first cut to its ending.
LOG_BYTES = 64 * KIB
PLAN_LOG_BYTES = 32 * MIB
LOG_ENDING_BYTES = 5 * KIB
# The values in, and the depth of, an HTTP response, a file or a tenant list.
DATA_VALUES = 3_000_000
DATA_NESTING = 200
# A tenant list that is read from a URL.
LIST_PAGES = 10_000
LIST_SECONDS = 300
# The processor time for one step's templates, or for one JMESPath expression.
EXPRESSION_SECONDS = 1
EXPRESSION_LENGTH = 10_000
TEMPLATE_TOKENS = 10_000
TEMPLATE_BYTES = 2 * MIB
# The iterations of all loops in one step's templates.
LOOP_TURNS = 100_000
DIFF_BYTES = 128 * MIB
DURATION_SECONDS = 365 * 86_400
QUEUES = 100
QUEUE_LENGTH = 64
# The fields of `max_concurrency_per`; and the combinations of their values, without the field that has the
# most values.
GROUP_FIELDS = 5
GROUP_BRANCHES = 1000
# The distinct windows of a plan's tenants; and their sum over its waves, as each has a counter for each wave.
WINDOWS = 500
WINDOWS_IN_WAVES = 5000
# The freezes that have not ended, and all their tenant patterns together. Each start is checked against them.
FREEZES = 50
FREEZE_PATTERNS = 200
STARTS_A_SECOND = 100_000
DEAD_EVENTS_KEPT = 10_000

SCHEDULES_A_BATCH = 100_000
# The size of a schedule without its plan.
SCHEDULE_BYTES = 64 * KIB
TAGS = 50
OPEN_EXECUTIONS = 100
EXECUTIONS_KEPT = 1000
# How many skipped firings of one stretch of downtime are counted. Each one costs a cron search.
SKIPS_COUNTED = 100
RESULT_BYTES = 8 * KIB
FIRINGS_LISTED = 10_000

BODY_BYTES = 16 * MIB
BODY_VALUES = 2_000_000
PAGE = 1000
STREAMS = 200
ACCESS_NAMES = 100
# The shortest prefix that selects an id. A shorter one could be a mistyped name, such as `db`, and match an
# unrelated id by chance.
SHORTEST_PREFIX = 6
# A server parses larger bodies one at a time, because its threads share one interpreter.
LARGE_BODY_BYTES = 256 * KIB
# How long a request may take to send its body, and how long it may wait for a thread.
BODY_SECONDS = 300
QUEUED_SECONDS = 60
# One step sends Redis at most VALUE_BYTES. Keys and members have lower limits, because scripts handle each of
# them several times.
KEY_BYTES = 64 * KIB
MEMBERS_BYTES = 1 * MIB
# The keys that a Task renews are limited, because each of its commits reads them.
RENEWED_KEYS_BYTES = 2 * MIB
# A journal entry needs room for the new value, and for the old one in Base64.
JOURNAL_ENTRY_BYTES = 32 * MIB
# The size of a schedule's plan with its tenants.
SCHEDULED_PLAN_BYTES = 64 * MIB
