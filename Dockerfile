# docker build -t pybpfprof .
# docs/install.md says how to run it.

FROM debian:12-slim AS build
COPY scripts/setup.sh /src/scripts/
RUN /src/scripts/setup.sh build
COPY . /src
RUN make -C /src -j"$(nproc)" install DESTDIR=/out LDFLAGS=-s

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends libbpf1 libdw1 libcurl4 ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/usr/local/bin/pybpfprof /usr/local/bin/
COPY LICENSE /usr/local/share/doc/pybpfprof/
# No ENTRYPOINT, so that `docker run IMAGE pybpfprof record ...` reads as it does on a host.
CMD ["pybpfprof", "--help"]
