PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin
FAST_TESTS := tests/domain $(addprefix tests/templates/test_,render.py secrets.py) $(addprefix tests/planfile/test_,checks.py files.py limits.py)

.PHONY: help setup demo demo-rollback demo-migration demo-guarded test test-fast test-newest test-lowest test-proxy test-servers test-recent-redis test-fuzz test-browser test-alerts lint bench chaos chaos-short pins redis postgres prometheus

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' Makefile

setup: .venv/installed redis ## Make .venv with the pinned dependencies; install redis-server if it is missing

demo: setup ## Switch 200 tenants from blue to green on three example gateways
	@$(BIN)/python -m examples.blue_green.demo

demo-rollback: setup ## Stop a bad switch in its second wave, undo it, mend it and run it again
	@$(BIN)/python -m examples.rollback.demo

demo-migration: setup postgres ## Migrate 200 PostgreSQL schemas; install PostgreSQL if it is missing
	@$(BIN)/python -m examples.migration.demo

demo-guarded: setup prometheus ## Let a gate stop a release that passes its health checks; install Prometheus if it is missing
	@$(BIN)/python -m examples.guarded.demo

test: setup ## Run the tests, on real Redis and real workers
	@for tool in openssl curl; do command -v $$tool >/dev/null || scripts/install-package $$tool; done
	@$(BIN)/python -m compileall -q executor workers beat  # once, not in each of the tests' processes
	$(BIN)/pytest -q --numprocesses=3 --dist=loadfile --no-loadscope-reorder --ignore=tests/recent_redis --ignore=tests/browser --ignore=tests/proxy --ignore=tests/servers --ignore=tests/smoke --ignore=tests/api/test_openapi.py

test-fast: .venv/installed ## Run the tests that need no server, in under a minute
	$(BIN)/pytest -q --numprocesses=2 $(FAST_TESTS)

test-newest: setup ## Install and try Executor on Python 3.14 and 3.15, with the newest versions that it allows; micromamba installs a missing Python
	scripts/smoke-test 3.14 highest compare,flower,memory,mysql,notify,postgres,serve,tracing
	@# The `memory` extra needs lupa, which has no wheel for 3.15 and takes minutes to compile.
	scripts/smoke-test 3.15 highest compare,flower,mysql,notify,postgres,serve,tracing -k 'not in_memory'

test-lowest: setup ## Install and try Executor on Python 3.11, with the lowest versions that it allows
	scripts/smoke-test 3.11 lowest-direct compare,flower,memory,mysql,notify,postgres,serve,tracing

test-proxy: setup ## Test requests through a real proxy; install tinyproxy if it is missing
	@command -v tinyproxy >/dev/null || scripts/install-package tinyproxy-bin tinyproxy
	$(BIN)/pytest -q tests/proxy

test-servers: setup postgres prometheus ## Test on real PostgreSQL, PgBouncer, MariaDB, RabbitMQ and Prometheus, which it installs if they are missing
	@command -v pgbouncer >/dev/null || test -x /usr/sbin/pgbouncer || scripts/install-package pgbouncer
	@command -v mariadb-install-db >/dev/null || scripts/install-package mariadb-server mariadb
	@command -v rabbitmq-server >/dev/null || test -x /usr/sbin/rabbitmq-server || scripts/install-package rabbitmq-server rabbitmq
	$(BIN)/pytest -q --numprocesses=2 --dist=loadfile tests/servers

test-recent-redis: setup ## Test what needs Redis 7.4 or later; if yours is older, install one in build/redis with micromamba
	@scripts/install-recent-redis build/redis
	PATH="$(CURDIR)/build/redis/bin:$$PATH" $(BIN)/pytest -q tests/recent_redis

test-fuzz: setup ## Send the API requests that Schemathesis makes from its OpenAPI document
	$(BIN)/pytest -q tests/api/test_openapi.py

test-browser: setup ## Test the dashboard in headless Chromium, also behind nginx; it installs them if they are missing, and screenshots go to build/screenshots
	@command -v chromium >/dev/null || scripts/install-package chromium
	@command -v nginx >/dev/null || test -x /usr/sbin/nginx || scripts/install-package nginx
	$(BIN)/pytest -q tests/browser

test-alerts: prometheus ## Check and test the alert rules; install promtool if it is missing
	promtool check rules deploy/alerts.yml
	promtool test rules deploy/alerts.test.yml

lint: .venv/installed ## Run ruff, mypy, import-linter and luacheck; install luacheck if it is missing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@command -v luacheck >/dev/null || scripts/install-package lua-check luacheck
	$(BIN)/python scripts/check_lua.py

bench: setup postgres ## Measure speed beside peers, in about 40 minutes; ARGS='--only no-op --scale 0.1' tries a part
	$(BIN)/python -m benchmarks $(ARGS)

chaos: setup postgres prometheus ## Run plans for 2,000 tenants under 210 faults, and judge by the targets' logs; SEED=N gives another run
	$(BIN)/python -m chaos --seed $(SEED)

chaos-short: setup postgres prometheus ## The same with one fault of each kind, in under two minutes
	$(BIN)/python -m chaos --seed $(SEED) --faults 22 --tenants 60

pins: ## Pin the newest allowed versions in requirements.txt
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install -q '.[compare,dbos,dev,flower,memory,mysql,notify,postgres,serve,tracing]'
	build/pins/bin/pip list --format=freeze --exclude rollout-executor --exclude pip --exclude setuptools > requirements.txt

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Executor needs Python 3.11 or later: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-package python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt -e '.[compare,dev,flower,memory,mysql,notify,postgres,serve,tracing]'
	@touch $@

postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || scripts/install-package postgresql

prometheus:
	@command -v prometheus >/dev/null && command -v promtool >/dev/null || scripts/install-package prometheus

redis:
	@command -v redis-server >/dev/null || command -v valkey-server >/dev/null || scripts/install-package redis-server redis
