# docker build --tag quotum:0.1.0 .
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package quotum

# Pods load the library into programs that use glibc.
FROM rust:1.95-slim-bookworm AS library
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package quotum-nvml

# The binary is static, and trusts only the certificate authority of its cluster.
FROM scratch
COPY --from=build /source/target/release/quotum /usr/local/bin/quotum
COPY --from=library /source/target/release/libnvidia_ml.so /usr/local/lib/libnvidia-ml.so.1
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["quotum"]
