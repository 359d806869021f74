# A small image that only serves, with no TensorFlow and no Beam: docker build --target serving .
FROM python:3.14-slim AS serving

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt --requirement serving/requirements.txt \
    && pip install --no-cache-dir --no-deps .
WORKDIR /
USER nobody
ENTRYPOINT ["churncast", "serve", "--host", "0.0.0.0"]

# The default: one image for Vertex AI training and prediction, and for Dataflow workers.
# For GPUs, build with: --build-arg TENSORFLOW="tensorflow[and-cuda]"
FROM python:3.14-slim

# Dataflow starts this launcher. Its version must be the one in constraints.txt.
COPY --from=apache/beam_python3.14_sdk:2.79.0 /opt/apache/beam /opt/apache/beam

# Vertex AI mounts the GPU's driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib

ARG TENSORFLOW=tensorflow
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[gcp]" "$TENSORFLOW"
WORKDIR /

# Vertex AI jobs name their own command in place of this one.
ENTRYPOINT ["/opt/apache/beam/boot"]
