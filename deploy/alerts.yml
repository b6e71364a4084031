# Prometheus alert rules for `executor serve`. See docs/reference/http.md#metrics.
# Every server reports the whole fleet, so the rules take the `max` over them, never the sum.
groups:
  - name: executor
    rules:
      - alert: ExecutorQueueWaitHigh
        expr: histogram_quantile(0.95, max by (job, le) (rate(executor_queue_wait_seconds_bucket[5m]))) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stages wait over 200 ms for a worker, at the 95th percentile.
          description: Compare executor_slots_wanted with executor_worker_capacity, and add workers.

      - alert: ExecutorCommitSlow
        expr: histogram_quantile(0.95, max by (job, le) (rate(executor_commit_seconds_bucket[5m]))) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Commits to Redis take over 100 ms, at the 95th percentile.
          description: Look at Redis's CPU, disk and slow log, and at the workers' CPU.

      - alert: ExecutorDeadLetters
        expr: |
          max by (job) (increase(executor_dead_letters_total[15m]))
          / (
            sum by (job) (max by (job, outcome) (increase(executor_tasks_ended_total[15m])))
            + sum by (job) (max by (job, outcome) (increase(executor_rollbacks_total[15m])))
          ) > 0.001
        labels: {severity: warning}
        annotations:
          summary: Over 0.1% of the Tasks that ended became dead letters.
          description: See `executor dlq list`.

      - alert: ExecutorPlanStalled
        expr: max by (job) (executor_plan_idle_seconds) > 600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A plan has not moved for ten minutes, and is not waiting for a person, bake, rate or stage.
          description: "`executor plans` lists the plans, and `executor status` says what one waits for."

      - alert: ExecutorNoWorker
        expr: max by (job) (executor_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          description: Start one with `executor worker`.

      - alert: ExecutorQueueUnserved
        expr: max by (job, queue) (executor_workers) == 0 and max by (job, queue) (executor_slots_wanted) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker serves {{ $labels.queue }}, which has work.
          description: Start one with `executor worker --queues={{ $labels.queue }}`.

      - alert: ExecutorDrift
        expr: max by (job) (executor_drifted_plans) > 0
        labels: {severity: critical}
        annotations:
          summary: A plan differs from its events.
          description: "`executor doctor` names the plan, and `executor replay` shows the differences."

      - alert: ExecutorEventsDeadLettered
        expr: max by (job, subscription) (executor_subscription_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: Subscription {{ $labels.subscription }} has given up on some events.
          description: See `executor subscription dead {{ $labels.subscription }}`.

      - alert: ExecutorWebhookDisabled
        expr: max by (job, subscription) (executor_subscription_disabled) > 0
        labels: {severity: warning}
        annotations:
          summary: The receiver of {{ $labels.subscription }} answered 410, so its events wait.
          description: Run `executor subscription enable {{ $labels.subscription }}`, or remove the webhook.
