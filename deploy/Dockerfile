# From the repository's root: docker build -f deploy/Dockerfile -t sidelight .
FROM debian:12 AS build
WORKDIR /src
COPY . .
RUN bash -c 'source scripts/lib/common.sh && need_build_packages && build /build -DSIDELIGHT_STATIC=ON'

# Not scratch: the nvidia-smi that NVIDIA's container runtime adds needs a C library.
FROM debian:12-slim
COPY --from=build /build/sidelight /usr/local/bin/sidelight
# GPU readings need `docker run --gpus all`, and Xid errors `--device /dev/kmsg`.
ENTRYPOINT ["sidelight"]
CMD ["monitor", "--light", "--dir", "/var/lib/sidelight"]
