"""Imports what Executor otherwise imports inside functions, except for optional and rarely used libraries.

Those imports are put off so that a command such as `executor status` starts quickly. Every other process
imports this module first, through `LazySystem`. Two threads that import the same package at once can find it
half loaded, and a forked process should share its parent's modules. The deferred models are built here for
the same reasons.
"""

# ruff: noqa: F401

import urllib.request

import croniter
import kombu.exceptions
import packaging.version
import urllib3.exceptions
import urllib3.util

import executor.access.reports
import executor.broker.app
import executor.broker.chains
import executor.broker.inbox
import executor.broker.recall
import executor.broker.user_tasks
import executor.doctor.celery_apps
import executor.doctor.targets
import executor.engine.runner.leases
import executor.engine.runner.rejected_writes
import executor.engine.runner.stage
import executor.engine.runner.work_units
import executor.engine.submit
import executor.engine.upgrade
import executor.engine.upkeep.key_renewer
import executor.events.export
import executor.events.webhooks
import executor.net.http.client
import executor.notifications.notification
import executor.planfile.check
import executor.planfile.checks.tenants
import executor.planfile.diff
import executor.planfile.files.plan
import executor.planfile.schema
import executor.planfile.tenants.ids
import executor.planfile.validation
import executor.replay.archive.archives
import executor.replay.archive.contents
import executor.replay.archive.files
import executor.replay.replay
import executor.replay.stored
import executor.reports.formats
import executor.schedules.check
import executor.schedules.file
import executor.schedules.messages
import executor.schedules.relay
import executor.settings.tls
import executor.steps.built_in
import executor.steps.celery_task
import executor.steps.clusters
import executor.steps.custom.registry
import executor.steps.effects
import executor.steps.redis_write.compare
import executor.steps.redis_write.losses
import executor.steps.renew
import executor.steps.setup
import executor.steps.types
import executor.templates.render
import executor.templates.secrets
import executor.verify.verifier
from executor.domain.model import build_deferred

build_deferred()
