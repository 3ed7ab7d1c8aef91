FROM python:3.13-slim

WORKDIR /app
COPY pyproject.toml README.md LICENSE /src/
COPY streamnb /src/streamnb
RUN pip install --no-cache-dir /src && useradd --create-home --uid 10001 streamnb

USER 10001
# A new volume takes this folder's owner.
RUN mkdir -m 700 /home/streamnb/archive
ENV STREAMNB_CACHE_DIR=/home/streamnb/kernels
RUN python -c "from streamnb.service.warm_up import warm_up; warm_up()"

COPY workers /app/workers
CMD ["python", "-m", "workers.nb_worker"]
