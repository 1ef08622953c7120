# From the project's root: docker build -f deploy/Dockerfile -t peerd:local .
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv --without-pip /opt/peerd
WORKDIR /src

# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml .
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
extras = project['optional-dependencies']; \
print(*project['dependencies'], *extras['microclusters'], *extras['mqtt'], *extras['notify'], sep='\n')" >requirements.txt \
 && pip --python /opt/peerd/bin/python install --no-compile -r requirements.txt \
 && find /opt/peerd -type d -name tests -prune -exec rm -r {} + \
 && python -m compileall -q /opt/peerd/lib

COPY . .
RUN pip --python /opt/peerd/bin/python install --no-deps .

FROM python:3.11-slim
# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/peerd --no-create-home peerd \
 && install -d -o peerd -g peerd /var/lib/peerd /etc/peerd
COPY --from=build /opt/peerd /opt/peerd
ENV PATH=/opt/peerd/bin:$PATH
# The base image ships its standard library without bytecode, and only root can write it.
RUN python -c "import numba, peerd.cli.feed, peerd.cli.run, peerd.cli.status, peerd.peer"
USER 10001:10001
WORKDIR /var/lib/peerd
EXPOSE 7400 7401 7402
ENTRYPOINT ["peerd"]
CMD ["run"]
