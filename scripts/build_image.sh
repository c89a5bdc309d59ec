#!/bin/sh
# Usage: scripts/build_image.sh STACK [DOCKER BUILD OPTIONS]
# Builds the image al4nlg:STACK. NVIDIA deletes old CUDA images, so plain Ubuntu stands in for the Dockerfile's
# base when that cannot be pulled.
set -eu
stack=$1
shift

case $stack in
    paper) ubuntu=ubuntu:22.04 ;;  # Python 3.10
    current) ubuntu=ubuntu:24.04 ;;  # Python 3.12
    *) echo "STACK must be paper or current, not '$stack'." >&2; exit 2 ;;
esac

docker info >/dev/null  # so that a Docker that is not running is not mistaken for a missing base
base=$(sed -n 's/^ARG BASE=//p' Dockerfile)
case " $*" in
    *[\ =]BASE=*) ;;
    *)
        if ! docker image inspect "$base" >/dev/null 2>&1 && ! docker pull "$base"; then
            echo "${base%@*} cannot be pulled, so the image is built on $ubuntu. PyTorch brings its own CUDA." >&2
            set -- --build-arg "BASE=$ubuntu" "$@"
        fi
        ;;
esac
if [ -e .git ]; then  # the image has no repository to ask, and its records note the commit
    set -- --build-arg "COMMIT=$(git describe --always --dirty --exclude='*' --abbrev=12)" "$@"
fi
exec docker build --build-arg "STACK=$stack" --tag "al4nlg:$stack" "$@" .
