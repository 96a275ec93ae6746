# The service alone, with no torch. To train in the image: --build-arg EXTRAS=cpu,train
FROM python:3.14-slim-bookworm

ARG EXTRAS=cpu
ENV PYTHONUNBUFFERED=1 IDUM_STORE=/models IDUM_DATABASE_URL=sqlite:////data/idum.db

# LightGBM needs libgomp. Debian removes a package's old versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY core core
COPY training training
COPY service service
COPY cli cli
RUN pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" \
    && useradd --uid 10001 idum \
    && install -d -o idum /models /data

USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
ENTRYPOINT ["idum"]
CMD ["serve", "--host", "0.0.0.0"]
