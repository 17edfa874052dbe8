# Untested: this image has not been built. From the root of the checkout:
#   docker build -f deploy/Dockerfile -t vigil .
FROM python:3.13-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[postgres]' \
    && useradd --system vigil \
    && install -d -o vigil -m 0700 /data
USER vigil
ENV VIGIL_HOST=0.0.0.0 VIGIL_DATA_DIR=/data
EXPOSE 8750
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8750/healthz')"]
ENTRYPOINT ["vigil"]
CMD ["serve"]
