# From the root of the repository: docker build -f packaging/Dockerfile -t graphferry .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/cli --root /usr/local

FROM debian:bookworm-slim
# Kerberos is loaded only when HDFS asks for it.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home graphferry \
    && install -d -o graphferry /work
COPY --from=build /usr/local/bin/graphferry /usr/local/bin/
USER 10001
# Paths start here, and checkpoints and rejects go to .graphferry.
WORKDIR /work
ENTRYPOINT ["graphferry"]
CMD ["--help"]
