FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY pyproject.toml requirements.txt README.md ./
COPY executor executor
COPY workers workers
COPY beat beat
RUN pip install -c requirements.txt '.[compare,flower,mysql,notify,postgres,serve,tracing]' && useradd --create-home --uid 10001 executor

USER executor
WORKDIR /home/executor
CMD ["executor", "worker"]
