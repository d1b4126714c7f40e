# Build the image `threadkeep` first, from the root of this repository.
FROM threadkeep
COPY requirements.txt .
# Resolved together with Threadkeep's own needs, so that a conflict stops the build.
RUN pip install -r /opt/threadkeep/requirements.txt -r requirements.txt
COPY --chown=threadkeep . .
