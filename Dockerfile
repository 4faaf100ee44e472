FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
# For example: --build-arg EXTRAS="--extra postgres --extra tracing"
ARG EXTRAS=""
RUN UV_PROJECT_ENVIRONMENT=/opt/planbot uv sync --frozen --no-dev --no-editable --compile-bytecode $EXTRAS

FROM python:3.12-slim
# tini reaps the steps that detach from the bot.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git openssh-client procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data planbot
COPY --from=build /opt/planbot /opt/planbot
ENV PATH=/opt/planbot/bin:$PATH
USER planbot
WORKDIR /data
VOLUME /data
ENTRYPOINT ["tini", "--", "planbot"]
CMD ["run"]
